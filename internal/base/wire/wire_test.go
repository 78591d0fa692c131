package wire_test

import (
	"errors"
	"math"
	"testing"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

// record has a field of each sort.
type record struct {
	unsigned       uint64
	integer, delta int64
	flag           bool
	bytes          []byte
	text           string
}

func (v record) append(b []byte) []byte {
	b = wire.AppendUint(b, v.unsigned)
	b = wire.AppendUint(b, v.integer)
	b = wire.AppendSigned(b, v.delta)
	b = wire.AppendBool(b, v.flag)
	b = wire.AppendBytes(b, v.bytes)
	b = wire.AppendBytes(b, v.text)
	return b
}

func readRecord(r *wire.Reader) record {
	return record{
		unsigned: r.Uint(),
		integer:  r.Int(),
		delta:    r.Signed(),
		flag:     r.Bool(),
		bytes:    r.Bytes(),
		text:     r.Text(),
	}
}

var codec = codectest.Record(record.append, readRecord)

func FuzzRecord(f *testing.F) {
	codec.Fuzz(f, map[string]record{
		"00 00 00 00 00 00":                                     {},
		"ac02 7f 01 01 0200ff 0161":                             {300, 127, -1, true, []byte{0, 0xff}, "a"},
		"00 ffffffffffffffffff01 02 00 00 00":                   {integer: -1, delta: 1},
		"ffffffffffffffffff01 00 ffffffffffffffffff01 00 00 00": {unsigned: math.MaxUint64, delta: math.MinInt64},
	})
}

func TestRecordMustBeWhole(t *testing.T) {
	whole := record{300, 300, 300, true, []byte("ab"), "cd"}.append(nil)
	for n := range len(whole) + 2 {
		if _, err := codec.Decode(append(whole, 0)[:n]); errors.Is(err, wire.ErrMalformed) == (n == len(whole)) {
			t.Errorf("%d bytes of %d: %v", n, len(whole), err)
		}
	}
}

func TestOnlyZerosFollowACountThatCannotBeTrue(t *testing.T) {
	r := wire.NewReader([]byte{3, 1, 1})
	if r.Count() != 0 || r.Uint() != 0 || len(r.Rest()) != 0 || r.Err() == nil {
		t.Error("the reader went on")
	}
}

func TestAppendingToBytesLeavesTheInputAlone(t *testing.T) {
	r := wire.NewReader([]byte{1, 'a', 7})
	if grown := append(r.Bytes(), 'b'); string(grown) != "ab" || r.Uint() != 7 {
		t.Error("the next field was overwritten")
	}
}
