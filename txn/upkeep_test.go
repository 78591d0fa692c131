package txn

import (
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestSettledTimeNeedsAMajorityOfEverySlot(t *testing.T) {
	const version = 4
	vitals := map[peer.NodeID]peer.Vitals{
		1: {Settled: 10, SettledUnder: version}, 2: {Settled: 20, SettledUnder: version},
		3: {Settled: 30, SettledUnder: version}, 4: {Settled: 40, SettledUnder: version - 1},
	}
	whole := raftgroup.Slot{Seats: []peer.NodeID{1, 2, 3}}
	for name, c := range map[string]struct {
		other raftgroup.Slot
		want  hlc.Timestamp
	}{
		"the slowest is outvoted":      {whole, 20},
		"a word given for other seats": {raftgroup.Slot{Seats: []peer.NodeID{1, 3, 4}}, 10},
		"a seat being filled":          {raftgroup.Slot{Seats: whole.Seats, Filling: raftgroup.Filling{Seat: 3}}, 10},
	} {
		if got := settledByMajorities(raftgroup.Layout{whole, c.other}, version, func(id peer.NodeID) peer.Vitals { return vitals[id] }); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
