// Package wire reads and writes the compact records on Kindred's hot paths: a
// fixed order of varints and length-prefixed strings. Unlike protobuf it decodes
// without allocating, since what it returns points into the input.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports input that is cut short or has bytes left over.
var ErrMalformed = errors.New("malformed record")

// AppendUint appends a varint.
func AppendUint[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int64](b []byte, v T) []byte {
	return binary.AppendUvarint(b, uint64(v))
}

// AppendSigned appends a varint that is short for a small negative number too.
func AppendSigned(b []byte, v int64) []byte { return binary.AppendVarint(b, v) }

// AppendBool appends one byte.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends a length and the bytes.
func AppendBytes[T ~string | ~[]byte](b []byte, v T) []byte {
	return append(AppendUint(b, len(v)), v...)
}

// Reader decodes a record. After the first error it returns only zeros, so a
// caller reads every field and then checks Err or Done once.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from b, which must not change while anything read is in use.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a varint that was written from a signed value.
func (r *Reader) Int() int64 { return int64(r.Uint()) }

// Signed reads what AppendSigned wrote.
func (r *Reader) Signed() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Count reads the length of a list whose items each take a byte or more, so
// that damaged input cannot ask for a huge allocation.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Text reads what AppendBytes wrote, as a copy.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Rest reads all that is left.
func (r *Reader) Rest() []byte {
	b := r.rest
	r.rest = nil
	return b
}

// More reports whether input is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Err reports whether a read has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Done is Err for a record that should have been read to its end.
func (r *Reader) Done() error {
	if r.More() {
		return ErrMalformed
	}
	return r.Err()
}
