package query

import (
	"bytes"
	"testing"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func TestCursorIsWrittenAsItWasStored(t *testing.T) {
	batch, _ := pairs().run(limit(qt.Select("A", nil, "-a"), 3))
	if want := codectest.Hex(t, "01 181dbc18 01 e5fd 41001a0300 01 ba661d5c"); !bytes.Equal(batch.EndCursor, want) {
		t.Errorf("got %x", batch.EndCursor)
	}
}

func FuzzPageRequest(f *testing.F) {
	codectest.Codec[pageRequest]{Encode: pageRequest.encode, Decode: decodePageRequest}.Fuzz(f, map[string]pageRequest{
		"0161 ac02": {from: []byte("a"), want: 300},
	})
}

func FuzzStats(f *testing.F) {
	codectest.Record(Stats.append, func(r *wire.Reader) (s Stats) {
		s.merge(r)
		return s
	}).Fuzz(f, map[string]Stats{
		"ac02 02 01  07 014b 01 01 0161 01 0176 03": {IndexEntries: 300, Entities: 2, Indexes: []index.Definition{
			{ID: 7, Kind: "K", Ancestor: true, Properties: []index.Property{{Name: "a", Descending: true}}, Vector: index.Vector{Name: "v", Dimension: 3}},
		}},
	})
}

// A sum goes from node to node in its exact form, so it is read as the same number.
func FuzzSum(f *testing.F) {
	sumOf := func(integer int64, double float64) *sum {
		s := new(sum)
		s.add(must(index.EncodeValue(qt.Value(int(integer)))))
		s.add(must(index.EncodeValue(qt.Value(double))))
		return s
	}
	if got := sumOf(300, 0.5).append(nil); !bytes.Equal(got, codectest.Hex(f, "02 01 ac02 00 07 30782e38702b30")) {
		f.Errorf("got %x", got)
	}
	f.Add(int64(300), 0.5)
	f.Add(int64(-1), 5e-324)
	f.Fuzz(func(t *testing.T, integer int64, double float64) {
		sent := sumOf(integer, double).append(nil)
		r, received := wire.NewReader(sent), new(sum)
		received.merge(r)
		if got := received.append(nil); !bytes.Equal(got, sent) || r.Done() != nil {
			t.Errorf("%x came back as %x: %v", sent, got, r.Done())
		}
	})
}
