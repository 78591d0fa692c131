package scenario

import (
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

// slowSync makes every sync outlast a stranded write.
const slowSync = 400 * time.Millisecond

func TestBirthAndWakingNeedNoElection(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		for n := range 6 {
			s.put(n%3, g.Key, int64(n))
			s.settle()
		}
		for i := range s.Machines {
			if campaigns, term := s.node(i).Host.Counters.Campaigns.Load(), s.record(i, g).Term; campaigns != 0 || term != 1 {
				s.failf("node %d campaigned %d times, and is at term %d", i, campaigns, term)
			}
		}
	})
}

func TestAcknowledgedWriteSurvivesPowerCutOfAll(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		for _, m := range s.Machines {
			m.Disk.SyncTime = 50 * time.Millisecond
		}
		s.put(g.seats[0], g.Key, 1)
		for i := range s.Machines {
			s.CutPower(i)
		}
		// The followers alone must do: any majority holds the write.
		s.restart(g.seats[1])
		s.restart(g.seats[2])
		s.expect(g.seats[1], strong, 1, g.Key)
	})
}

// Followers get an entry that their leader then loses. If it resumed its term
// and put another at the same position, Raft would take the two for one.
func TestLeaderThatLosesWhatItSentGivesUpThatTermAlone(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home := g.seats[0]
		s.put(home, s.groupAt(home).Key, 1) // A node's first write is not sent ahead.
		s.Machines[home].Disk.SyncTime = slowSync
		s.strand(home, g.child(1), 1)
		s.CutPower(home)
		s.Machines[home].Disk.SyncTime = time.Millisecond
		s.restart(home)
		s.put(home, g.child(2), 2)
		for i := range s.Machines {
			s.expect(i, strong, 2, g.child(2))
		}
		s.settle()
		fresh := s.groupAt(home)
		s.put(home, fresh.Key, 3)
		if lost, born := s.record(home, g).Term, s.record(home, fresh).Term; lost == 1 || born != 1 {
			s.failf("the group with the lost entry is at term %d, and a new one at term %d", lost, born)
		}
	})
}

// A leader that wakes has no word from its followers, whatever they once said.
func TestResumedLeaderTrustsNoOldAcknowledgement(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home := g.seats[0]
		var acknowledgements []sim.Frame
		s.drop(func(f sim.Frame) bool {
			if f.To == home && g.in(f) {
				acknowledgements = append(acknowledgements, f)
			}
			return false
		})
		s.put(home, g.Key, 1)
		s.settle()
		s.drop(g.in)
		s.strand(home, g.Key, 2)
		s.until(time.Second, "the entry is synced", func() bool { return s.Machines[home].Disk.Unsynced() == 0 })
		s.CutPower(home)

		s.drop(func(f sim.Frame) bool { return f.To == home && g.in(f) })
		s.put(g.seats[1], g.Key, 3)
		s.restart(home)
		for range 10 {
			s.sleep(50 * time.Millisecond)
			for _, f := range acknowledgements {
				f.Deliver()
			}
			s.expect(home, eventual, 1, g.Key)
		}
		s.heal()
		s.converge(home, g.Key, 3)
	})
}

func TestStaleLeaderJudgesNoCondition(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home := g.seats[0]
		s.put(home, g.Key, 1)
		s.settle()
		s.drop(func(f sim.Frame) bool { return (f.To == home || f.From == home) && g.in(f) })
		s.must(s.write(g.seats[1], remove(g.Key)))
		// The home still believes that it leads, and that the entity exists.
		wait := s.meanwhile(func() { s.must(s.write(home, insert(g.Key, 2))) })
		s.sleep(100 * time.Millisecond)
		s.heal()
		wait()
		s.expect(g.seats[2], strong, 2, g.Key)
	})
}

// The second seat is next in line, but has never heard of the group.
func TestSeatWithTheLongerLogStandsUnasked(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home, second, third := g.seats[0], g.seats[1], g.seats[2]
		acknowledged := false
		s.drop(func(f sim.Frame) bool {
			acknowledged = acknowledged || f.From == third && g.in(f)
			return f.From == home && g.in(f) && (f.To == second || acknowledged)
		})
		s.put(home, g.Key, 1)
		s.CutPower(home)
		s.expect(third, eventual, 0, g.Key)
		s.converge(third, g.Key, 1)
		s.converge(second, g.Key, 1)
	})
}

// Raft nodes pass from group to group. One that a long log has left must serve a short one, and the reverse.
func TestGroupsOfUnequalLengthShareOneRaftNode(t *testing.T) {
	limits := raftgroup.DefaultLimits()
	limits.SpareNodes = 1
	play(t, trial.Shape{Nodes: 3, Limits: limits}, func(s *script) {
		long := s.groupAt(0)
		for n := range int64(20) {
			short := s.groupAt(0)
			if n%5 == 4 {
				s.drop(func(f sim.Frame) bool { return f.To == 1 && (long.in(f) || short.in(f)) })
			}
			s.must(s.write(0, increment(long.Key)))
			s.sleep(30 * time.Millisecond)
			s.put(0, short.Key, n)
			s.heal()
			s.expect(1, strong, n+1, long.Key)
			s.expect(1, strong, n, short.Key)
		}
	})
}

func TestUnknownCommandStopsTheNode(t *testing.T) {
	err := run(1, three, func(s *script) {
		s.heal()
		s.propose(0, &raftgroup.Proposal{Group: s.newGroup().id, Command: []byte{99}})
		s.sleep(time.Second)
	})
	if err == nil || !strings.Contains(err.Error(), "stopped") || !strings.Contains(err.Error(), "command 99 is unknown to this version") {
		t.Errorf("the run ended with %v", err)
	}
}

// A node that came back behind its own log could lead, and stamp a version below the one that it replaces.
func TestClockRestartsAboveEveryStoredStamp(t *testing.T) {
	for kept, batches := 0, 1; kept <= batches; kept++ {
		playOnce(t, 1, three, func(s *script) {
			g := s.groupAt(0)
			s.put(0, g.Key, 1)
			s.settle()
			s.sleep(2 * time.Second)
			s.drop(func(f sim.Frame) bool { return f.To == 1 && g.in(f) })
			stamps := []time.Time{{}, {}, s.put(0, g.Key, 2), s.put(0, g.Key, 3)}
			// Both entries arrive at once, already committed, so applying them takes several batches.
			disk := s.Machines[1].Disk
			disk.SyncTime, s.Network.Filter = slowSync, nil
			s.put(0, g.child(1), 1)
			s.until(time.Second, "it has applied both", func() bool { return s.read(1, eventual, g.Key)[0] == 3 })
			disk.SyncTime, batches = time.Millisecond, disk.Unsynced()
			if batches < 2 {
				s.failf("only %d batches are unsynced", batches)
			}
			state := disk.AfterPowerCut(kept)
			s.CutPower(1)
			s.Machines[1].Disk, s.Machines[1].Skew = state, -time.Hour
			s.Isolate(1)
			s.restart(1)
			if stored, now := stamps[s.read(1, eventual, g.Key)[0]], s.node(1).Clock.Now().Time(); now.Before(stored) {
				s.failf("with %d batches kept, the clock is at %v, behind an entry of %v", kept, now, stored)
			}
		})
	}
}
