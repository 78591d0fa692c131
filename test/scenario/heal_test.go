package scenario

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

func TestEveryDiskIsWipedInTurn(t *testing.T) {
	play(t, smallPages(three), func(s *script) {
		keys, cluster := s.fillUp(30, 30), s.Catalog().Cluster
		for i := range s.Machines {
			s.refill(i)
		}
		s.settle()
		s.expect(0, strong, 1, keys...)
		if c := s.Catalog(); c.Cluster != cluster || len(c.Nodes) != 3 {
			s.failf("the cluster is now %+v", c)
		}
	})
}

// The lost disk and one other had the write, and the other has not yet heard that it was committed.
func TestRebuildKeepsAnEntryThatNoSurvivorHasApplied(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home, holder, ignorant := g.seats[0], g.seats[1], g.seats[2]
		acknowledged := false
		s.drop(func(f sim.Frame) bool {
			acknowledged = acknowledged || (raftOf(g, f) && f.From == holder)
			return raftOf(g, f) && (f.To == ignorant || (acknowledged && f.To == holder))
		})
		s.put(home, g.Key, 1)
		s.refill(home)
		if applied := s.record(holder, g).Applied; applied.Index != 0 {
			s.failf("the holder has applied %v", applied)
		}
		s.Crash(holder)
		s.Network.Filter = nil
		s.expect(ignorant, strong, 1, g.Key)
	})
}

func TestDeadNodeIsRebuiltElsewhereAndTakesItsShareOnReturn(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, Factor: 3, DeadAfter: 20 * time.Second}, func(s *script) {
		keys, dead := s.fillUp(20, 1), s.id(3)
		s.Crash(3)
		s.sleep(19 * time.Second)
		if s.Catalog().Moving() > 0 || s.Catalog().SeatsOf(dead) == 0 {
			s.failf("seats moved before the node had been down for long")
		}
		s.until(time.Minute, "its seats are rebuilt", func() bool { return s.Catalog().SeatsOf(dead) == 0 && s.Catalog().Moving() == 0 })
		for _, key := range keys {
			s.put(0, key, 2)
		}
		s.must(s.Heal())
		s.expect(3, strong, 2, keys...)
		s.until(time.Minute, "it has seats again", func() bool { return s.Catalog().SeatsOf(dead) > 0 })
		s.settle()
		s.expect(3, eventual, 2, keys...)
	})
}

// Each end of the link takes itself for the first live member, and so for the steward.
func TestOneBrokenLinkKillsNoNode(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Factor: 3, DeadAfter: 5 * time.Second}, func(s *script) {
		s.settle()
		before := s.Catalog()
		var ends []int
		for i := range s.Machines {
			if slices.Contains(before.NodeIDs()[:2], s.id(i)) {
				ends = append(ends, i)
			}
		}
		s.drop(func(f sim.Frame) bool { return slices.Contains(ends, f.From) && slices.Contains(ends, f.To) })
		s.sleep(10 * time.Second)
		// A restart is no death, though one node has by now been missing it for long.
		s.Crash(ends[0])
		s.sleep(time.Second)
		s.restart(ends[0])
		s.sleep(10 * time.Second)
		for i := range s.Machines {
			if now := s.node(i).Cluster.Catalog(); now.Version != before.Version {
				s.failf("the catalog changed %d times, and has %d moves", now.Version-before.Version, now.Moving())
			}
		}
	})
}

func TestRemovedNodeStopsWhenItReturns(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, Factor: 3}, func(s *script) {
		keys, dead := s.fillUp(20, 1), s.id(3)
		s.Crash(3)
		s.sleep(time.Second)
		s.must(s.Leave(0, trial.Name(3), placement.Remove))
		s.until(time.Minute, "it is forgotten", func() bool { return s.Catalog().Node(dead) == nil })
		s.put(0, keys[0], 2)
		s.restart(3)
		if values, err := s.tryRead(3, strong, keys[0]); err == nil && values[0] != 2 {
			s.failf("the removed node answered a strong read with %v", values)
		}
		s.until(time.Minute, "it has stopped", func() bool { return s.Machines[3].Left })
	})
}

// Its peers stop their heartbeats, but their replies to its clients' calls keep them looking up.
func TestBusyNodeLearnsThatItWasForgotten(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, Factor: 1, Slots: 12}, func(s *script) {
		steward := slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return m.Node.Endpoint.ID() == s.Catalog().Nodes[0].ID })
		leaver := (steward + 1) % len(s.Machines)
		keys, id := s.fillUp(60, 1), s.id(leaver)
		s.must(s.Leave(steward, trial.Name(leaver), placement.Drain))
		s.until(time.Minute, "it has no seats", func() bool { return s.Catalog().SeatsOf(id) == 0 })
		s.placed()
		clients := sched.NewTasks(s.process)
		clients.Every(20*time.Millisecond, func(context.Context) {
			clients.Go(func(context.Context) { _, _ = s.tryRead(leaver, eventual, keys...) }) // It is about to stop.
		})
		s.Network.Sever(steward, leaver)
		s.until(time.Minute, "it is forgotten", func() bool { return s.Catalog().Node(id) == nil })
		s.until(10*time.Second, "it has stopped", func() bool { return s.Machines[leaver].Left })
		clients.Stop()
	})
}

// With its forgotten acknowledgement, the old copy and a seat that missed the write would make a majority without it.
func TestOldCopyOfADiskNeverVotes(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home, restored, behind := g.seats[0], g.seats[1], g.seats[2]
		s.put(home, g.Key, 1)
		s.settle()
		backup := s.Machines[restored].Disk.AfterPowerCut(0)
		s.drop(func(f sim.Frame) bool { return raftOf(g, f) && f.To == behind })
		s.put(home, g.Key, 2)
		s.sleep(200 * time.Millisecond)
		s.Crash(home)
		s.Network.Filter = nil
		s.Restore(restored, backup)
		s.Start(restored)
		if values, err := s.tryRead(behind, strong, g.Key); err == nil {
			s.failf("read %v with the help of an old copy", values)
		}
		if s.Machines[restored].Renewals != 1 {
			s.failf("the old copy was not given up")
		}
		s.must(s.Heal())
		s.placed()
		s.expect(restored, strong, 2, g.Key)
	})
}

func TestEmptyFoundersJoinTheNodesThatAreLeft(t *testing.T) {
	stage(t, 1, three, func(s *script) {
		s.heal()
		s.join()
		s.join()
		cluster := s.Catalog().Cluster
		for i := range 3 {
			s.Wipe(i)
			s.Start(i)
		}
		s.sleep(30 * time.Second)
		for i := range 3 {
			if c := s.node(i).Cluster.Catalog(); c != nil && c.Cluster != cluster {
				s.failf("node %d is in a second cluster", i)
			}
		}
	})
}

func TestRecoveryTakesTheMostAdvancedCopiesAndFinishesTransactions(t *testing.T) {
	for seed := range *takes {
		stage(t, seed, smallPages(trial.Shape{Nodes: 5, Factor: 3, Slots: 10}), func(s *script) {
			s.heal()
			keys, a, b := s.fillUp(40, 20), s.newGroup(), s.newGroup()
			home, holder, ignorant := a.seats[0], a.seats[1], a.seats[2]
			// One survivor has a's prepare, unapplied. The transaction is acknowledged, and resolved nowhere.
			acknowledged := false
			s.drop(func(f sim.Frame) bool {
				acknowledged = acknowledged || (raftOf(a, f) && f.From == holder && f.To == home)
				return raftOf(a, f) && (f.To == ignorant || (acknowledged && f.To == holder))
			})
			s.must(s.commit(home, s.begin(home), set(a.Key, 7), set(b.Key, 7)))
			var survivors []placement.Survivor
			lost := map[int]bool{home: true}
			for i, m := range s.Machines {
				// b keeps two seats, and so its prepare.
				if slot := s.Catalog().Slots.Of(b.id); len(lost) < 2 && i != holder && (slot.SeatOf(s.id(i)) == 0 || slot.SeatOf(s.id(home)) == 0) {
					lost[i] = true
				}
				if !lost[i] {
					survivors = append(survivors, placement.Survivor{Name: trial.Name(i), Store: m.Disk.AfterPowerCut(0)})
				}
			}
			for i := range s.Machines {
				s.Wipe(i)
			}

			wreck, err := node.Examine(survivors)
			s.must(err)
			if loss := wreck.Loss; len(loss.Missing) != len(lost) || loss.Lost != 0 || loss.Whole+loss.Doubtful != 10 {
				s.failf("the loss of %d nodes is said to be %+v", len(lost), loss)
			}
			found, err := node.Recover(wreck, []kv.Engine{s.Machines[0].Disk, s.Machines[1].Disk, s.Machines[2].Disk}, s.process)
			s.must(err)
			if found.Locks == 0 {
				s.failf("no transaction was left prepared")
			}
			s.Network.Filter = nil
			s.must(s.Heal())
			s.must(s.Settle())
			s.expect(4, strong, 1, keys...)
			s.expect(3, strong, 7, a.Key, b.Key)
			if c := s.Catalog(); c.Cluster == wreck.Catalog.Cluster || c.Factor != 3 || len(c.Nodes) != 5 {
				s.failf("the new cluster is %+v", c)
			}
		})
	}
}
