package gql

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/model/appengine"
)

// ParseKey reads a complete key as a person types it: KEY(List, 'home', Task, 7),
// the same without KEY( ), or an encoded key. The key takes from partition
// whatever the text does not name. Every error is a fault.Invalid.
func ParseKey(text string, partition *pb.PartitionId) (*pb.Key, error) {
	if key := decodeKey(strings.TrimSpace(text), partition); key != nil {
		return key, nil
	}
	p := newParser(&pb.GqlQuery{QueryString: text, AllowLiterals: true}, partition)
	p.negativeIDs = true // The API allows them, so a command must be able to name them.
	var key *pb.Key
	if p.atCall("KEY") {
		key = p.value().GetKeyValue()
	} else {
		key = p.key()
	}
	p.expectEnd()
	if p.err != nil {
		return nil, p.err
	}
	return key, nil
}

// key parses what stands between the parentheses of KEY( ).
func (p *parser) key() *pb.Key {
	start := p.peek(0)
	if p.startsValue(0) && p.peek(1).word != "," {
		key := decodeKey(p.value().GetStringValue(), p.partition)
		if key == nil {
			p.wrong(start, "an encoded key, or a kind followed by an ID or a name")
		}
		return key
	}
	key := &pb.Key{PartitionId: &pb.PartitionId{
		ProjectId:   p.keyScope("PROJECT", p.partition.GetProjectId()),
		DatabaseId:  p.keyScope("DATABASE", p.partition.GetDatabaseId()),
		NamespaceId: p.keyScope("NAMESPACE", p.partition.GetNamespaceId()),
	}}
	p.list(func() { key.Path = append(key.Path, p.keyElement()) })
	return key
}

// keyScope parses a leading argument such as NAMESPACE('x'), if it is there.
func (p *parser) keyScope(function, otherwise string) string {
	if !p.atCall(function) {
		return otherwise
	}
	start := p.take()
	args := p.values()
	if len(args) != 1 || !isString(args[0]) {
		p.fail(start, "expected one string in %s( )", function)
		return ""
	}
	p.expect(",")
	return args[0].GetStringValue()
}

func (p *parser) keyElement() *pb.Key_PathElement {
	element := &pb.Key_PathElement{}
	if t := p.peek(0); t.kind == tokenString && t.text != "" {
		element.Kind = p.take().text
	} else {
		element.Kind = p.name("a kind")
	}
	p.expect(",")

	start := p.peek(0)
	var value *pb.Value
	if p.startsValue(0) {
		value = p.value()
	}
	switch id, name := value.GetIntegerValue(), value.GetStringValue(); {
	case id > 0, id < 0 && p.negativeIDs:
		element.IdType = &pb.Key_PathElement_Id{Id: id}
	case name != "":
		element.IdType = &pb.Key_PathElement_Name{Name: name}
	default:
		p.wrong(start, "an ID above 0 or a non-empty name in quotes")
	}
	return element
}

// decodeKey returns the complete key that text encodes, or nil. App Engine
// encodes a Reference and the Go client encodes a Key; the two messages share no
// field number, so neither can be taken for the other.
func decodeKey(text string, partition *pb.PartitionId) *pb.Key {
	if len(text) > maxTextBytes {
		return nil
	}
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	key, err := appengine.UnmarshalKey(data)
	if err == nil && len(key.Path) == 0 {
		err = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, key)
	}
	incomplete := func(e *pb.Key_PathElement) bool { return e.Kind == "" || e.GetId() == 0 && e.GetName() == "" }
	if err != nil || len(key.Path) == 0 || slices.ContainsFunc(key.Path, incomplete) {
		return nil
	}
	// An encoded key always has its namespace, but the Go client leaves out the rest.
	key.PartitionId = cmp.Or(key.PartitionId, &pb.PartitionId{})
	if key.PartitionId.ProjectId == "" {
		key.PartitionId.ProjectId, key.PartitionId.DatabaseId = partition.GetProjectId(), partition.GetDatabaseId()
	}
	return key
}
