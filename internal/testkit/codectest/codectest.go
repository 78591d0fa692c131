// Package codectest holds a hand-written codec to its format.
package codectest

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/kindred-db/kindred/internal/base/wire"
)

// Codec is the two halves of a format.
type Codec[T any] struct {
	Encode func(T) []byte
	Decode func([]byte) (T, error)
}

// Record returns the Codec of a part of a record.
func Record[T any](appendTo func(T, []byte) []byte, read func(*wire.Reader) T) Codec[T] {
	return Codec[T]{
		Encode: func(value T) []byte { return appendTo(value, nil) },
		Decode: func(data []byte) (T, error) {
			r := wire.NewReader(data)
			value := read(r)
			return value, r.Done()
		},
	}
}

// Wire returns the Codec of a type that has AppendWire and ReadWire.
func Wire[T any, P interface {
	*T
	AppendWire([]byte) []byte
	ReadWire(*wire.Reader)
}]() Codec[T] {
	return Record(func(value T, b []byte) []byte { return P(&value).AppendWire(b) }, func(r *wire.Reader) (value T) {
		P(&value).ReadWire(r)
		return value
	})
}

// Fuzz checks that each golden value encodes to its bytes, which are in hex with any spaces, and
// decodes from them. Starting from those, it checks that whatever decodes survives a round trip.
func (c Codec[T]) Fuzz(f *testing.F, golden map[string]T) {
	f.Helper()
	for text, want := range golden {
		data := Hex(f, text)
		if got := c.Encode(want); string(got) != string(data) {
			f.Errorf("%+v encodes to\n%x, want\n%x", want, got, data)
		}
		c.checkDecodes(f, data, want)
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if value, err := c.Decode(data); err == nil {
			c.checkDecodes(t, c.Encode(value), value)
		}
	})
}

var byContent = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }), cmpopts.EquateEmpty(), cmpopts.EquateNaNs(), protocmp.Transform(),
}

func (c Codec[T]) checkDecodes(t testing.TB, data []byte, want T) {
	t.Helper()
	got, err := c.Decode(data)
	if err != nil {
		t.Errorf("%x does not decode: %v", data, err)
	} else if diff := cmp.Diff(want, got, byContent); diff != "" {
		t.Errorf("%x decodes differently (-want +got):\n%s", data, diff)
	}
}

// Hex decodes hex digits, with any spaces between them.
func Hex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}
