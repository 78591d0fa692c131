package entity

import (
	"bytes"
	"slices"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/protofield"
)

// Decoding properties into maps, and encoding those again, was a tenth of the cost of a write. So a commit's
// properties stay in wire form, as its entities' unknown fields, and plain ones are checked and copied as they are.
// A plain value is a valid scalar that is no key and no point, or an array of those. All else, and
// every refusal, takes the general path. The two must store the same bytes.

const (
	commitMutation = 6<<3 | protofield.Bytes

	mutationInsert = 4<<3 | protofield.Bytes
	mutationUpdate = 5<<3 | protofield.Bytes
	mutationUpsert = 6<<3 | protofield.Bytes

	entityKey      = 1<<3 | protofield.Bytes
	entityProperty = 3<<3 | protofield.Bytes
	propertyName   = 1<<3 | protofield.Bytes
	propertyValue  = 2<<3 | protofield.Bytes

	valueBoolean  = 1<<3 | protofield.Varint
	valueInteger  = 2<<3 | protofield.Varint
	valueDouble   = 3<<3 | protofield.Fixed64
	valueArray    = 9<<3 | protofield.Bytes
	valueTime     = 10<<3 | protofield.Bytes
	valueNull     = 11<<3 | protofield.Varint
	valueString   = 17<<3 | protofield.Bytes
	valueBlob     = 18<<3 | protofield.Bytes
	valueExcluded = 19<<3 | protofield.Varint

	arrayElement = 1<<3 | protofield.Bytes
	timeSeconds  = 1<<3 | protofield.Varint
	timeNanos    = 2<<3 | protofield.Varint
)

// UnmarshalCommit is proto.Unmarshal, except that it may leave the properties of a mutation for Partition.Mutations to read.
func UnmarshalCommit(message []byte, into *pb.CommitRequest) error {
	var mutations []*pb.Mutation
	var others []byte
	fields := protofield.Scan(message)
	for start := 0; fields.Next(); start = len(message) - fields.Remaining() {
		if fields.Tag != commitMutation {
			others = append(others, message[start:len(message)-fields.Remaining()]...)
			continue
		}
		m := plainMutation(fields.Data)
		if m == nil {
			m = new(pb.Mutation)
			fields.Fail(proto.Unmarshal(fields.Data, m))
		}
		mutations = append(mutations, m)
	}
	if fields.Err() != nil {
		return proto.Unmarshal(message, into) // It words the error.
	}
	err := proto.Unmarshal(others, into)
	into.Mutations = mutations
	return err
}

// plainMutation returns nil unless a mutation is only an entity, which has its key first.
func plainMutation(message []byte) *pb.Mutation {
	op := protofield.Scan(message)
	if !op.Next() || op.Remaining() > 0 {
		return nil
	}
	var m pb.Mutation
	e := &pb.Entity{Key: new(pb.Key)}
	switch op.Tag {
	case mutationInsert:
		m.Operation = &pb.Mutation_Insert{Insert: e}
	case mutationUpdate:
		m.Operation = &pb.Mutation_Update{Update: e}
	case mutationUpsert:
		m.Operation = &pb.Mutation_Upsert{Upsert: e}
	default:
		return nil
	}
	fields := protofield.Scan(op.Data)
	if !fields.Next() || fields.Tag != entityKey || proto.Unmarshal(fields.Data, e.Key) != nil {
		return nil
	}
	properties := op.Data[len(op.Data)-fields.Remaining():]
	for fields.Next() {
		if fields.Tag != entityProperty {
			return nil
		}
	}
	if fields.Err() != nil {
		return nil
	}
	e.ProtoReflect().SetUnknown(bytes.Clone(properties))
	return &m
}

type wireProperty struct{ name, value []byte }

// plainProperties checks properties in wire form and returns them as they are stored, if all are plain.
func (c *checker) plainProperties(sent []byte) (stored []byte, ok bool) {
	properties := make([]wireProperty, 0, 16)
	fields := protofield.Scan(sent)
	for fields.Next() {
		entry := protofield.Scan(fields.Data)
		if fields.Tag != entityProperty || !entry.Next() || entry.Tag != propertyName {
			return nil, false
		}
		name := entry.Data
		if !entry.Next() || entry.Tag != propertyValue || entry.Remaining() > 0 {
			return nil, false
		}
		properties = append(properties, wireProperty{name, entry.Data})
	}
	slices.SortFunc(properties, func(a, b wireProperty) int { return bytes.Compare(a.name, b.name) })
	stored = make([]byte, 0, len(sent)+1)
	for i, p := range properties {
		if i > 0 && bytes.Equal(p.name, properties[i-1].name) || CheckName("", string(p.name), false) != nil {
			return nil, false
		}
		c.size += len(p.name) + 1
		var entry, value protofield.Nested
		stored, entry = protofield.Begin(stored, entityProperty)
		stored, value = protofield.Begin(protofield.AppendBytes(stored, propertyName, p.name), propertyValue)
		if stored, ok = c.plainValue(stored, p.value, place{nameLen: len(p.name)}); !ok {
			return nil, false
		}
		stored = entry.End(value.End(stored))
	}
	return stored, fields.Err() == nil
}

// plainValue appends a value's fields, in the order that Go's protobuf gives them: the content is last.
func (c *checker) plainValue(b, sent []byte, at place) (_ []byte, ok bool) {
	var content protofield.Scanner
	fields := protofield.Scan(sent)
	for fields.Next() {
		switch {
		case fields.Tag == valueExcluded:
			at.excluded = fields.Uint != 0
		case content.Tag != 0:
			return nil, false
		default:
			content = fields
		}
	}
	if at.excluded {
		b = protofield.AppendVarint(b, valueExcluded, 1)
	}
	size := numberSize
	switch content.Tag {
	case valueNull:
		b, size, ok = protofield.AppendVarint(b, valueNull, 0), 1, content.Uint == 0
	case valueBoolean:
		b, size, ok = protofield.AppendVarint(b, valueBoolean, min(content.Uint, 1)), 1, true
	case valueInteger:
		b, ok = protofield.AppendVarint(b, valueInteger, content.Uint), true
	case valueDouble:
		b, ok = protofield.AppendFixed64(b, valueDouble, content.Uint), true
	case valueString:
		size, ok = len(content.Data)+1, checkLength(len(content.Data), at) == nil && utf8.Valid(content.Data)
		b = protofield.AppendBytes(b, valueString, content.Data)
	case valueBlob:
		size, ok = len(content.Data), checkLength(len(content.Data), at) == nil
		b = protofield.AppendBytes(b, valueBlob, content.Data)
	case valueTime:
		b, ok = appendPlainTime(b, content.Data)
	case valueArray:
		if at.excluded || at.inArray || fields.Err() != nil {
			return nil, false
		}
		return c.plainArray(b, content.Data, at)
	}
	c.size += size
	c.countIndexed(at, size)
	return b, ok && fields.Err() == nil
}

func (c *checker) plainArray(b, sent []byte, at place) (_ []byte, ok bool) {
	at.inArray = true
	b, array := protofield.Begin(b, valueArray)
	elements := protofield.Scan(sent)
	for elements.Next() {
		var element protofield.Nested
		b, element = protofield.Begin(b, arrayElement)
		if b, ok = c.plainValue(b, elements.Data, at); !ok || elements.Tag != arrayElement {
			return nil, false
		}
		b = element.End(b)
	}
	return array.End(b), ok && elements.Err() == nil
}

func appendPlainTime(b, sent []byte) (_ []byte, ok bool) {
	var t timestamppb.Timestamp
	fields := protofield.Scan(sent)
	for fields.Next() {
		switch fields.Tag {
		case timeSeconds:
			t.Seconds = int64(fields.Uint)
		case timeNanos:
			t.Nanos = int32(fields.Uint)
		default:
			return nil, false
		}
	}
	b, time := protofield.Begin(b, valueTime)
	if t.Seconds != 0 {
		b = protofield.AppendVarint(b, timeSeconds, uint64(t.Seconds))
	}
	if nanos := wholeMicros(t.Nanos); nanos != 0 {
		b = protofield.AppendVarint(b, timeNanos, uint64(nanos))
	}
	return time.End(b), t.IsValid() && fields.Err() == nil
}
