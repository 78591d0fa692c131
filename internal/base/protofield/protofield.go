// Package protofield reads and writes protobuf messages one field at a time.
// It serves the App Engine messages in Google's exports and encoded keys, for
// which no generated code is public, and code that spares itself a full decoding.
package protofield

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Tag is a field's number and wire type, written as number<<3 | type.
type Tag uint64

// The wire types of a Tag.
const (
	Varint  = Tag(protowire.VarintType)
	Fixed64 = Tag(protowire.Fixed64Type)
	Bytes   = Tag(protowire.BytesType)
	Group   = Tag(protowire.StartGroupType)
)

// Scanner steps through the fields of one message.
type Scanner struct {
	Tag  Tag
	Uint uint64 // The value of a Varint or Fixed64 field.
	Data []byte // The content of a Bytes or Group field. It aliases the message.

	rest []byte
	err  error
}

// Scan returns a Scanner that stands before the first field of message.
func Scan(message []byte) Scanner { return Scanner{rest: message} }

// Next moves to the next field. It is false at the end and after an error.
func (s *Scanner) Next() bool {
	if len(s.rest) == 0 || s.err != nil {
		return false
	}
	number, wireType, n := protowire.ConsumeTag(s.rest)
	if !s.consumed(n) {
		return false
	}
	s.Tag = Tag(protowire.EncodeTag(number, wireType))
	switch wireType {
	case protowire.VarintType:
		s.Uint, n = protowire.ConsumeVarint(s.rest)
	case protowire.Fixed64Type:
		s.Uint, n = protowire.ConsumeFixed64(s.rest)
	case protowire.BytesType:
		s.Data, n = protowire.ConsumeBytes(s.rest)
	case protowire.StartGroupType:
		s.Data, n = protowire.ConsumeGroup(number, s.rest)
	default:
		n = protowire.ConsumeFieldValue(number, wireType, s.rest)
	}
	return s.consumed(n)
}

func (s *Scanner) consumed(n int) bool {
	if n < 0 {
		s.err = protowire.ParseError(n)
		return false
	}
	s.rest = s.rest[n:]
	return true
}

// Remaining returns how many bytes follow the current field.
func (s *Scanner) Remaining() int { return len(s.rest) }

// Fail ends the scan with err, unless err is nil or the scan has already failed.
func (s *Scanner) Fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// Err returns what ended the scan early, or nil.
func (s *Scanner) Err() error { return s.err }

func (t Tag) append(b []byte) []byte { return protowire.AppendVarint(b, uint64(t)) }

// AppendVarint appends a Varint field.
func AppendVarint(b []byte, tag Tag, v uint64) []byte {
	return protowire.AppendVarint(tag.append(b), v)
}

// AppendFixed64 appends a Fixed64 field.
func AppendFixed64(b []byte, tag Tag, v uint64) []byte {
	return protowire.AppendFixed64(tag.append(b), v)
}

// AppendBytes appends a Bytes field.
func AppendBytes[T string | []byte](b []byte, tag Tag, v T) []byte {
	return append(AppendVarint(b, tag, uint64(len(v))), v...)
}

// AppendOptional appends a Bytes field unless v is empty.
func AppendOptional(b []byte, tag Tag, v string) []byte {
	if v == "" {
		return b
	}
	return AppendBytes(b, tag, v)
}

// Nested marks a Bytes or Group field whose content is being appended.
type Nested struct {
	tag   Tag
	start int
}

// Begin opens a Bytes or Group field. Append its content, then call End.
func Begin(b []byte, tag Tag) ([]byte, Nested) {
	b = tag.append(b)
	if tag&7 == Bytes {
		b = append(b, 0) // Most lengths fit one byte; End makes room for the others.
	}
	return b, Nested{tag, len(b)}
}

// End closes the field.
func (n Nested) End(b []byte) []byte {
	if n.tag&7 == Group {
		return protowire.AppendTag(b, protowire.Number(n.tag>>3), protowire.EndGroupType)
	}
	var length [10]byte
	return slices.Replace(b, n.start-1, n.start, protowire.AppendVarint(length[:0], uint64(len(b)-n.start))...)
}
