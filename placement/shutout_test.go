package placement

import (
	"errors"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestAnAbsenceClosesOnlyOnceEveryOtherNodeHasAppliedAndSynced(t *testing.T) {
	simulate(t, func(r *rig) {
		n, other, absent := r.nodes[0], r.nodes[1], r.killLast()
		r.ok(n.shutOuts.Begin(r.ctx, []peer.NodeID{absent}))
		for _, step := range []string{"apply", "sync", ""} {
			other.logs.failAt = step
			err := n.shutOuts.Close(r.ctx, n.Catalog())
			if want := other.logs.failAt == ""; (err == nil) != want || n.Catalog().AbsenceOf(absent).Closed != want {
				t.Errorf("with a peer that fails at %q, got %v and %+v", other.logs.failAt, err, n.Catalog().Absences)
			}
		}
	})
}

func TestAnAbsenceStaysOpenIfTheSlotsChangedMeanwhile(t *testing.T) {
	simulate(t, func(r *rig) {
		n, absent := r.nodes[0], r.killLast()
		r.ok(n.shutOuts.Begin(r.ctx, []peer.NodeID{absent}))
		under := n.Catalog()
		_, err := n.Update(r.ctx, func(c *Catalog) error {
			c.Slots[1].Epoch = c.Version
			return nil
		})
		r.ok(errors.Join(err, n.shutOuts.Close(r.ctx, under)))
		if n.Catalog().AbsenceOf(absent).Closed {
			t.Error("it was closed on the word of other seats")
		}
	})
}

func TestANodeDropsItsUnappliedEntriesToEndAClosedAbsence(t *testing.T) {
	for _, closed := range []bool{false, true} {
		simulate(t, func(r *rig) {
			n, back, absent := r.nodes[0], r.nodes[2], r.killLast()
			r.ok(n.shutOuts.Begin(r.ctx, []peer.NodeID{absent}))
			if closed {
				r.ok(n.shutOuts.Close(r.ctx, n.Catalog()))
			}
			r.ok(r.start(2, 3))
			r.ok(back.Await(r.ctx, n.Catalog().Version))

			back.logs.failAt = "drop"
			back.shutOuts.Rejoin(r.ctx)
			if still := back.Catalog().AbsenceOf(absent) != nil; still != closed {
				t.Errorf("closed: %v; still absent while it cannot drop its entries: %v", closed, still)
			}
			back.logs.failAt = ""
			back.shutOuts.Rejoin(r.ctx)
			if c := back.Catalog(); len(c.Absences) > 0 || !c.Slots[1].Active(absent) {
				t.Errorf("closed: %v; it did not return: %+v", closed, c)
			}
		})
	}
}

func TestAMajorityIsNeverShutOut(t *testing.T) {
	if err := founded(3, 3).ShutOut([]peer.NodeID{2, 3}, func(id peer.NodeID) bool { return id == 1 }); !errors.Is(err, raftgroup.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}
