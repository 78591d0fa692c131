package scenario

import (
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

func (s *script) install(next bool, machines ...int) {
	for _, i := range machines {
		s.Install(i, next)
		s.heal()
	}
}

func (s *script) wantLevel(want peer.Level) {
	if got := s.Catalog().Level; got != want {
		s.failf("the cluster is at level %d, want %d", got, want)
	}
}

// refusesThisRelease starts a machine on this release, and then, as its operator must, on the next.
func (s *script) refusesThisRelease(i int) {
	s.Install(i, false)
	s.until(time.Minute, "the older release is refused", func() bool { return s.Machines[i].Refused })
	s.heal()
}

func TestUpgradeFinishesOnlyOnceEveryMemberCanFollow(t *testing.T) {
	play(t, three, func(s *script) {
		keys := s.fillUp(5, 2)
		s.must(s.FinishUpgrade(0))
		s.install(true, 0, 1)
		s.refused(s.FinishUpgrade(0), dberr.Precondition, "newer version: "+trial.Name(2))
		s.install(true, 2)
		s.Crash(2)
		s.refused(s.FinishUpgrade(0), dberr.Precondition, trial.Name(2)+" does not say")

		// Neither attempt has bound anyone.
		s.install(false, 2, 1, 0)
		s.wantLevel(trial.NextLevel() - 1)
		s.expect(0, strong, 1, keys...)

		s.install(true, 0, 1, 2)
		s.must(s.FinishUpgrade(1))
		s.wantLevel(trial.NextLevel())
		s.must(s.ProposeNextCommand(2))
		s.refusesThisRelease(0)
		s.refusesThisRelease(s.Add())
		if members := len(s.Catalog().Nodes); members != 4 {
			s.failf("the cluster has %d members, want 4", members)
		}
		s.expect(0, strong, 1, keys...)
	})
}

func TestNodeThatMissedTheRaiseCannotGoBack(t *testing.T) {
	play(t, three, func(s *script) {
		s.install(true, 0, 1, 2)
		s.drop(func(f sim.Frame) bool {
			raised := s.Catalog().Level == trial.NextLevel()
			return f.To == 2 && (raised || strings.Contains(string(f.Data), `"Level":`))
		})
		s.must(s.FinishUpgrade(0))
		if s.node(2).Cluster.Catalog().Level == trial.NextLevel() {
			s.failf("the node has heard of the new level")
		}
		s.CutPower(2)
		s.refusesThisRelease(2)
	})
}

func TestClusterIsFoundedAtTheLevelThatAllFoundersHave(t *testing.T) {
	for newer, level := range map[int]peer.Level{2: trial.NextLevel() - 1, 3: trial.NextLevel()} {
		stage(t, 1, three, func(s *script) {
			for _, m := range s.Machines[:newer] {
				m.Next = true
			}
			s.heal()
			s.wantLevel(level)
		})
	}
}

// This is what the level is there to prevent, and shows that the other tests would notice.
func TestNextCommandStopsThisRelease(t *testing.T) {
	err := run(1, three, func(s *script) {
		s.heal()
		s.install(true, 0, 1)
		s.must(s.ProposeNextCommand(0))
		s.settle()
	})
	if err == nil || !strings.Contains(err.Error(), "unknown to this version") {
		t.Errorf("got %v, want a node stopped by an unknown command", err)
	}
}
