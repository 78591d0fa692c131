package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// In these stories node 2 coordinates, and nodes 0 and 1 lead the groups.
const coordinator = 2

func (s *script) twoGroups() (a, b group, h handle) {
	a, b, h = s.groupAt(0), s.groupAt(1), s.begin(coordinator)
	s.settle()
	return a, b, h
}

// A step is a sync begun or a frame sent, by any node, from the commit to its last resolve.
func TestCrashAtEachStepOfCommit(t *testing.T) {
	for name, victims := range map[string][]int{"coordinator": {coordinator}, "anchor's leader": {0}, "other leader": {1}, "all": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			seen := map[string]int{}
			for step, ending := 1, ""; ending != unharmed; step++ {
				playOnce(t, 1, three, func(s *script) { ending = s.crashInCommit(step, victims) })
				seen[ending]++
			}
			t.Log(seen)
			if len(seen) < 2 || (slices.Contains(victims, coordinator) && len(seen) < 4) {
				t.Errorf("the crashes missed some stage of the commit: %v", seen)
			}
		})
	}
}

const unharmed = "no crash"

func (s *script) crashInCommit(step int, victims []int) (ending string) {
	a, b, h := s.twoGroups()
	onlyRead := s.groupAt(1)
	s.read(coordinator, h.reading(), a.Key, onlyRead.Key)
	left := step
	count := func() {
		left--
		if left == 0 {
			s.World.After(0, func() {
				for _, i := range victims {
					s.Crash(i)
				}
			})
		}
	}
	s.drop(func(f sim.Frame) bool {
		if f.Lane == peer.Calls || a.in(f) || b.in(f) || onlyRead.in(f) {
			count()
		}
		return left <= 0 && slices.Contains(victims, f.From)
	})
	for _, m := range s.Machines {
		m.Disk.OnSync = count
	}
	req := h.commit(increment(a.Key), increment(b.Key))
	_, told := s.send(coordinator, req)
	s.sleep(15 * time.Millisecond)
	s.Network.Filter = nil
	if left > 0 {
		left = 0
		s.must(told)
		return unharmed
	}

	if len(victims) == len(s.Machines) {
		s.heal()
	}
	// Nobody asks, and a single victim stays down.
	s.sleep(3 * time.Second)
	survivor := (victims[0] + 1) % 3
	if locks, _ := s.stored(survivor, kv.Locks); locks > 0 {
		s.failf("step %d: %d locks are left", step, locks)
	}
	applied := s.read(survivor, strong, a.Key)[0]
	_, resent := s.send(survivor, req)
	for _, answer := range []error{told, resent} {
		if answer == nil && applied != 1 || dberr.Is(answer, dberr.Aborted) && applied != 0 {
			s.failf("step %d: applied %d times, but the client was told %v", step, applied, answer)
		}
	}
	if resent != nil && !dberr.Is(resent, dberr.Aborted) {
		s.failf("step %d: a resend got %v", step, resent)
	}
	if err := s.rollback(survivor, h); (err == nil) != (applied == 0) {
		s.failf("step %d: applied %d times, and Rollback gave %v", step, applied, err)
	}
	s.heal()
	s.expect(victims[0], strong, applied, a.Key, b.Key)
	return fmt.Sprintf("applied %d, acknowledged %t", applied, told == nil)
}

// deafen lets the coordinator's prepares out and no answer back, and then cuts it off.
func (s *script) deafen() {
	s.drop(func(f sim.Frame) bool { return f.To == coordinator && f.Lane == peer.Calls })
	s.World.After(100*time.Millisecond, func() { s.Isolate(coordinator) })
}

// loseResolves silences the coordinator once both groups are prepared.
func (s *script) loseResolves(a, b group) {
	s.drop(func(f sim.Frame) bool {
		return f.From == coordinator && f.Lane == peer.Calls && s.locked(0, a) && s.locked(1, b)
	})
}

func (s *script) expectDoubt(err error, h handle) {
	if err == nil || !slices.Contains([]dberr.Kind{dberr.Unavailable, dberr.Deadline, dberr.Unknown}, dberr.From(err).Kind) {
		s.failf("a commit in doubt was answered with %#v", err)
	}
	if s.rollback(coordinator, h) == nil {
		s.failf("Rollback succeeded for a transaction that committed")
	}
}

func TestUnansweredPreparesAreNoAbort(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.deafen()
		s.expectDoubt(s.commit(coordinator, h, increment(a.Key), increment(b.Key)), h)
		s.expect(0, strong, 1, a.Key, b.Key)
	})
}

// Recovery commits behind the coordinator's back. It then hears so from one group, and nothing from the other.
func TestCommitKnownFromOneGroupIsNoFailure(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.deafen()
		req := h.commit(increment(a.Key), increment(b.Key))
		wait := s.meanwhile(func() {
			// Asked directly, the node's own answer is not overtaken by the caller's deadline.
			_, err := call(s.within(2*time.Second), s.node(coordinator).Service.Commit, req)
			s.expectDoubt(err, h)
		})
		s.converge(0, b.Key, 1)
		s.Network.Heal()
		s.drop(func(f sim.Frame) bool { return f.From == 1 && f.To == coordinator && f.Lane == peer.Calls })
		wait()
		s.heal()
		s.must(s.commit(coordinator, h, req.GetMutations()...))
		s.expect(0, strong, 1, a.Key, b.Key)
	})
}

func TestCommitWithNoHandleIsNeverUnavailableOnceSent(t *testing.T) {
	singleUse := &pb.CommitRequest_SingleUseTransaction{SingleUseTransaction: &pb.TransactionOptions{}}
	for _, req := range []*pb.CommitRequest{{Mode: pb.CommitRequest_NON_TRANSACTIONAL}, {TransactionSelector: singleUse}} {
		for groups := 1; groups <= 2; groups++ {
			play(t, three, func(s *script) {
				a, b, _ := s.twoGroups()
				req.ProjectId, req.Mutations = project, []*pb.Mutation{increment(a.Key), increment(b.Key)}[:groups]
				s.deafen()
				_, err := s.send(coordinator, req)
				s.refused(err, dberr.Unknown, "may or may not")
				s.expectSum(0, nil, nil, int64(groups))
			})
		}
	}
}

func TestOwnRetriesApplyOnce(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.drop(func(f sim.Frame) bool { return f.To == coordinator && f.Lane == peer.Calls })
		s.World.After(time.Second, func() { s.Network.Filter = nil })
		s.must(s.write(coordinator, increment(g.Key)))
		if entries := s.record(0, g).Applied.Index; entries < 3 {
			s.failf("the log has %d entries, so the commit was not repeated", entries)
		}
		s.expect(1, strong, 1, g.Key)
	})
}

func TestResentCommitGetsTheFirstOutcome(t *testing.T) {
	for name, mutations := range map[string]func(a, b group) []*pb.Mutation{
		"one group":      func(a, _ group) []*pb.Mutation { return []*pb.Mutation{increment(a.Key)} },
		"two groups":     func(a, b group) []*pb.Mutation { return []*pb.Mutation{increment(a.Key), increment(b.Key)} },
		"only new roots": func(_, _ group) []*pb.Mutation { return []*pb.Mutation{insert(newRoot(), 1), insert(newRoot(), 1)} },
		"a mixture": func(a, b group) []*pb.Mutation {
			return []*pb.Mutation{insert(keyOf(a.Path[0], newRoot().Path[0]), 1), insert(newRoot(), 1), increment(b.Key)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, three, func(s *script) {
				a, b, h := s.twoGroups()
				req := h.commit(mutations(a, b)...)
				first, err := s.send(coordinator, req)
				s.must(err)
				resend := func(via int) {
					again, err := s.send(via, req)
					s.must(err)
					again.IndexUpdates = first.GetIndexUpdates()
					if !proto.Equal(again, first) {
						s.failf("node %d answered %v, and the first answer was %v", via, again, first)
					}
					if s.rollback(via, h) == nil {
						s.failf("Rollback succeeded after the commit")
					}
				}
				resend(0)
				s.CutPower(coordinator)
				resend(1)
				s.settle()
				resend(coordinator)
				s.expectSum(0, nil, nil, int64(len(req.GetMutations())))
			})
		})
	}
}

// A client that adds to a transaction and commits it again must not undo part of what was acknowledged.
func TestResendWithOtherMutationsTearsNothing(t *testing.T) {
	for name, mutations := range map[string]func(a, b, other *pb.Mutation) []*pb.Mutation{
		"one more":      func(a, b, other *pb.Mutation) []*pb.Mutation { return []*pb.Mutation{a, b, other} },
		"another first": func(a, _, other *pb.Mutation) []*pb.Mutation { return []*pb.Mutation{other, a} },
		"the last only": func(_, b, _ *pb.Mutation) []*pb.Mutation { return []*pb.Mutation{b} },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, three, func(s *script) {
				a, b, h := s.twoGroups()
				other := s.newGroup()
				s.loseResolves(a, b)
				s.must(s.commit(coordinator, h, increment(a.Key), increment(b.Key)))
				s.CutPower(coordinator)
				s.heal()
				err := s.commit(coordinator, h, mutations(increment(a.Key), increment(b.Key), increment(other.Key))...)
				s.expect(0, strong, 1, a.Key, b.Key)
				s.expect(0, strong, 0, other.Key)
				s.refused(err, dberr.Invalid, "no longer valid")
			})
		})
	}
}

func TestTransactionWhoseNodeIsGone(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.expect(0, h.reading(), 0, a.Key)
		s.Isolate(coordinator)
		_, err := s.tryRead(0, h.reading(), b.Key)
		s.refused(err, dberr.Aborted, "out of reach")
		s.refused(s.rollback(0, h), dberr.Unknown, mayHaveCommitted)
		s.refused(s.commit(0, h, set(a.Key, 1), set(b.Key, 1)), dberr.Aborted, "Nothing was written")
		s.must(s.rollback(1, h))
		// The node was only cut off, and a copy of the Commit reaches it late.
		s.heal()
		s.refused(s.commit(coordinator, h, set(a.Key, 1), set(b.Key, 1)), dberr.Aborted, "")
		s.expect(0, strong, 0, a.Key, b.Key)
	})
}

func TestFailedCommitIsRepeatedAndRolledBack(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.put(0, b.Key, 1)
		for via := range s.Machines {
			s.refused(s.commit(via, h, set(a.Key, 1), insert(b.Key, 2)), dberr.Exists, "")
			s.must(s.rollback(via, h))
		}
		s.must(s.write(0, remove(b.Key)))
		s.CutPower(coordinator)
		s.refused(s.commit(0, h, set(a.Key, 1), insert(b.Key, 2)), dberr.Exists, "")
		s.must(s.rollback(1, h))
		s.expect(0, strong, 0, a.Key, b.Key)
	})
}

func TestOnlyStrongReadsWaitForLock(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.loseResolves(a, b)
		s.must(s.commit(coordinator, h, set(a.Key, 1), set(b.Key, 1)))
		s.CutPower(coordinator)
		s.within(time.Millisecond).expect(0, eventual, 0, a.Key, b.Key)
		s.together(3, func(i int) {
			s.expect(0, []*pb.ReadOptions{strong, s.beginReadOnly(1, nil).reading(), asOf(s.process.Wall().Add(time.Millisecond))}[i], 1, a.Key, b.Key)
		})
	})
}

// Data from Google has the very IDs that a new cluster hands out first.
func TestAllocatedIDsAvoidKeysOfTheSameCommit(t *testing.T) {
	numbered := func(counter uint64) *pb.Key_PathElement {
		return &pb.Key_PathElement{Kind: kind, IdType: &pb.Key_PathElement_Id{Id: entity.ScatteredID(counter)}}
	}
	for _, mutations := range [][]*pb.Mutation{
		{set(keyOf(numbered(1)), 1), insert(newRoot(), 1)},
		{insert(newRoot(), 1), set(keyOf(numbered(1)), 1)},
		{insert(keyOf(named("a"), newRoot().Path[0]), 1), set(keyOf(named("a"), numbered(1)), 1)},
	} {
		playOnce(t, 1, trial.Shape{Nodes: 1}, func(s *script) {
			resp, err := s.apply(0, mutations...)
			s.must(err)
			s.expectSum(0, nil, nil, 2)
			for _, result := range resp.GetMutationResults() {
				if key := result.GetKey(); key != nil {
					s.refused(s.write(0, insert(key, 1)), dberr.Exists, "")
				}
			}
		})
	}
}
