package scenario

import (
	"context"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

func (s *script) untilReady(i int) {
	s.until(time.Minute, "the node is ready", func() bool { return s.node(i).Ready() == nil })
}

// An orchestrator replaces each disk as soon as the node before says that it may.
func TestDisksAreReplacedInTurnBehindEitherGate(t *testing.T) {
	for name, gate := range map[string]func(s *script, i int) error{
		"ready":     func(s *script, i int) error { return s.node(i).Ready() },
		"caught up": func(s *script, i int) error { return s.node(i).Monitor.CaughtUp(context.Background()) },
	} {
		for _, nodes := range []int{3, 5} {
			t.Run(name, func(t *testing.T) {
				play(t, smallPages(trial.Shape{Nodes: nodes}), func(s *script) {
					keys := s.fillUp(30, 10)
					for i := range s.Machines {
						s.Wipe(i)
						s.restart(i)
						s.until(time.Minute, "the gate opens", func() bool { return gate(s, i) == nil })
					}
					s.expect(0, strong, 1, keys...)
				})
			})
		}
	}
}

// Nothing but the missing node tells that this one is a replacement.
func TestNewNodeAtAnotherAddressWaitsForTheMissingOnesSeats(t *testing.T) {
	play(t, three, func(s *script) {
		lost := s.id(2)
		s.Crash(2)
		s.Machines[2].Left = true
		added := s.Add()
		for range 2 {
			s.Crash(added)
			s.restart(added)
			s.sleep(5 * time.Second)
			s.refused(s.node(added).Ready(), dberr.Unavailable, lost.String())
		}
		s.must(s.Leave(0, lost.String(), placement.Remove))
		s.untilReady(added)
		if c := s.Catalog(); c.SeatsOf(s.id(added)) != len(c.Slots) || c.Moving() > 0 {
			s.failf("it is ready with the slots %+v", c.Slots)
		}

		// From now on it needs only a majority, like any other.
		s.Crash(0)
		s.Crash(added)
		s.restart(added)
		s.untilReady(added)
	})
}

func TestRestartedNodeIsReadyOnceItHasCaughtUpAndThenStaysSo(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		starve := func(f sim.Frame) bool { return f.To == 2 && f.Lane != peer.Calls && g.in(f) }
		s.Crash(2)
		s.put(0, g.Key, 1)
		s.sleep(5 * time.Second)
		s.drop(starve)
		s.restart(2)
		s.sleep(5 * time.Second)
		s.refused(s.node(2).Ready(), dberr.Unavailable, "behind")
		s.Network.Filter = nil
		s.untilReady(2)
		s.expect(2, eventual, 1, g.Key)

		s.drop(starve)
		s.put(0, g.Key, 2)
		s.sleep(5 * time.Second)
		s.refused(s.node(2).Monitor.CaughtUp(context.Background()), dberr.Unavailable, "behind")
		s.must(s.node(2).Ready())
	})
}

// An orchestrator would not start the second replacement until the first is ready.
func TestNewNodeDoesNotWaitForSeatsThatOnlyAnotherCanTake(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Factor: 5}, func(s *script) {
		keys := s.fillUp(10, 2)
		s.Wipe(3)
		s.Wipe(4)
		s.restart(3)
		s.untilReady(3)
		s.Crash(0) // As its readiness allows.
		s.expect(3, strong, 1, keys...)
	})
}
