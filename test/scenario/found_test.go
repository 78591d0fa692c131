package scenario

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

func logged(shape trial.Shape) (trial.Shape, *bytes.Buffer) {
	log := new(bytes.Buffer)
	shape.Log = slog.New(slog.NewTextHandler(log, nil))
	return shape, log
}

func (s *script) expectOneCluster() {
	for i := range s.Machines {
		if got, want := s.node(i).Cluster.Catalog().Cluster, s.node(0).Cluster.Catalog().Cluster; got != want {
			s.failf("node %d is in cluster %s, and node 0 in %s", i, got, want)
		}
	}
}

func TestClusterIsFoundedOnceThroughCrashesAndLoss(t *testing.T) {
	for seed := range 15 * *takes {
		stage(t, seed, three, func(s *script) {
			s.Network.Weather = sim.Weather{Delay: time.Millisecond, Loss: 0.1, Repeat: 0.1, Straggle: 0.1}
			for range 8 {
				for i := range s.Machines {
					s.Start(i)
				}
				s.sleep(s.World.Between(0, 8*time.Millisecond))
				s.Crash(s.World.Rand.IntN(3))
			}
			s.heal()
			s.expectOneCluster()
			s.put(0, s.newGroup().Key, 1)
		})
	}
}

func TestFoundersWaitForAll(t *testing.T) {
	shape, log := logged(three)
	stage(t, 1, shape, func(s *script) {
		s.restart(0)
		s.restart(1)
		s.refused(s.write(0, set(keyOf(named("a")), 1)), dberr.Unavailable, "has not found or joined a cluster")
		s.heal()
	})
	for text, want := range map[string]int{"found 2 of 3 founders": 2, "made a new cluster": 1, "keeps 3 copies of everything, and can lose 1 node": 3} {
		if got := strings.Count(log.String(), text); got != want {
			t.Errorf("the logs say %q %d times, want %d:\n%s", text, got, want, log)
		}
	}
}

func TestFoundersWithDifferentFlagsFoundNothing(t *testing.T) {
	shape, log := logged(three)
	stage(t, 1, shape, func(s *script) {
		s.restart(0)
		s.restart(1)
		s.Shape.Factor = 1
		s.restart(2)
		s.sleep(5 * time.Second)
		for i := range s.Machines {
			s.refused(s.node(i).Ready(), dberr.Unavailable, "has not found")
		}
	})
	if !strings.Contains(log.String(), "machine-2 expects 3 founders at factor 1, and this node 3 at factor 3") {
		t.Errorf("the logs do not name the difference:\n%s", log)
	}
}

func TestClustersSettingStandsOverFlag(t *testing.T) {
	for given, wantWarning := range map[string]bool{"--group-commit-rate": true, "--mode": false} {
		shape, log := logged(capped)
		playOnce(t, 1, shape, func(s *script) {
			s.CutPower(0)
			s.Shape.Settings.CommitRate, s.Shape.GivenFlags = 0, []string{given}
			s.heal()
			s.expectAllowance(0, s.groupAt(0), burst, burst)
		})
		if strings.Contains(log.String(), "flag=--group-commit-rate given=0 cluster=1") != wantWarning || strings.Contains(log.String(), "flag=--mode") {
			t.Errorf("given %s, a warning of the rate is wanted: %v, and none of the mode, which agrees:\n%s", given, wantWarning, log)
		}
	}
}

func TestEmptiedFounderFoundsNoSecondCluster(t *testing.T) {
	for victim := range 3 {
		stage(t, 1, three, func(s *script) {
			s.heal()
			g, before := s.groupAt(victim), s.node(victim).Endpoint.ID()
			s.put(victim, g.Key, 1)
			s.CutPower(victim)
			s.Machines[victim].Disk = s.World.NewDisk()
			s.must(s.Heal())
			s.expectOneCluster()
			if s.node(victim).Endpoint.ID() == before {
				s.failf("an empty directory took the place of the old one")
			}
			s.expect(victim, strong, 1, g.Key)
		})
	}
}

func TestFiveFoundersForwardWhatTheyDoNotHold(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Slots: 10}, func(s *script) {
		groups := []group{s.groupAt(0), s.groupAt(2), s.groupAt(4)}
		for via := range s.Machines {
			s.transact(via, groups[0].Key, groups[1].Key, groups[2].Key)
			for _, g := range groups {
				s.expect((via+1)%5, strong, int64(via+1), g.Key)
				s.expectSum((via+2)%5, strong, g.Key, int64(via+1))
			}
		}
		s.settle()
		for _, g := range groups {
			copies := 0
			for i := range s.Machines {
				if s.record(i, g).Applied.Index > 0 {
					copies++
				}
			}
			if copies != 3 {
				s.failf("a group has %d copies", copies)
			}
		}
		s.CutPower(0)
		for via := 1; via < 5; via++ {
			s.expectSum(via, nil, nil, 15)
			s.expect(via, strong, 5, groups[0].Key)
		}
	})
}

func TestWarningOfAFlagNamesItsOwnRemedy(t *testing.T) {
	shape, log := logged(three)
	playOnce(t, 1, shape, func(s *script) {
		s.CutPower(0)
		s.Shape.Factor, s.Shape.SlotsPerNamespace, s.Shape.GivenFlags = 5, 2, []string{"--replication-factor", "--slots-per-namespace"}
	})
	for _, want := range []string{"run `kindred config --replication-factor=5`\" flag=--replication-factor", "into a new cluster\" flag=--slots-per-namespace"} {
		if !strings.Contains(strings.ReplaceAll(log.String(), " machine=0", ""), want) {
			t.Errorf("no warning has %s:\n%s", want, log)
		}
	}
}
