package doubt

import (
	"reflect"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// peers is node 1's view, in which all are up but those listed.
type peers struct{ down []peer.NodeID }

func (*peers) ID() peer.NodeID                          { return 1 }
func (p *peers) Up(node peer.NodeID) bool               { return !slices.Contains(p.down, node) }
func (p *peers) UpToDate(id peer.NodeID, _ uint64) bool { return p.Up(id) }
func (*peers) VerifiedOurDisk(peer.NodeID) bool         { return true }
func (*peers) Incarnation(peer.NodeID) uint64           { return 1 }

// layoutAt has the system's slot, two that node 1 shares, one that it has alone and one that it lacks.
func layoutAt(epoch uint64) (layout seating.Layout) {
	for _, seats := range [][]peer.NodeID{{1, 2, 3}, {1, 2, 3}, {4, 1, 2}, {1}, {2, 3, 4}} {
		layout = append(layout, seating.Slot{Epoch: epoch, Seats: seats})
	}
	return layout
}

func crashed(p *peers) (*Table, *seating.Table) {
	seats := seating.NewTable(layoutAt(1), nil, p, nil)
	return New(seats, true), seats
}

func TestOnlySharedSlotsOfClientsAreDoubted(t *testing.T) {
	doubts, seats := crashed(&peers{})
	for i, want := range []bool{false, true, true, false, false} {
		s, record := seats.Slots[i], logstore.Record{Term: 3, Vote: seats.Slots[i].Own, Lead: seats.Slots[i].Own}
		doubts.Disown(&record, s)
		if doubts.Unsure(s) != want || doubts.Adrift(s) != want || record.LedBy(s.Own) == want {
			t.Errorf("slot %d: unsure %v, adrift %v, record %+v", i, doubts.Unsure(s), doubts.Adrift(s), record)
		}
	}
	if n := New(seats, false).CountUnsure(); n != 0 {
		t.Errorf("with no warning, %d seats are unsure", n)
	}
}

func TestAnInquiryWaitsForANewEpochAndForEverySeat(t *testing.T) {
	p := &peers{down: []peer.NodeID{4}}
	doubts, seats := crashed(p)
	if in := doubts.Plan(); len(in.Slots) > 0 {
		t.Errorf("while adrift it plans %+v", in)
	}
	seats.Adopt(layoutAt(2))
	first := []SlotEpoch{{1, 2}}
	in := doubts.Plan()
	if want := (Inquiry{first, []Witness{{2, first}, {3, first}}}); !reflect.DeepEqual(in, want) {
		t.Fatalf("it plans %+v, want %+v", in, want)
	}
	doubts.Conclude(in)
	if doubts.Unsure(seats.Slots[1]) || !doubts.Unsure(seats.Slots[2]) {
		t.Error("the wrong seats are sure")
	}
}

func TestAnInquiryIsVoidOnceItsEpochHasEnded(t *testing.T) {
	doubts, seats := crashed(&peers{})
	seats.Adopt(layoutAt(2))
	in := doubts.Plan()
	seats.Adopt(layoutAt(3))
	doubts.Conclude(in)
	if n := doubts.CountUnsure(); n != 2 {
		t.Errorf("%d seats are unsure", n)
	}
}

func TestAQuestionAboutNoSlotIsRefused(t *testing.T) {
	doubts, _ := crashed(&peers{})
	for _, slot := range []int{-1, 4, 5} {
		if doubts.InForce([]SlotEpoch{{slot, 1}}) {
			t.Errorf("slot %d is in force", slot)
		}
	}
}
