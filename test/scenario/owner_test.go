package scenario

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

// A read goes to its transaction's node, and from there to the group's only holder, which dies.
func TestThirdNodesFailureIsNotBlamedOnTheOwner(t *testing.T) {
	play(t, trial.Shape{Nodes: 3, Factor: 1}, func(s *script) {
		const via, owner, holder = 0, 1, 2
		near, far, h := s.groupAt(owner), s.groupAt(holder), s.begin(owner)
		s.expect(via, h.reading(), 0, near.Key)
		s.Isolate(holder)
		_, err := s.tryRead(via, h.reading(), far.Key)
		s.refused(err, dberr.Unavailable, "out of reach")
		s.heal()
		s.expect(via, h.reading(), 0, far.Key)
		s.must(s.commit(via, h, set(far.Key, 1)))
	})
}

const mayHaveCommitted = "has committed, or may have"

func TestRollbackOfACommittedTransactionSaysSo(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		s.must(s.commit(coordinator, h, set(a.Key, 1), set(b.Key, 1)))
		for via := range s.Machines {
			s.refused(s.rollback(via, h), dberr.Unknown, mayHaveCommitted)
		}
		s.CutPower(coordinator)
		s.heal()
		s.refused(s.rollback(coordinator, h), dberr.Unknown, mayHaveCommitted)
	})
}

// stop ends a node in good order, and then its machine.
func (s *script) stop(i int) {
	stopped := false
	s.Machines[i].Process.Go(func() {
		s.must(s.node(i).Stop())
		stopped = true
	})
	s.until(10*time.Second, "the node has stopped", func() bool { return stopped })
	s.CutPower(i)
}

func TestStoppingNodeLeavesItsTransactionsFitToRollBack(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, open := s.twoGroups()
		committed, failed, onlyRead := s.begin(coordinator), s.begin(coordinator), s.begin(coordinator)
		s.must(s.commit(0, committed, set(a.Key, 1)))
		s.refused(s.commit(0, failed, insert(a.Key, 2)), dberr.Exists, "")
		s.expect(0, onlyRead.reading(), 1, a.Key)
		s.stop(coordinator)
		check := func(via int) {
			_, err := s.tryRead(via, open.reading(), b.Key)
			s.refused(err, dberr.Aborted, "out of reach")
			s.must(s.rollback(via, open))
			s.must(s.rollback(via, failed))
			s.refused(s.rollback(via, committed), dberr.Unknown, mayHaveCommitted)
		}
		check(0)
		s.refused(s.commit(0, failed, insert(a.Key, 2)), dberr.Exists, "")
		s.must(s.commit(0, onlyRead))

		// What a node was told outlives a restart of every node in turn.
		s.heal()
		for i := range s.Machines {
			s.stop(i)
			s.heal()
		}
		check(coordinator)
		s.refused(s.commit(1, open, set(b.Key, 1)), dberr.Aborted, "")
		s.expect(0, strong, 0, b.Key)
	})
}

// The proxy that began a transaction attests that it sent no Commit. Another proxy may have, or may yet.
func TestAttestedRollbackAndAnotherProxysCommitExcludeEachOther(t *testing.T) {
	for name, shape := range map[string]trial.Shape{"classic": three, "firestore": firestore} {
		t.Run(name, func(t *testing.T) {
			play(t, shape, func(s *script) {
				a, b, committed := s.twoGroups()
				rolledBack := s.begin(coordinator)
				s.expectSum(0, committed.reading(), a.Key, 0)
				s.must(s.commit(0, escort.Escorted.On(committed), set(a.Key, 1)))
				s.Isolate(coordinator)
				s.refused(s.rollback(0, escort.Attested.On(committed)), dberr.Unknown, mayHaveCommitted)
				s.must(s.commit(0, escort.Escorted.On(committed), set(a.Key, 1)))

				s.refused(s.rollback(0, escort.Escorted.On(rolledBack)), dberr.Unknown, mayHaveCommitted)
				s.must(s.rollback(0, escort.Attested.On(rolledBack)))
				s.heal() // Its node was only cut off, and still has it open.
				s.refused(s.commit(1, escort.Escorted.On(rolledBack), set(b.Key, 1)), dberr.Aborted, "")
				s.expect(0, strong, 0, b.Key)
			})
		})
	}
}

// INVALID_ARGUMENT would tell the client that nothing was written.
func TestResentCommitGetsItsOutcomeThoughANewIndexWouldRefuseIt(t *testing.T) {
	playOnce(t, 1, firestore, func(s *script) {
		values := &pb.ArrayValue{}
		for n := range int64(130) {
			values.Values = append(values.Values, integer(n))
		}
		array := &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: values}}
		var writes, deletes []*pb.Mutation
		for i := range 2 {
			key := keyOf(named(fmt.Sprint(i, strings.Repeat("x", 200))))
			m := set(key, 1)
			m.GetUpsert().Properties["a"], m.GetUpsert().Properties["b"] = array, array
			writes, deletes = append(writes, m), append(deletes, remove(key))
		}
		h := s.begin(0)
		s.must(s.commit(0, h, writes...))
		s.must(s.write(0, deletes...)) // Or the index would fail on them.
		s.settle()
		_, err := s.node(0).Cluster.Update(context.Background(), func(c *placement.Catalog) error {
			return c.Indexes.Declare(index.Definition{Kind: kind, Properties: []index.Property{{Name: "a"}, {Name: "b"}}})
		})
		s.must(err)
		s.heal()

		s.must(s.commit(1, h, writes...))
		late := s.begin(0)
		s.refused(s.commit(1, late, writes...), dberr.Invalid, "Index entries are too large")
		s.must(s.rollback(1, late))
		s.Crash(0)
		s.must(s.commit(1, h, writes...))
	})
}
