package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/sim"
)

// withhold keeps back the frames that a test picks. release stops that, and delivers them.
func (s *script) withhold(picks func(sim.Frame) bool) (release func()) {
	var held []sim.Frame
	s.drop(func(f sim.Frame) bool {
		picked := picks(f)
		if picked {
			held = append(held, f)
		}
		return picked
	})
	return func() {
		s.Network.Filter = nil
		for _, f := range held {
			f.Deliver()
		}
	}
}

// slowDown delays every frame to a machine.
func (s *script) slowDown(to int, by time.Duration) {
	s.drop(func(f sim.Frame) bool {
		if f.To == to {
			s.World.After(by, f.Deliver)
		}
		return f.To == to
	})
}

// jumpAhead moves node 0's clock, as word from a fast peer would.
func (s *script) jumpAhead() {
	clock := s.node(0).Clock
	clock.Observe(clock.Now().Add(150 * time.Millisecond))
}

// repeatedly does work in some tasks, again and again, until stop is called.
func (s *script) repeatedly(tasks int, work func(i int)) (stop func()) {
	stopped := false
	wait := s.meanwhile(func() {
		s.together(tasks, func(i int) {
			for !stopped {
				work(i)
			}
		})
	})
	return func() {
		stopped = true
		wait()
	}
}

// The reader's clock has just jumped, and the later commit's leader has not heard of that, or of the earlier commit.
func TestClockJumpDoesNotReverseCommitsInASnapshot(t *testing.T) {
	play(t, three, func(s *script) {
		earlier, later := s.groupAt(0), s.groupAt(2)
		h := s.beginReadOnly(0, nil)
		release := s.withhold(func(f sim.Frame) bool { return f.To == 2 })
		s.sleep(time.Millisecond)
		s.Machines[0].Process.Skew += 500 * time.Millisecond
		var sawEarlier int64
		read := s.meanwhile(func() { sawEarlier = s.read(0, h.reading(), earlier.Key)[0] })
		s.sleep(10 * time.Millisecond)
		s.put(0, earlier.Key, 1)
		written := s.meanwhile(func() { s.put(2, later.Key, 1) })
		s.sleep(time.Millisecond)
		release()
		read()
		written()
		if s.read(0, h.reading(), later.Key)[0] > sawEarlier {
			s.failf("the snapshot has the later commit alone")
		}
	})
}

// The write is stamped below whatever is acknowledged next, so it must not survive a read that missed it.
func TestWriteThatALookupMissedDiesWithItsSilentLeader(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.put(0, g.Key, 1)
		s.drop(g.in)
		s.strand(0, g.Key, 2)
		s.Isolate(0)
		s.Network.Filter = nil
		s.expect(1, strong, 1, g.Key)
		s.settle()
		for i := range s.Machines {
			s.expect(i, strong, 1, g.Key)
		}
	})
}

func TestReadsSoonCostNothingExtraWhileTheirLeaderIsDown(t *testing.T) {
	play(t, three, func(s *script) {
		var groups []group
		for range 50 {
			groups = append(groups, s.groupAt(0))
		}
		s.CutPower(0)
		s.sleep(time.Second)
		s.expect(1, strong, 0, groups[0].Key)
		s.sleep(time.Second)
		counters := &s.node(1).Host.Counters
		campaigns := counters.Campaigns.Load()
		for _, g := range groups[1:] {
			s.expect(1, strong, 0, g.Key)
			if s.record(1, g).Term > 1 || counters.Campaigns.Load() != campaigns {
				s.failf("a read of a key that does not exist held an election")
			}
		}
	})
}

// By the time that the reader hears a clock, its node has applied something later.
func TestSnapshotBehindASlowLinkKeepsUpWithBusyWriters(t *testing.T) {
	play(t, three, func(s *script) {
		const delay = 30 * time.Millisecond
		groups := []group{s.groupAt(0), s.groupAt(1)}
		s.slowDown(2, delay)
		s.sleep(time.Second)
		stop := s.repeatedly(2, func(i int) { s.must(s.write(i, increment(groups[i].Key))) })
		for range 5 {
			h := s.beginReadOnly(2, nil)
			if took := s.timed(func() { s.read(2, h.reading(), groups[0].Key) }); took > 8*delay {
				s.failf("a snapshot took %v", took)
			}
		}
		stop()
	})
}

// The snapshots wait for locks, whose resolves their own holds could delay.
func TestOverlappingSnapshotsAndCommitsDoNotStarveEachOther(t *testing.T) {
	play(t, three, func(s *script) {
		const roundTrip = 10 * time.Millisecond
		s.Network.Weather.Delay = roundTrip / 2
		a, b := s.groupAt(0), s.groupAt(1)
		var reads, commits []time.Duration
		stop := s.repeatedly(9, func(i int) {
			h := s.beginReadOnly(i%3, nil)
			reads = append(reads, s.timed(func() {
				if got := s.read(i%3, h.reading(), a.Key, b.Key); got[0] != got[1] {
					s.failf("a snapshot has %v", got)
				}
			}))
		})
		for n := range int64(20) {
			commits = append(commits, s.timed(func() { s.must(s.commit(2, s.begin(2), set(a.Key, n), set(b.Key, n))) }))
		}
		stop()
		if slowest := max(slices.Max(reads), slices.Max(commits)); slowest > 10*roundTrip {
			s.failf("the slowest read took %v, and the slowest commit %v", slices.Max(reads), slices.Max(commits))
		}
	})
}

func TestSnapshotNeedsNoShutOutForOneBrokenLink(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(2)
		s.put(2, g.Key, 1)
		s.Network.Sever(0, 1)
		s.sleep(time.Second)
		s.expect(0, s.beginReadOnly(0, nil).reading(), 1, g.Key)
		if absences := s.Catalog().Absences; len(absences) > 0 {
			s.failf("the snapshot shut out %v", absences)
		}
	})
}

// Its heartbeats go on, so it is never found down.
func TestSnapshotsGoOnWithoutANodeWhoseDiskIsStuck(t *testing.T) {
	for stuck := range 3 {
		play(t, three, func(s *script) {
			via := (stuck + 1) % 3
			g := s.groupAt(via)
			s.must(s.commit(via, s.begin(via), set(g.Key, 1)))
			s.Machines[stuck].Disk.SyncTime = 10 * time.Minute
			s.sleep(time.Second)
			s.expect(via, s.beginReadOnly(via, nil).reading(), 1, g.Key)
			for range 10 {
				s.sleep(time.Second)
				s.must(s.commit(via, s.within(500*time.Millisecond).lock(via, g.Key), increment(g.Key)))
			}
			s.Machines[stuck].Disk.SyncTime = time.Millisecond
			s.CutPower(stuck)
		})
	}
}

// Neither takes a cut of its own, and a disk that hangs stops no heartbeat.
func TestQueriesOfThePastAndFeedsGoOnWithoutANodeWhoseDiskIsStuck(t *testing.T) {
	for _, asFeed := range []bool{false, true} {
		play(t, locking, func(s *script) {
			g, c := s.groupAt(0), s.consumerAt(0)
			written := s.put(0, g.Key, 1)
			s.Machines[1].Disk.SyncTime = 10 * time.Minute
			s.sleep(2 * time.Second)
			if asFeed {
				c.expectLines(0, "0>1")
			} else {
				s.expectSum(0, asOf(written), nil, 1)
			}
			s.Machines[1].Disk.SyncTime = time.Millisecond
			s.CutPower(1)
		})
	}
}
