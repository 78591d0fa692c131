package scenario

import (
	"maps"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

var capped = trial.Shape{Nodes: 3, Settings: placement.DefaultSettings()}

const (
	burst = 10
	// promptly is longer than any commit that does not wait for a turn.
	promptly = 300 * time.Millisecond
)

// allowance commits until one has to wait, and returns how many did not.
func (s *script) allowance(via int, g group) (n int) {
	for s.timed(func() { s.must(s.write(via, increment(g.Key))) }) < promptly {
		n++
		if n > 2*burst {
			s.failf("the group has no ceiling")
		}
	}
	return n
}

func (s *script) expectAllowance(via int, g group, least, most int) {
	if got := s.allowance(via, g); got < least || got > most {
		s.failf("the group took %d commits at once, want %d to %d", got, least, most)
	}
}

func TestEightWritersMeetTheCeiling(t *testing.T) {
	play(t, capped, func(s *script) {
		hot, end := s.newGroup(), s.World.Now()+10*time.Second
		detail := map[string]string{"group": entity.Key(hot.id).String(), "commits_per_second": "1", "burst": "10", "hint": placement.ClassicHint}
		var inTime, committed, refused int64
		s.together(9, func(writer int) {
			for s.World.Now() < end {
				if writer == 8 {
					if took := s.timed(func() { s.put(0, s.newGroup().Key, 1) }); took > promptly {
						s.failf("a write to another group took %v", took)
					}
					s.sleep(100 * time.Millisecond)
				} else if err := s.write(writer%3, increment(hot.Key)); err != nil {
					s.refused(err, dberr.Aborted, "too much contention on these datastore entities")
					if e := dberr.From(err); e.Reason != "GROUP_COMMIT_RATE" || !maps.Equal(e.Details, detail) {
						s.failf("the error is %#v", e)
					}
					refused++
				} else {
					committed++
					if s.World.Now() <= end {
						inTime++
					}
				}
			}
		})
		if inTime < 19 || inTime > 21 || refused == 0 {
			s.failf("%d commits in 10 s and %d refused, want about 20 and some", inTime, refused)
		}
		s.settle()
		s.expect(0, strong, committed, hot.Key)
	})
}

func TestAllowanceOutlivesSleepAndLeader(t *testing.T) {
	play(t, capped, func(s *script) {
		g := s.groupAt(0)
		s.expectAllowance(1, g, burst, burst)
		s.untilAsleep(0, 1, 2)
		s.expectAllowance(1, g, 0, 0)
		s.sleep(10 * time.Second)
		s.expectAllowance(1, g, burst, burst)

		s.CutPower(0)
		s.must(s.write(1, increment(g.Key)))
		s.expectAllowance(1, g, 0, 1)
		s.sleep(10 * time.Second)
		s.expectAllowance(1, g, burst, burst)
	})
}

func TestCeilingCountsOnlyGroupsWritten(t *testing.T) {
	play(t, capped, func(s *script) {
		a, b, read, failed := s.groupAt(0), s.groupAt(1), s.groupAt(2), s.groupAt(0)
		s.put(0, failed.Key, 1)
		for range 4 {
			h := s.begin(2)
			s.read(2, h.reading(), read.Key)
			s.must(s.commit(2, h, set(a.child(1), 1), set(a.child(2), 1), set(b.child(1), 1)))
			s.refused(s.write(1, insert(failed.Key, 1)), dberr.Exists, "")
			s.refused(s.commit(2, s.begin(2), set(read.Key, 1), insert(failed.Key, 1)), dberr.Exists, "")
		}
		s.sleep(50 * time.Millisecond)
		// One more may have come due by now.
		s.together(4, func(i int) {
			left := []int{burst - 4, burst - 4, burst, burst - 1}[i]
			s.expectAllowance(0, []group{a, b, read, failed}[i], left, left+1)
		})
	})
}

func TestCommitWaitsItsTurnHoldingNoLock(t *testing.T) {
	play(t, capped, func(s *script) {
		drained, other := s.groupAt(0), s.groupAt(1)
		h := s.begin(2)
		s.allowance(0, drained)
		wait := s.meanwhile(func() { s.must(s.commit(2, h, set(drained.child(1), 1), set(other.child(1), 1))) })
		s.sleep(200 * time.Millisecond)
		if took := s.timed(func() { s.put(1, other.Key, 1) }); took > promptly {
			s.failf("a write waited %v behind a commit that had no turn yet", took)
		}
		s.expect(1, strong, 0, other.child(1))
		wait()
	})
}

func TestCommitThatHasWrittenOneGroupWaitsForTheOther(t *testing.T) {
	slow := capped
	slow.Settings = placement.Settings{CommitRate: 0.125, CommitBurst: 1}
	play(t, slow, func(s *script) {
		drained, other := s.newGroup(), s.newGroup()
		s.put(0, drained.Key, 1)
		s.refused(s.commit(0, s.begin(0), set(other.Key, 5), set(drained.Key, 5)), dberr.Aborted, "contention")
		s.must(s.write(0, increment(other.child(1)), increment(drained.child(1))))
		s.expect(1, strong, 1, drained.Key, drained.child(1), other.child(1))
		s.expect(1, strong, 0, other.Key)
	})
}

func TestCommitWaitsForItsTurnAsLongAsItsClientAllows(t *testing.T) {
	playOnce(t, 1, trial.Shape{Nodes: 3, Settings: placement.Settings{CommitRate: 1.0 / 150, CommitBurst: 1}}, func(s *script) {
		free, spent := s.newGroup(), s.newGroup()
		s.put(0, spent.Key, 0)
		s.must(s.within(5*time.Minute).write(0, set(free.Key, 1), set(spent.Key, 1)))
		s.expect(0, strong, 1, free.Key, spent.Key)
	})
}
