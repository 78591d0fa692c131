package transport

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/protofield"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// A request's bytes do not bound its memory: an empty value is two bytes on the wire
// and about a hundred once decoded. So a large request's parts, which are its
// messages and the items of its lists, are counted before it is decoded.

const maxParts = 2_000_000

// unmarshal decodes a request from protobuf, once there is room for it.
func (p *pass) unmarshal(ctx context.Context, body []byte, into proto.Message) error {
	if len(body) > small {
		if err := p.reserveParts(ctx, protobufParts(body, into.ProtoReflect().Descriptor(), protowire.DefaultRecursionLimit)); err != nil {
			return err
		}
	}
	if commit, ok := into.(*pb.CommitRequest); ok {
		return undecodable(entity.UnmarshalCommit(body, commit))
	}
	return undecodable(proto.Unmarshal(body, into))
}

// reserveParts follows reserve, and no call that holds parts waits for bytes.
func (p *pass) reserveParts(ctx context.Context, parts int) (err error) {
	if parts > maxParts {
		return dberr.Invalidf("the request has %d keys, values and other parts, and the limit is %d", parts, maxParts)
	}
	p.heldParts, err = p.budgets.requestParts.Take(ctx, parts)
	return err
}

// protobufParts stops at any damage, which decoding will report.
func protobufParts(message []byte, shape protoreflect.MessageDescriptor, depth int) (parts int) {
	fields := shape.Fields()
	for s := protofield.Scan(message); depth > 0 && s.Next(); {
		if s.Tag&7 != protofield.Bytes {
			continue
		}
		switch field := fields.ByNumber(protowire.Number(s.Tag >> 3)); {
		case field == nil:
		case field.Message() != nil:
			parts += 1 + protobufParts(s.Data, field.Message(), depth-1)
		case field.IsList():
			parts++
		}
	}
	return parts
}

// jsonParts counts objects, and commas between the strings of a list.
func jsonParts(text []byte) (parts int) {
	inList := false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i++
			for ; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{':
			parts, inList = parts+1, false
		case '[', ']':
			inList = text[i] == '['
		case ',':
			if inList {
				parts++
			}
		}
	}
	return parts
}
