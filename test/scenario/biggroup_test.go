package scenario

import (
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

// spilling is transferring with room in memory for only a few entries of a group.
func spilling(nodes, factor int) trial.Shape {
	shape := transferring()
	shape.Nodes, shape.Factor, shape.Limits.TailBytes = nodes, factor, 500
	return shape
}

// A transfer is sent because there was no room for the log. If the log written
// while it streams found no room either, the seat would need another, for ever.
func TestOneTransferRestoresASeatOfABusyGroup(t *testing.T) {
	play(t, spilling(3, 3), func(s *script) {
		g := s.newGroup()
		home, laggard := g.seats[0], g.seats[2]
		s.CutPower(laggard)
		s.enlarge(g, 500)
		stop := s.keepBusy(home, g, 20*time.Millisecond)
		s.sleep(time.Second)
		accepted := map[raftgroup.Position]bool{}
		s.Machines[laggard].Disk.OnSync = func() {
			if record := s.record(laggard, g); record.Installing != 0 {
				accepted[record.Applied] = true
			}
		}
		s.restart(laggard)
		s.until(10*time.Second, "a transfer is accepted", func() bool { return len(accepted) > 0 })
		s.until(10*time.Second, "the laggard is level", func() bool {
			record := s.record(laggard, g)
			return record.Installing == 0 && record.Applied.Index+1 >= s.record(home, g).Applied.Index
		})
		stop()
		if len(accepted) != 1 {
			s.failf("it took another transfer")
		}
	})
}

// A seat with an entry that it cannot apply stands for election in the end. That would
// unseat the leader, and a transfer that takes longer than its patience would never arrive.
func TestSeatWaitsForALongTransfer(t *testing.T) {
	play(t, transferring(), func(s *script) {
		g := s.newGroup()
		home, laggard := g.seats[0], g.seats[2]
		s.put(home, g.Key, 0)
		s.settle()
		appended := false // It gets the entry, and not the word of its commit.
		s.drop(func(f sim.Frame) (lost bool) {
			if f.To == laggard && raftOf(g, f) {
				lost, appended = appended, true
			}
			return lost
		})
		s.put(home, g.Key, 1)
		s.sleep(50 * time.Millisecond)
		s.CutPower(laggard)
		s.enlarge(g, 1500)
		s.untilAsleep(home, g.seats[1])
		term := s.record(home, g).Term
		s.heal()
		s.Network.Weather.Delay = 20 * time.Millisecond
		took := s.timed(func() {
			s.until(time.Minute, "a transfer is accepted", func() bool { return s.installs(laggard) > 0 })
		})
		if now := s.record(home, g).Term; now != term || took < 10*time.Second {
			s.failf("the transfer took %v, and the term went from %d to %d", took, term, now)
		}
	})
}

// slowlyRestored leaves a seat needing a transfer that takes seconds to stream, and seconds more to install.
func (s *script) slowlyRestored(g group, laggard int) {
	s.put(g.seats[0], g.Key, 0)
	s.settle()
	s.CutPower(laggard)
	s.sleep(time.Second)
	s.enlarge(g, 500)
	for range 20 {
		s.put(g.seats[1], g.Key, 1)
	}
	s.Network.Weather.Delay = 20 * time.Millisecond
	s.Machines[laggard].Disk.SyncTime, s.Machines[laggard].Disk.Steady = 50*time.Millisecond, true
	s.restart(laggard)
	s.untilStreaming(10*time.Second, laggard)
}

func TestWritesDuringAnInstallNeedNoSecondTransfer(t *testing.T) {
	play(t, spilling(3, 3), func(s *script) {
		g := s.newGroup()
		home, laggard := g.seats[0], g.seats[2]
		s.slowlyRestored(g, laggard)
		s.until(time.Minute, "the install begins", func() bool { return s.record(laggard, g).Installing != 0 })
		for s.record(laggard, g).Installing != 0 {
			s.put(home, g.Key, 2)
		}
		s.put(home, g.Key, 3)
		s.until(time.Minute, "the laggard is level", func() bool { return s.record(laggard, g).Applied == s.record(home, g).Applied })
		if s.installs(laggard) != 1 {
			s.failf("it took another transfer")
		}
	})
}

func TestGroupServesWhileItsHomeIsRestored(t *testing.T) {
	play(t, spilling(4, 3), func(s *script) {
		g := s.newGroup()
		home, outsider := g.seats[0], s.outsider(g)
		s.slowlyRestored(g, home)
		brisk, installing := s.within(3*time.Second), 0
		for value := int64(2); s.installs(home) == 0 || s.record(home, g).Installing != 0; value++ {
			if s.record(home, g).Installing != 0 {
				installing++
			}
			brisk.put(outsider, g.Key, value)
			brisk.expect([]int{outsider, home}[value%2], strong, value, g.Key)
		}
		if installing < 2 {
			s.failf("only %d writes met the install", installing)
		}
	})
}

func TestAbsentSeatDoesNotCostLiveOnesTransfers(t *testing.T) {
	play(t, spilling(5, 5), func(s *script) {
		g := s.newGroup()
		home, live := g.seats[0], g.seats[3]
		s.CutPower(g.seats[4])
		stop := s.keepBusy(home, g, 5*time.Millisecond)
		s.sleep(time.Second)
		s.drop(func(f sim.Frame) bool { return f.To == live && f.From == home && raftOf(g, f) })
		s.sleep(200 * time.Millisecond)
		s.Network.Filter = nil
		missed := s.record(home, g).Applied
		s.until(5*time.Second, "the live seat has caught up", func() bool { return !s.record(live, g).Applied.Before(missed) })
		stop()
		if s.installs(live) > 0 {
			s.failf("a seat that missed a moment got a transfer")
		}
	})
}

// installs counts the transfers that a machine's node has accepted since it started.
func (s *script) installs(i int) int64 {
	if n := s.node(i); n != nil && n.Host != nil {
		return n.Host.Counters.Installs.Load()
	}
	return 0
}

// outsider returns a machine that has no seat in the group.
func (s *script) outsider(g group) int {
	return slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return !m.Node.Coordinator.Reader.Holds(entity.Key(g.id)) })
}

func (s *script) enlarge(g group, children int) {
	var mutations []*pb.Mutation
	for n := range children {
		mutations = append(mutations, set(g.child(n), 1))
	}
	s.must(s.write(g.seats[1], mutations...))
}
