package scenario

import (
	"errors"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

var (
	lockingRules = placement.Settings{Mode: placement.Firestore, Concurrency: placement.Pessimistic}
	locking      = trial.Shape{Nodes: 3, Settings: lockingRules}
)

// playSteadily is play with no slow sync, which these stories could not tell from a wait for a lock.
func playSteadily(t *testing.T, shape trial.Shape, story func(*script)) {
	t.Helper()
	play(t, shape, func(s *script) {
		for _, m := range s.Machines {
			m.Disk.Steady = true
		}
		s.sleep(100 * time.Millisecond) // One may be under way.
		story(s)
	})
}

// lock begins a transaction that has read some keys.
func (s *script) lock(via int, keys ...*pb.Key) handle {
	h := s.begin(via)
	s.read(via, h.reading(), keys...)
	return h
}

// promptly requires work to take no more than a few round trips.
func (s *script) promptly(work func()) {
	if took := s.timed(work); took > 50*time.Millisecond {
		s.failf("it took %v", took)
	}
}

func (s *script) lockedOut(err error) {
	s.refused(err, dberr.Aborted, "too much contention")
	if e, _ := errors.AsType[*dberr.Error](err); e.Reason != "LOCK_WAIT" {
		s.failf("the reason is %q", e.Reason)
	}
}

// waiting starts work, and returns once it has joined those who wait in a group.
func (s *script) waiting(g group, work func()) (wait func()) {
	count := &s.node(g.seats[0]).Host.Counters.Claims.Waiting
	before := count.Load()
	wait = s.meanwhile(work)
	s.until(time.Second, "it waits", func() bool { return count.Load() > before })
	return wait
}

func TestPlainWriteGivesUpAndLeavesTheTransactionUnharmed(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		g := s.groupAt(0)
		s.put(0, g.Key, 1)
		h := s.lock(1, g.Key)
		if took := s.timed(func() { s.lockedOut(s.write(2, set(g.Key, 2))) }); took < 5*time.Second || took > 5200*time.Millisecond {
			s.failf("the write waited for %v", took)
		}
		s.lockedOut(s.within(time.Second).write(2, remove(g.Key)))
		s.must(s.commit(1, h, increment(g.Key)))
		s.expect(2, strong, 2, g.Key)
		s.promptly(func() { s.put(2, g.Key, 3) })
		if term := s.record(0, g).Term; term != 1 {
			s.failf("the wait led to an election: the term is %d", term)
		}
	})
}

func TestLockAndItsWaitersHoldUpNothingElse(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		g, other := s.groupAt(0), s.groupAt(1)
		h := s.lock(1, g.Key)
		wait := s.waiting(g, func() { s.put(2, g.Key, 1) })
		s.promptly(func() {
			s.expect(2, strong, 0, g.Key, other.Key)
			s.expect(2, s.beginReadOnly(2, nil).reading(), 0, g.Key)
			s.put(2, g.child(1), 10)
			s.must(s.commit(2, s.lock(2, g.child(2), other.Key), set(g.child(2), 100), set(other.Key, 1000)))
			s.expectSum(1, strong, nil, 1110)
		})
		s.must(s.rollback(1, h))
		s.promptly(wait)
	})
}

func TestLocksGoWithTheirTransaction(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*script, handle)
		within time.Duration
	}{
		"an empty commit":    {func(s *script, h handle) { s.must(s.commit(1, h)) }, 50 * time.Millisecond},
		"a commit elsewhere": {func(s *script, h handle) { s.must(s.commit(1, h, set(s.newGroup().Key, 1))) }, 50 * time.Millisecond},
		"a rollback":         {func(s *script, h handle) { s.must(s.rollback(2, h)) }, 50 * time.Millisecond},
		"a retry":            {func(s *script, h handle) { s.retry(1, h) }, 50 * time.Millisecond},
		"its node's death":   {func(s *script, _ handle) { s.CutPower(1) }, time.Second},
		"its node's restart": {func(s *script, _ handle) { s.CutPower(1); s.restart(1) }, time.Second},
		"its expiry":         {func(s *script, _ handle) { s.sleep(3 * time.Second) }, 1500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			playSteadily(t, locking, func(s *script) {
				g := s.groupAt(0)
				h := s.lock(1, g.Key)
				s.sleep(57 * time.Second)
				wait := s.waiting(g, func() { s.put(2, g.Key, 1) })
				c.end(s, h)
				if took := s.timed(wait); took > c.within {
					s.failf("the write waited %v longer", took)
				}
			})
		})
	}
}

func TestWaitersGoInOrderAndARetryKeepsItsPlace(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		g := s.groupAt(0)
		holder, failed := s.lock(0, g.Key), s.begin(2)
		s.sleep(time.Millisecond)
		saw := make([]int64, 3)
		var waits []func()
		for i, h := range []handle{s.begin(1), s.begin(1), s.retry(2, failed)} {
			waits = append(waits, s.waiting(g, func() {
				saw[i] = s.read(1, h.reading(), g.Key)[0]
				s.must(s.commit(1, h, increment(g.Key)))
			}))
		}
		s.must(s.commit(0, holder, increment(g.Key)))
		for _, wait := range waits {
			wait()
		}
		if !slices.Equal(saw, []int64{2, 3, 1}) {
			s.failf("two transactions and then the retry of an older one read %v", saw)
		}
	})
}

func TestNoRivalOnAHotCounterAborts(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		const workers, rounds = 30, 4
		g := s.newGroup()
		s.together(workers, func(i int) {
			for range rounds {
				h := s.begin(i % 3)
				s.must(s.commit(i%3, h, set(g.Key, s.read(i%3, h.reading(), g.Key)[0]+1)))
			}
		})
		s.expect(0, strong, workers*rounds, g.Key)
	})
}

func TestNoTransferAmongHotAccountsAborts(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		accounts := []*pb.Key{s.newGroup().Key, s.newGroup().Key, s.newGroup().Key, s.newGroup().Key}
		s.together(12, func(i int) {
			for range 4 {
				order, h := s.World.Rand.Perm(len(accounts)), s.begin(i%3)
				from, to := accounts[order[0]], accounts[order[1]]
				had := s.read(i%3, h.reading(), from, to)
				s.must(s.commit(i%3, h, set(from, had[0]-1), set(to, had[1]+1)))
			}
		})
		s.expectSum(0, strong, nil, 0)
	})
}

func TestLocksTakenInOppositeOrdersAbortOnlyTheYounger(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		keys := []*pb.Key{s.groupAt(0).Key, s.groupAt(1).Key}
		rivals, results := []handle{s.lock(0, keys[0]), s.lock(1, keys[1])}, make([]error, 2)
		s.promptly(func() {
			s.together(2, func(i int) {
				if _, results[i] = s.tryRead(i, rivals[i].reading(), keys[1-i]); results[i] == nil {
					results[i] = s.commit(i, rivals[i], increment(keys[0]), increment(keys[1]))
				}
			})
		})
		s.must(results[0])
		s.refused(results[1], dberr.Aborted, "contention")
		s.expect(2, strong, 1, keys...)
	})
}

// One thread may have two transactions open.
func TestReadersShareAKeyThatNoneOfThemWrites(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		setting := s.newGroup().Key
		for _, h := range []handle{s.lock(0, setting), s.lock(1, setting)} {
			s.must(s.commit(2, h, set(s.newGroup().Key, 1)))
		}
		s.promptly(func() {
			s.lock(0, setting)
			s.lock(1, setting)
		})
		s.lockedOut(s.within(time.Second).write(2, set(setting, 1)))
	})
}

// A prepared transaction would hold up strong reads of the free group.
func TestCommitPreparesNothingWhileItWaits(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		free, taken := s.groupAt(0), s.groupAt(1)
		holder := s.lock(0, taken.Key)
		wait := s.waiting(taken, func() { s.must(s.commit(2, s.begin(2), set(free.Key, 1), set(taken.Key, 1))) })
		s.promptly(func() { s.expect(1, strong, 0, free.Key) })
		s.must(s.commit(0, holder))
		wait()
		s.expect(1, strong, 1, free.Key, taken.Key)
	})
}

func TestPlainCommitThatHasWrittenOneGroupWaitsOn(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		free, taken := s.groupAt(0), s.groupAt(1)
		holder := s.lock(0, taken.Key)
		wait := s.meanwhile(func() { s.must(s.within(time.Minute).write(2, set(free.Key, 1), set(taken.Key, 1))) })
		s.sleep(12 * time.Second)
		s.must(s.commit(0, holder, set(taken.Key, 2)))
		wait()
		s.expect(1, strong, 1, free.Key, taken.Key)
	})
}

func TestOnlySoManyCallsWait(t *testing.T) {
	const most, excess = 1536, 10
	playOnce(t, 1, trial.Shape{Nodes: 1, Settings: lockingRules}, func(s *script) {
		g, refused := s.newGroup(), 0
		holder := s.lock(0, g.Key)
		wait := s.meanwhile(func() {
			s.together(most+excess, func(int) {
				if err := s.write(0, increment(g.Key)); err != nil {
					s.lockedOut(err)
					refused++
				}
			})
		})
		s.until(time.Second, "the excess is refused", func() bool { return refused == excess })
		s.must(s.commit(0, holder, increment(g.Key)))
		wait()
		s.expect(0, strong, 1+most, g.Key)
	})
}

func TestLockedGroupSleepsAndWritesNothing(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		g := s.groupAt(0)
		s.put(0, g.Key, 1)
		s.settle()
		before := s.record(0, g).Applied
		s.lock(1, g.Key)
		s.until(10*time.Second, "no group is awake", func() bool { return s.node(0).Host.Counters.Awake.Load() == 0 })
		if after := s.record(0, g).Applied; after != before {
			s.failf("the read moved the log from %v to %v", before, after)
		}
		s.lockedOut(s.within(time.Second).write(2, set(g.Key, 2)))
	})
}

func TestLockThatANewLeaderForgetsTurnsAWaitIntoAnAbort(t *testing.T) {
	playSteadily(t, locking, func(s *script) {
		g, other := s.groupAt(0), s.groupAt(1)
		writer, reader := s.lock(1, g.child(1)), s.lock(1, g.child(2))
		s.CutPower(0)
		s.must(s.write(2, set(g.child(1), 1), set(g.child(2), 1)))
		s.refused(s.commit(1, writer, set(g.child(1), 2)), dberr.Aborted, "contention")
		_, err := s.tryRead(1, reader.reading(), other.Key)
		s.refused(err, dberr.Aborted, "contention")
	})
}

func TestQueryLocksWhatItReturnsAndAPhantomAborts(t *testing.T) {
	for _, global := range []bool{false, true} {
		playSteadily(t, locking, func(s *script) {
			g, ancestor := s.newGroup(), (*pb.Key)(nil)
			if !global {
				ancestor = g.Key
			}
			s.put(0, g.child(1), 1)
			h := s.begin(1)
			s.expectSum(1, h.reading(), ancestor, 1)
			s.lockedOut(s.within(time.Second).write(2, set(g.child(1), 2)))
			s.promptly(func() { s.put(2, g.child(2), 1) })
			s.refused(s.commit(1, h, set(g.child(1), 3)), dberr.Aborted, "contention")
		})
	}
}

func TestLockingTransactionSeesCommitsMadeSinceItsFirstRead(t *testing.T) {
	for _, width := range []int{1, 40} {
		playSteadily(t, locking, func(s *script) {
			var first []*pb.Key
			for range width {
				first = append(first, s.newGroup().Key)
			}
			h := s.lock(1, first...)
			for n := range int64(3) {
				later := s.newGroup().Key
				s.put(2, later, n+1)
				s.expect(1, h.reading(), n+1, later)
				s.lockedOut(s.within(100*time.Millisecond).write(2, remove(later)))
			}
			s.must(s.commit(1, h, set(first[0], 1)))
		})
	}
}

func TestLockingTransactionDoesNotPauseForAnUnrelatedNode(t *testing.T) {
	playSteadily(t, trial.Shape{Nodes: 5, Slots: 20, Settings: lockingRules}, func(s *script) {
		const unrelated = 4
		var keys []*pb.Key
		for len(keys) < 2 {
			if g := s.newGroup(); !slices.Contains(g.seats, unrelated) {
				keys = append(keys, g.Key)
			}
		}
		s.settle() // A node that has just started has yet to lease its IDs.
		s.CutPower(unrelated)
		for range 10 {
			s.promptly(func() {
				h := s.lock(0, keys[0])
				s.read(0, h.reading(), keys[1])
				s.sum(0, h.reading(), keys[1])
				s.must(s.commit(0, h, increment(keys[0]), increment(keys[1])))
			})
			s.sleep(100 * time.Millisecond)
		}
		if absences := s.Catalog().Absences; len(absences) > 0 {
			s.failf("the transactions shut out %v", absences)
		}
	})
}
