package scenario

import (
	"context"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// recoverFrom replaces the cluster with one made from some machines' disks.
func (s *script) recoverFrom(machines ...int) placement.Loss {
	var survivors []placement.Survivor
	for _, i := range machines {
		survivors = append(survivors, placement.Survivor{Name: trial.Name(i), Store: s.Machines[i].Disk.AfterPowerCut(0)})
	}
	var stores []kv.Engine
	for i, m := range s.Machines {
		s.Wipe(i)
		stores = append(stores, m.Disk)
	}
	wreck, err := node.Examine(survivors)
	s.must(err)
	_, err = node.Recover(wreck, stores[:wreck.Catalog.Factor], s.process)
	s.must(err)
	s.heal()
	return wreck.Loss
}

// allocate returns some IDs from each node.
func (s *script) allocate() (all []int64) {
	for i := range s.Machines {
		ids, err := s.node(i).Coordinator.IDs.NewIDs(context.Background(), 20)
		s.must(err)
		all = append(all, ids...)
	}
	return all
}

func TestRecoveryWithoutTheSystemSlotIssuesNoIDAgain(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Slots: 10}, func(s *script) {
		before := s.allocate()
		var outside []int
		for i := range s.Machines {
			if s.Catalog().Slots[raftgroup.SystemSlot].SeatOf(s.id(i)) == 0 {
				outside = append(outside, i)
			}
		}
		// Only a surviving key tells how far a long-lived cluster had counted.
		const reached = 1 << 45
		g := s.groupAt(outside[0])
		s.put(0, keyOf(g.Path[0], &pb.Key_PathElement{Kind: kind, IdType: &pb.Key_PathElement_Id{Id: entity.ScatteredID(reached)}}), 1)
		s.settle()

		if loss := s.recoverFrom(outside...); loss.System != placement.Lost {
			s.failf("the loss is said to be %+v", loss)
		}
		for _, id := range s.allocate() {
			if counter, _ := entity.CounterOf(id); slices.Contains(before, id) || counter <= reached {
				s.failf("the ID %d, of counter %d, may have been issued before", id, counter)
			}
		}
	})
}

// Copies of every disk look whole, and yet know nothing of the IDs that were issued after them.
func TestRecoveryFromOldCopiesIssuesNoIDAgain(t *testing.T) {
	play(t, three, func(s *script) {
		s.settle()
		var copies []*sim.Disk
		for _, m := range s.Machines {
			copies = append(copies, m.Disk.AfterPowerCut(0))
		}
		for i := range s.Machines {
			s.Crash(i)
		}
		s.heal()
		before := s.allocate()
		for i, disk := range copies {
			s.Restore(i, disk)
		}
		s.recoverFrom(0, 1, 2)
		if slices.ContainsFunc(s.allocate(), func(id int64) bool { return slices.Contains(before, id) }) {
			s.failf("an ID was issued twice")
		}
	})
}

func TestRecoveryEndsAFork(t *testing.T) {
	for name, c := range map[string]struct {
		from      []int
		contested int64
	}{"both histories": {[]int{rolledBack, ignorant, witness}, 2}, "the original": {[]int{witness}, 1}} {
		t.Run(name, func(t *testing.T) {
			play(t, three, func(s *script) {
				lost, contested := s.slipIn(5)
				culprit := s.id(rolledBack)
				s.restart(witness)
				s.sleep(time.Second)
				if loss := s.recoverFrom(c.from...); loss.Whole != 0 || loss.Fork == nil || loss.Fork.Node != culprit {
					s.failf("the loss is said to be %+v", loss)
				}
				s.expect(0, strong, 1, lost.Key)
				s.expect(1, strong, c.contested, contested.Key)
			})
		})
	}
}
