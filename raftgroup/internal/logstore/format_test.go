package logstore

import (
	"maps"
	"testing"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// The bytes in this file are those of format 1, which must keep opening.

func FuzzRecord(f *testing.F) {
	codectest.Wire[Record]().Fuzz(f, map[string]Record{
		"01 01 01 00 0100 00 00 00": UnbornIn(&seating.Local{}),
		"ac02 02 03 28 0709 05 e807 02 40 0607 6869": {
			Term: 300, Vote: 2, Lead: 3, Owed: 1<<3 | 1<<5, Applied: at(7, 9), Installing: 5, HistoryFrom: 1000,
			kept: keptLog{count: 2, bytes: 64, before: at(6, 7)}, State: []byte("hi"),
		},
	})
}

func FuzzKeptEntry(f *testing.F) {
	codectest.Codec[raftlog.Entry]{
		Encode: func(e raftlog.Entry) []byte { return appendKept(nil, e) },
		Decode: func(data []byte) (raftlog.Entry, error) { return readKept(data), nil },
	}.Fuzz(f, map[string]raftlog.Entry{"02": {Term: 2}, "ac02 6869": {Term: 300, Data: []byte("hi")}})
}

func FuzzDebtKey(f *testing.F) {
	type debt struct {
		to    seating.Place
		group seating.GroupID
	}
	codectest.Codec[debt]{
		Encode: func(d debt) []byte { return debtKey(d.to, d.group) },
		Decode: func(key []byte) (d debt, err error) {
			if len(key) < debtHead {
				return d, wire.ErrMalformed
			}
			d.to, d.group = splitDebtKey(key)
			return d, nil
		},
	}.Fuzz(f, map[string]debt{"04 0102 03 6162": {seating.Place{Slot: 258, Seat: 3}, "ab"}})
}

func TestEveryKindOfRow(t *testing.T) {
	n := start(t, kv.NewMemory())
	must(t, n.Erase(7, "other", nil))
	g := n.group("g")
	g.Write(at(1, 0), entries(1, "a", "b"))
	g.Applied = at(1, 1)
	g.KeepApplied(ample)
	g.Owe(3, 1000)
	n.StageChunk("g", []byte("k"), []byte("rows"))
	n.RequestPromise()
	n.flush()
	StageBound(n.Batch(), 300)
	n.flush()

	want := map[string]string{}
	for key, value := range map[string]string{
		"clock-bound": "ac02", "erased": "07", "holdings": "0201000000 0201000000", "holdings-reclaimed": "00 00", "kept-bytes": "0c", "syncs": "01",
	} {
		want["\x01"+key] = string(codectest.Hex(t, value))
	}
	for key, value := range map[string]string{
		"02 0000000000000000":         "0167 0100 02 010161 010162", // the journal
		"03 0167 0000000000000001":    "01 61",                      // a kept entry
		"04 0001 03 67":               "e807",                       // a debt
		"05 0167 0000000000000002 6b": "726f7773",                   // a chunk
		"06 67":                       "01 01 01 08 0101 00 00 01 0c 0100",
	} {
		want[string(codectest.Hex(t, key))] = string(codectest.Hex(t, value))
	}
	if got := n.rows(); !maps.Equal(got, want) {
		t.Errorf("stored\n%x, want\n%x", got, want)
	}
}
