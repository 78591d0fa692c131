package scenario

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// The parts that machines play when an old copy slips in.
const rolledBack, ignorant, witness = 0, 1, 2

// slipIn has an old copy and a node that was away make a majority, and acknowledge some writes. It leaves
// the witness down. Only the witness has lost's write, and the two histories disagree on contested.
func (s *script) slipIn(writes int) (lost, contested group) {
	s.settle()
	lost, contested = s.groupAt(rolledBack), s.groupAt(rolledBack)
	backup := s.Machines[rolledBack].Disk.AfterPowerCut(0)
	s.CutPower(ignorant)
	for range 10 {
		s.put(witness, lost.Key, 1)
	}
	s.put(witness, contested.Key, 1)
	s.sleep(2 * time.Second)
	s.must(s.node(witness).Host.Sync(context.Background()))
	s.CutPower(witness)
	s.Restore(rolledBack, backup)
	s.restart(rolledBack)
	s.restart(ignorant)
	s.sleep(time.Second)
	for range writes {
		s.put(rolledBack, contested.Key, 2)
	}
	s.sleep(2 * time.Second)
	return lost, contested
}

func (s *script) status(via int) opsapi.Status {
	status, err := s.node(via).Monitor.Status(context.Background())
	s.must(err)
	return status
}

func (s *script) expectProblem(via int, words string) {
	if status := s.status(via); status.Healthy || !strings.Contains(strings.Join(status.Problems, "\n"), words) {
		s.failf("node %d finds the problems %q, want one with %q", via, status.Problems, words)
	}
}

// expectHalt requires some machines to refuse work on a group, and to blame one node and no other.
func (s *script) expectHalt(g group, culprit string, machines ...int) {
	for _, i := range machines {
		_, err := s.tryRead(i, strong, g.Key)
		s.refused(err, dberr.Precondition, "node "+culprit+" has run from an old copy")
		s.refused(s.write(i, set(g.Key, 3)), dberr.Precondition, "kindred recover")
		s.refused(s.node(i).Ready(), dberr.Precondition, culprit)
		s.expectProblem(i, "kindred recover")
		for _, n := range s.status(i).Nodes {
			if (n.State == opsapi.RolledBack) != (n.ID == culprit) {
				s.failf("node %d says that %s is %s", i, n.ID, n.State)
			}
		}
	}
}

func TestOldCopyThatSlippedInIsFoundOutByItsWitness(t *testing.T) {
	for name, writes := range map[string]int{"with fewer syncs than it lost": 1, "with more": 50} {
		t.Run(name, func(t *testing.T) {
			shape, log := logged(three)
			stage(t, 1, shape, func(s *script) {
				lost, contested := s.slipIn(writes)
				culprit, held := s.id(rolledBack).String(), s.record(ignorant, lost)
				s.restart(witness)
				if values, err := s.tryRead(witness, strong, contested.Key); err == nil {
					s.failf("the witness read %v", values)
				}
				s.sleep(time.Second)
				s.expectHalt(lost, culprit, rolledBack, ignorant, witness)
				s.expectProblem(ignorant, "node "+s.id(witness).String()+" remembers")
				if s.record(ignorant, lost).Applied != held.Applied {
					s.failf("the two histories have mixed")
				}

				// The two that agree must not go on by themselves.
				for i := range s.Machines {
					s.CutPower(i)
				}
				s.restart(rolledBack)
				s.restart(ignorant)
				s.expectHalt(lost, culprit, rolledBack, ignorant)
			})
			if got := strings.Count(log.String(), "addr="+trial.Name(rolledBack)); got != 5 {
				t.Errorf("the node is named %d times, want once for each of 5 starts:\n%s", got, log)
			}
		})
	}
}

// The old copy's accomplice has applied the fork's writes, and is all that the witness meets.
func TestForkIsFoundWithoutTheNodeThatMadeIt(t *testing.T) {
	stage(t, 1, three, func(s *script) {
		_, contested := s.slipIn(5)
		culprit := s.id(rolledBack).String()
		s.CutPower(rolledBack)
		s.restart(witness)
		s.sleep(time.Second)
		s.expectHalt(contested, culprit, ignorant, witness)
	})
}

func TestForkIsFoundThoughTheOldCopyHasRestarted(t *testing.T) {
	stage(t, 1, three, func(s *script) {
		lost, contested := s.slipIn(1)
		for range 3 {
			s.Crash(rolledBack)
			s.restart(rolledBack)
			s.sleep(time.Second)
			s.put(rolledBack, contested.Key, 2)
		}
		s.restart(witness)
		s.sleep(time.Second)
		s.expectHalt(lost, s.id(rolledBack).String(), rolledBack, ignorant, witness)
	})
}

// The witness is gone when the old copy starts, but has told the node that was away.
func TestOldCopyIsFoundOutAtSecondHand(t *testing.T) {
	play(t, three, func(s *script) {
		s.settle()
		g, backup := s.groupAt(rolledBack), s.Machines[rolledBack].Disk.AfterPowerCut(0)
		s.CutPower(ignorant)
		s.put(witness, g.Key, 1)
		s.sleep(time.Second)
		s.Restore(rolledBack, backup)
		s.sleep(time.Second)
		s.restart(ignorant)
		s.sleep(time.Second)
		s.Crash(witness)
		s.Start(rolledBack)
		s.until(10*time.Second, "the old copy is given up", func() bool { return s.Machines[rolledBack].Renewals == 1 })
		s.must(s.Heal())
		s.placed()
		s.expect(rolledBack, strong, 1, g.Key)
	})
}

// Whatever an old copy does with its unfinished groups while alone, it has promised nobody anything.
func TestOldCopyThatRanAloneForksNothing(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(rolledBack)
		s.drop(func(f sim.Frame) bool { return raftOf(g, f) })
		s.strand(rolledBack, g.Key, 1)
		backup := s.Machines[rolledBack].Disk.AfterPowerCut(0)
		s.heal()
		s.put(rolledBack, g.Key, 2)
		s.sleep(time.Second)
		s.Restore(rolledBack, backup)
		s.Isolate(rolledBack)
		s.restart(rolledBack)
		s.strand(rolledBack, g.Key, 3)
		s.sleep(10 * time.Second)
		s.Network.Heal()
		s.until(10*time.Second, "the old copy is given up", func() bool { return s.Machines[rolledBack].Renewals == 1 })
		s.must(s.Heal())
		s.placed()
		s.expect(rolledBack, strong, 2, g.Key)
	})
}

func TestOldCopiesOfEveryDiskNameTheWayOut(t *testing.T) {
	shape, log := logged(three)
	stage(t, 1, shape, func(s *script) {
		s.settle()
		g := s.newGroup()
		var copies []*sim.Disk
		for i, m := range s.Machines {
			s.put(0, g.Key, int64(i))
			s.sleep(2 * time.Second)
			s.must(s.node(i).Host.Sync(context.Background()))
			copies = append(copies, m.Disk.AfterPowerCut(0))
		}
		for i, disk := range copies {
			s.Restore(i, disk)
		}
		for i := range s.Machines {
			s.Start(i)
		}
		s.sleep(10 * time.Second)
		s.expectProblem(2, "kindred recover")
		_, err := s.node(0).Monitor.Status(context.Background())
		s.refused(err, dberr.Unavailable, "kindred recover")
	})
	for _, machine := range []string{"machine=0", "machine=1", "machine=2"} {
		if !slices.ContainsFunc(strings.Split(log.String(), "\n"), func(line string) bool {
			return strings.Contains(line, machine) && strings.Contains(line, "kindred recover")
		}) {
			t.Errorf("the log of %s names no way out:\n%s", machine, log)
		}
	}
}

func TestSecondClusterAtThePeersAddressesIsReported(t *testing.T) {
	shape, log := logged(three)
	stage(t, 1, shape, func(s *script) {
		s.heal()
		left := []int{s.join(), s.join()}
		s.placed()
		first := s.Catalog().Cluster
		for _, i := range left {
			s.Crash(i)
		}
		for i := range 3 {
			s.Wipe(i)
		}
		for i := range 3 {
			s.restart(i)
		}
		s.until(time.Minute, "there is a second cluster", func() bool { return s.node(0).Ready() == nil })
		second := s.Catalog().Cluster
		for _, i := range left {
			s.Start(i)
		}
		s.sleep(15 * time.Second)
		s.expectProblem(left[0], "cluster "+second.String()+" answers at machine-0, machine-1, machine-2")
		if warnings := s.status(0).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], first.String()) {
			s.failf("the second cluster warns of %q", warnings)
		}
	})
	if got := strings.Count(log.String(), "another cluster"); got != 5 {
		t.Errorf("the logs speak of another cluster %d times, want once for each of 5 nodes:\n%s", got, log)
	}
}

// Each node starts more often than a lineage has runs, and one is away for all of that.
func TestPowerCutsAndLateHeartbeatsAccuseNobody(t *testing.T) {
	play(t, three, func(s *script) {
		const away = 2
		g, random := s.newGroup(), s.World.Rand
		s.put(away, g.Key, 1)
		s.Crash(away)
		var late []func()
		s.Network.Filter = func(f sim.Frame) bool {
			if f.Lane == peer.Heartbeats && random.IntN(4) == 0 {
				late = append(late, f.Deliver)
			}
			return true
		}
		for round := range 40 {
			victim := round % 2
			s.until(10*time.Second, "a write succeeds", func() bool { return s.write(1-victim, set(g.Key, 2)) == nil })
			wait := s.meanwhile(func() { _ = s.within(50*time.Millisecond).write(1-victim, set(g.Key, 2)) }) // The crash may come at any point in it.
			s.sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
			s.Crash(victim)
			wait()
			s.restart(victim)
			for range min(len(late), 5) {
				late[random.IntN(len(late))]()
			}
		}
		s.heal()
		s.expect(away, strong, 2, g.Key)
		for i, m := range s.Machines {
			if err := s.node(i).Cluster.Halted(); err != nil || m.Renewals > 0 {
				s.failf("node %d was given up %d times, and has halted with %v", i, m.Renewals, err)
			}
		}
	})
}
