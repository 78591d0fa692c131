package scenario

import (
	"flag"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
)

// leap moves every wall clock on. What is collected goes by them, and a leap costs no heartbeats.
func (s *script) leap(d time.Duration) {
	s.process.Skew += d
	for _, m := range s.Machines {
		m.Skew += d
		if m.Running() {
			m.Process.Skew = m.Skew
		}
	}
	s.sleep(200 * time.Millisecond)
}

var hours = flag.Int("hours", 3, "how many simulated hours of rewrites must leave disk and memory level; at least 3")

func TestDiskAndMemoryLevelOff(t *testing.T) {
	const beat, beatsPerHour = 10 * time.Minute, 6
	playOnce(t, 1, three, func(s *script) {
		a, b := s.groupAt(0), s.groupAt(1)
		var level, open int
		var written []time.Time
		for round := 1; round <= *hours*beatsPerHour; round++ {
			for i := range 6 {
				s.transact(i%3, a.Key, b.Key)
				s.read(0, s.begin(0).reading(), a.Key)
			}
			written = append(written, s.put(0, a.child(1), int64(round)))
			s.sleep(20 * time.Second)
			s.leap(beat - 20*time.Second)
			if round > beatsPerHour {
				s.expect(1, asOf(written[round-beatsPerHour+1]), int64(round-beatsPerHour+2), a.child(1))
			}
			_, size := s.stored(0)
			switch transactions := s.node(0).Coordinator.Transactions.Count(); {
			case round <= 2*beatsPerHour:
				level, open = max(level, size), max(open, transactions)
			case size > level+level/20 || transactions > open:
				s.failf("round %d: %d bytes and %d transactions, after at most %d and %d in the first two hours", round, size, transactions, level, open)
			}
		}
		s.leap(2 * time.Hour)
		s.sleep(125 * time.Second)
		history, _ := s.stored(0, kv.History)
		outcomes, _ := s.stored(0, kv.Outcomes)
		if transactions := s.node(0).Coordinator.Transactions.Count(); history+outcomes+transactions > 0 {
			s.failf("an idle node keeps %d versions, %d outcomes and %d transactions", history, outcomes, transactions)
		}
	})
}

// Recovery takes a forgotten commit for an aborted one, so the anchor must remember while any lock stands.
func TestOutcomeOutlivesItsExpiryWhileLockStands(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.drop(func(f sim.Frame) bool { return f.Lane == peer.Calls && b.in(f) && s.locked(1, b) })
		s.must(s.commit(coordinator, h, set(a.Key, 1), set(b.Key, 1)))
		s.transact(0, a.child(1))
		s.leap(time.Hour)
		for range 7 {
			s.sleep(500 * time.Millisecond)
			s.transact(0, a.child(1))
		}
		if !s.locked(1, b) {
			s.failf("the lock did not stand")
		}
		s.CutPower(coordinator)
		s.heal()
		s.expect(0, strong, 1, a.Key, b.Key)
	})
}

func TestCommitResentTooLateIsUnknownAndNotRepeated(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.must(s.commit(coordinator, h, increment(a.Key), increment(b.Key)))
		s.sleep(3 * time.Second)
		s.leap(time.Hour)
		s.sleep(3 * time.Second)
		s.must(s.write(0, set(a.child(1), 1), set(b.child(1), 1)))
		s.refused(s.commit(0, h, increment(a.Key), increment(b.Key)), dberr.Unknown, "too old")
		s.expect(0, strong, 1, a.Key, b.Key)
	})
}
