package seatcopy

import (
	"reflect"
	"testing"

	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func TestWhatSeat2HasPromisedAfterAMerge(t *testing.T) {
	in := func(term uint64, vote, lead seating.Seat) logstore.Record {
		return logstore.Record{Term: term, Vote: vote, Lead: lead}
	}
	for name, c := range map[string]struct {
		ours, theirs logstore.Record
		exact        bool
		want         logstore.Record
	}{
		"handed over, it goes on leading":           {in(1, 1, 1), in(3, 2, 2), true, in(3, 2, 2)},
		"handed over, its vote is still free":       {in(1, 1, 1), in(3, 0, 0), true, in(3, 0, 0)},
		"handed over, its term does not go back":    {in(4, 3, 3), in(3, 2, 2), true, in(4, 3, 3)},
		"rebuilt, its vote is the leader's":         {in(1, 1, 1), in(3, 0, 3), false, in(3, 3, 3)},
		"rebuilt mid-election, its vote is spent":   {in(1, 1, 1), in(3, 3, 0), false, in(3, 2, 0)},
		"rebuilt, it does not resume its own term":  {in(1, 1, 1), in(3, 2, 2), false, in(3, 2, 0)},
		"rebuilt, it learns who won":                {in(3, 2, 0), in(3, 1, 1), false, in(3, 1, 1)},
		"rebuilt, it keeps the highest term it saw": {in(4, 3, 3), in(3, 1, 1), false, in(4, 3, 3)},
	} {
		if got := merge(c.ours, c.theirs, 2, c.exact); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestDebtsComeFromTheCopyThatIsFurthest(t *testing.T) {
	const one, two, three seating.SeatSet = 1 << 1, 1 << 2, 1 << 3
	ours := logstore.Record{Applied: raftlog.Position{Index: 5}, Owed: one}
	for index, want := range map[uint64]seating.SeatSet{4: one, 5: 0, 6: three} {
		got := merge(ours, logstore.Record{Applied: raftlog.Position{Index: index}, Owed: two | three}, 2, false)
		if got.Owed != want || got.Applied.Index != max(index, 5) {
			t.Errorf("with a copy at %d, it is at %d and owes %b, want %b", index, got.Applied.Index, got.Owed, want)
		}
	}
}
