package appengine

import (
	"encoding/base64"
	"errors"
	"strings"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	pf "github.com/kindred-db/kindred/internal/base/protofield"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// UnmarshalKey decodes a Reference, the message inside App Engine's encoded keys.
func UnmarshalKey(reference []byte) (*pb.Key, error) {
	key := &pb.Key{}
	var project, namespace, database string
	s := pf.Scan(reference)
	for s.Next() {
		switch s.Tag {
		case keyApp:
			// Google puts a region before the project, as in "s~shop".
			project = string(s.Data)
			project = project[strings.IndexByte(project, '~')+1:]
		case keyNamespace:
			namespace = string(s.Data)
		case keyDatabase:
			database = string(s.Data)
		case keyValueElement.group:
			s.Fail(keyValueElement.decode(key, s.Data))
		case keyPath:
			path := pf.Scan(s.Data)
			for path.Next() {
				if path.Tag == referenceElement.group {
					path.Fail(referenceElement.decode(key, path.Data))
				}
			}
			s.Fail(path.Err())
		}
	}
	if !utf8.ValidString(project) || !utf8.ValidString(namespace) || !utf8.ValidString(database) {
		s.Fail(errors.New("a key's project, database or namespace is not UTF-8"))
	}
	if project != "" || namespace != "" || database != "" {
		key.PartitionId = &pb.PartitionId{ProjectId: project, DatabaseId: database, NamespaceId: namespace}
	}
	return key, s.Err()
}

// decode adds one element to key's path.
func (t elementTags) decode(key *pb.Key, group []byte) error {
	element := &pb.Key_PathElement{}
	s := pf.Scan(group)
	for s.Next() {
		switch {
		case s.Tag == t.kind:
			element.Kind = escapeBytes(s.Data)
		case s.Tag == t.id && s.Uint != 0:
			element.IdType = &pb.Key_PathElement_Id{Id: int64(s.Uint)}
		case s.Tag == t.name && len(s.Data) > 0:
			element.IdType = &pb.Key_PathElement_Name{Name: escapeBytes(s.Data)}
		}
	}
	key.Path = append(key.Path, element)
	return s.Err()
}

// appendKey appends key as the entityKey or the valueKey field.
func appendKey(b []byte, tag pf.Tag, key *pb.Key) []byte {
	partition := key.GetPartitionId()
	b, field := pf.Begin(b, tag)
	b = pf.AppendBytes(b, keyApp, partition.GetProjectId())
	if tag == valueKey {
		b = keyValueElement.append(b, key.GetPath())
	} else {
		b = appendPath(b, keyPath, key.GetPath())
	}
	b = pf.AppendOptional(b, keyNamespace, partition.GetNamespaceId())
	b = pf.AppendOptional(b, keyDatabase, partition.GetDatabaseId())
	return field.End(b)
}

func appendPath(b []byte, tag pf.Tag, path []*pb.Key_PathElement) []byte {
	b, field := pf.Begin(b, tag)
	return field.End(referenceElement.append(b, path))
}

func (t elementTags) append(b []byte, path []*pb.Key_PathElement) []byte {
	for _, element := range path {
		var group pf.Nested
		b, group = pf.Begin(b, t.group)
		b = pf.AppendBytes(b, t.kind, unescapeBytes(element.GetKind()))
		if id := element.GetId(); id != 0 {
			b = pf.AppendVarint(b, t.id, uint64(id))
		}
		b = pf.AppendOptional(b, t.name, unescapeBytes(element.GetName()))
		b = group.End(b)
	}
	return b
}

func escapeBytes(name []byte) string {
	if utf8.Valid(name) {
		return string(name)
	}
	return entity.BytesPrefix + base64.StdEncoding.EncodeToString(name) + entity.BytesSuffix
}

func unescapeBytes(name string) string {
	encoded, ok := strings.CutPrefix(name, entity.BytesPrefix)
	if !ok {
		return name
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, entity.BytesSuffix))
	if err != nil || escapeBytes(raw) != name {
		return name
	}
	return string(raw)
}
