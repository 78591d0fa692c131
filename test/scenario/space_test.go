package scenario

import (
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

// The reserve is a quarter of the disk.
const (
	noSpace      = 0
	outOfSpace   = sim.DiskSize / 10
	lowOnSpace   = sim.DiskSize / 5
	aboveReserve = sim.DiskSize / 3
)

// leaveFree sets the free space of some machines, and gives all time to act on it.
func (s *script) leaveFree(free uint64, machines ...int) {
	for _, i := range machines {
		s.Machines[i].Disk.Free = free
	}
	s.sleep(time.Second)
}

func (s *script) stoodDown(i int) bool { return s.node(i).Endpoint.StoodDown(s.id(i)) }

func TestShortNodeStandsDownUntilItHasRoomToCatchUp(t *testing.T) {
	for _, mode := range []placement.Mode{placement.Classic, placement.Firestore} {
		for _, free := range []uint64{lowOnSpace, noSpace} {
			play(t, trial.Shape{Nodes: 3, Settings: placement.Settings{Mode: mode}}, func(s *script) {
				g := s.groupAt(2)
				s.put(0, g.Key, 1)
				s.converge(2, g.Key, 1)
				s.Machines[2].Disk.Free = free
				s.put(0, s.groupAt(2).Key, 0) // With no space, its leader is stuck in this one's sync.
				for _, swing := range []uint64{free, aboveReserve, free} {
					s.leaveFree(swing, 2)
					s.put(0, g.Key, 2)
					s.expectSum(1, strong, g.Key, 2)
					s.expect(2, eventual, 1, g.Key)
					_, err := s.tryRead(2, strong, g.Key)
					for _, err := range []error{err, s.write(2, set(g.Key, 3)), s.node(2).Ready()} {
						s.refused(err, dberr.Unavailable, "disk space")
					}
				}
				if mode == placement.Firestore {
					s.expectSum(1, strong, nil, 2) // This shuts the node out, after which it holds nothing that it may read.
					s.sleep(3 * time.Second)
					if free != noSpace { // With no space it cannot store the news.
						_, err := s.tryRead(2, eventual, g.Key)
						s.refused(err, dberr.Unavailable, "disk space")
					}
				}
				s.leaveFree(sim.DiskSize, 2)
				s.converge(2, g.Key, 2)
			})
		}
	}
}

// Its data leaves it less than twice the reserve, and one compaction takes it under the reserve for a moment.
func TestNodeThatWasShortForAMomentReturns(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(2)
		s.leaveFree(lowOnSpace, 2)
		s.put(0, g.Key, 1)
		s.leaveFree(aboveReserve, 2)
		s.until(10*time.Second, "it returns", func() bool { return !s.stoodDown(2) })
		s.converge(2, g.Key, 1)
	})
}

func TestNodeThatStoodDownReturnsWhileItIsNeeded(t *testing.T) {
	play(t, trial.Shape{Nodes: 3, Settings: placement.Settings{Mode: placement.Firestore}}, func(s *script) {
		g := s.groupAt(0)
		s.leaveFree(lowOnSpace, 2)
		s.put(0, g.Key, 1)
		s.expectSum(0, nil, nil, 1)

		s.Crash(1)
		s.sleep(5 * time.Second)
		s.expect(2, strong, 1, g.Key)
		s.refused(s.write(0, set(g.Key, 2)), dberr.Exhausted, trial.Name(2))

		s.restart(1)
		s.until(10*time.Second, "it stands down again", func() bool { return s.stoodDown(2) })
		s.sleep(time.Second)
		s.put(0, g.Key, 3)
	})
}

func TestNodeThatStoodDownReturnsWhileTheOthersAreCutApart(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.leaveFree(lowOnSpace, 2)
		s.put(0, g.Key, 1)

		s.Network.Sever(0, 1)
		s.sleep(5 * time.Second)
		s.expect(0, strong, 1, g.Key)
		s.expect(2, strong, 1, g.Key)

		s.Network.Heal()
		s.until(10*time.Second, "it stands down again", func() bool { return s.stoodDown(2) })
		s.sleep(time.Second)
		s.put(0, g.Key, 2)
	})
}

func TestTwoShortNodesOfThreeLeaveAMajorityUp(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(1)
		s.put(0, g.Key, 1)
		s.leaveFree(outOfSpace, 1, 2)
		s.expect(0, strong, 1, g.Key)
		s.refused(s.write(0, remove(g.Key)), dberr.Exhausted, "disk space")

		s.leaveFree(lowOnSpace, 1)
		s.until(time.Second, "the shorter stands down", func() bool { return s.stoodDown(2) })
		s.must(s.write(0, remove(g.child(1))))

		s.leaveFree(sim.DiskSize, 2)
		s.until(time.Second, "the other stands down in its place", func() bool { return s.stoodDown(1) })
		s.put(0, g.Key, 2)

		s.leaveFree(lowOnSpace, 2)
		s.refused(s.write(0, set(g.Key, 3)), dberr.Exhausted, "disk space")
		s.must(s.write(0, remove(g.Key)))
		for i := range s.Machines {
			s.must(s.node(i).Ready())
		}
	})
}

func TestNodeThatStandsDownForLongLosesItsSeats(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, DeadAfter: 3 * time.Second}, func(s *script) {
		keys := s.fillUp(10, 2)
		s.leaveFree(lowOnSpace, 3)
		s.until(time.Minute, "its seats are rebuilt", func() bool { c := s.Catalog(); return c.SeatsOf(s.id(3)) == 0 && c.Moving() == 0 })
		s.expect(0, strong, 1, keys...)
		s.until(time.Minute, "it has dropped its copies", func() bool {
			entities, _ := s.stored(3, kv.Entities)
			return entities == 0
		})
		s.leaveFree(sim.DiskSize, 3)
		s.until(time.Minute, "it has seats again", func() bool { return s.Catalog().SeatsOf(s.id(3)) > 0 })
	})
}

// With no space it cannot store the news that it has lost its seats, so it takes itself to be needed when another stops.
func TestFullNodeWithNoSeatsStopsNoCommit(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, DeadAfter: 3 * time.Second}, func(s *script) {
		s.leaveFree(noSpace, 3)
		s.until(time.Minute, "its seats are rebuilt", func() bool { c := s.Catalog(); return c.SeatsOf(s.id(3)) == 0 && c.Moving() == 0 })
		g := s.groupAt(0)
		s.Crash(1)
		s.until(time.Minute, "it comes up", func() bool { return !s.stoodDown(3) })
		s.sleep(time.Second)
		s.put(0, g.Key, 1)
		s.leaveFree(sim.DiskSize, 3)
		s.restart(1)
	})
}
