package scenario

import (
	"context"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

// The rate is set to show that this mode has no ceiling.
var firestoreRules = placement.Settings{Mode: placement.Firestore, CommitRate: 1, CommitBurst: 1}

var (
	firestore     = trial.Shape{Nodes: 3, Settings: firestoreRules}
	firestoreFive = trial.Shape{Nodes: 5, Settings: firestoreRules}
)

func TestGlobalQuerySeesEachPutThroughAnotherNode(t *testing.T) {
	for nodes, puts := range map[int]int{3: 1000, 5: 100} {
		shape := trial.Shape{Nodes: nodes, Settings: firestoreRules}
		playOnce(t, 1, shape, func(s *script) {
			s.Network.Weather.Delay = 5 * time.Millisecond
			for i := range puts {
				s.put(i%shape.Nodes, newRoot(), int64(i))
				resp, err := call(s, s.Client((i+1)%shape.Nodes).RunQuery, &pb.RunQueryRequest{ProjectId: project, QueryType: &pb.RunQueryRequest_GqlQuery{
					GqlQuery: &pb.GqlQuery{QueryString: "SELECT * FROM K ORDER BY n DESC LIMIT 1"},
				}})
				s.must(err)
				if found := resp.GetBatch().GetEntityResults(); len(found) != 1 || found[0].GetEntity().GetProperties()[property].GetIntegerValue() != int64(i) {
					s.failf("after put %d the query gave %v", i, found)
				}
			}
		})
	}
}

func TestTransactionOverFiveHundredGroups(t *testing.T) {
	playOnce(t, 1, firestore, func(s *script) {
		var mutations []*pb.Mutation
		for range 500 {
			mutations = append(mutations, set(s.newGroup().Key, 1))
		}
		s.must(s.commit(0, s.begin(0), mutations...))
		s.expectSum(1, strong, nil, 500)
	})
}

func TestRivalsThatQueryAndInsertNeverBothCommit(t *testing.T) {
	for _, shape := range []trial.Shape{firestore, firestoreFive} {
		play(t, shape, func(s *script) {
			for round := range int64(8) {
				rivals := []handle{s.begin(0), s.begin(1)}
				for i, h := range rivals {
					s.expectSum(i, h.reading(), nil, round)
				}
				won := 0
				s.together(2, func(i int) {
					s.sleep(s.World.Between(0, 3*time.Millisecond))
					if err := s.commit(i, rivals[i], insert(newRoot(), 1)); err == nil {
						won++
					} else {
						s.refused(err, dberr.Aborted, "contention")
					}
				})
				if won != 1 {
					s.failf("%d of the two committed", won)
				}
			}
		})
	}
}

// Each has a lock in the other's way, on a key that turns out to change no result.
func TestRivalsThatLeaveEachOthersQueriesAloneAllCommit(t *testing.T) {
	for _, shape := range []trial.Shape{firestore, locking} {
		play(t, shape, func(s *script) {
			for _, g := range []group{s.newGroup(), s.newGroup()} {
				for _, ancestor := range []*pb.Key{g.Key, nil} {
					s.together(6, func(i int) {
						h := s.begin(i % 3)
						s.expectSum(i%3, h.reading(), ancestor, 0)
						s.must(s.commit(i%3, h, remove(g.child(i))))
					})
				}
			}
		})
	}
}

func TestConflictsArePerEntity(t *testing.T) {
	play(t, firestore, func(s *script) {
		g := s.newGroup()
		sibling, same, phantom := s.begin(0), s.begin(1), s.begin(2)
		s.expect(0, sibling.reading(), 0, g.child(1))
		s.expect(1, same.reading(), 0, g.child(2))
		s.expectSum(2, phantom.reading(), g.Key, 0)
		s.put(0, g.child(2), 1)
		s.must(s.commit(0, sibling, set(g.child(1), 1)))
		s.refused(s.commit(1, same, set(g.child(3), 1)), dberr.Aborted, "contention")
		s.refused(s.commit(2, phantom, set(s.newGroup().Key, 1)), dberr.Aborted, "contention")
		s.expectSum(0, strong, nil, 2)
	})
}

func TestGlobalQueryAtReadTime(t *testing.T) {
	for _, shape := range []trial.Shape{three, firestore, {Nodes: 5}} {
		play(t, shape, func(s *script) {
			a, b := s.newGroup(), s.newGroup()
			s.put(0, a.Key, 1)
			then := s.put(1, b.Key, 10)
			s.expectSum(2, asOf(then), nil, 11)
			s.must(s.write(0, remove(a.Key), set(b.Key, 100), set(newRoot(), 1000)))
			s.expectSum(2, asOf(then), nil, 11)
			// A restarted node no longer knows which entities have changed.
			s.CutPower(2)
			s.heal()
			s.expectSum(2, asOf(then), nil, 11)
		})
	}
}

// A home that is cut off can hold a stamped entry of a group that no other seat
// has heard of. It must not commit below a snapshot that was taken without it.
func TestCutOffHomeCannotCommitBelowASnapshot(t *testing.T) {
	play(t, firestore, func(s *script) {
		g, other := s.groupAt(0), s.groupAt(1)
		s.drop(g.in)
		s.strand(0, g.Key, 1)
		s.Isolate(0)
		then := s.put(1, other.Key, 10)
		s.expectSum(1, asOf(then), nil, 10)
		s.settle()
		for i := range s.Machines {
			s.expectSum(i, asOf(then), nil, 10)
			s.expect(i, strong, 0, g.Key)
		}
		s.put(0, g.Key, 2)
		s.expectSum(2, strong, nil, 12)
	})
}

// Dropping its unapplied entries, a returning node must not take an acknowledged write with it.
func TestShutOutNodeLosesNothingThatItHelpedCommit(t *testing.T) {
	play(t, firestore, func(s *script) {
		g := s.groupAt(1)
		s.drop(func(f sim.Frame) bool { return f.To == 2 && g.in(f) })
		s.put(1, g.Key, 1)
		s.CutPower(0)
		s.Network.Filter = nil
		s.expectSum(1, strong, nil, 1)
		s.CutPower(1)
		s.restart(0)
		s.until(10*time.Second, "the node is back", func() bool {
			return len(s.node(0).Cluster.Catalog().Absences) == 0 && s.node(0).Cluster.Catalog().Version > 1
		})
		s.expect(0, strong, 1, g.Key)
		s.expectSum(2, strong, nil, 1)
	})
}

func TestBatchesOfAQueryShareASnapshot(t *testing.T) {
	const entities = 5100 // More than a batch holds.
	playOnce(t, 1, firestore, func(s *script) {
		g := s.newGroup()
		var mutations []*pb.Mutation
		for i := range entities {
			mutations = append(mutations, set(g.child(i), 1))
		}
		s.must(s.write(0, mutations...))
		count := func(via int, cursor []byte) (int, []byte) {
			q := &pb.Query{Kind: []*pb.KindExpression{{Name: kind}}, StartCursor: cursor}
			resp, err := call(s, s.Client(via).RunQuery, &pb.RunQueryRequest{ProjectId: project, QueryType: &pb.RunQueryRequest_Query{Query: q}})
			s.must(err)
			return len(resp.GetBatch().GetEntityResults()), resp.GetBatch().GetEndCursor()
		}
		first, cursor := count(0, nil)
		s.put(0, keyOf(named("last")), 1)
		if rest, _ := count(1, cursor); first == entities || first+rest != entities {
			s.failf("the batches had %d and %d entities, want %d in all", first, rest, entities)
		}
		// Kept for later, the cursor starts a new query.
		s.sleep(2 * time.Minute)
		if rest, _ := count(2, cursor); first+rest != entities+1 {
			s.failf("a stored cursor gave %d more entities, and missed a later commit", rest)
		}
	})
}

func TestOpenTransactionKeepsItsRulesThroughAChangeOfMode(t *testing.T) {
	play(t, three, func(s *script) {
		g, classic := s.newGroup(), s.begin(0)
		s.expect(0, classic.reading(), 0, g.child(1))
		_, err := s.node(0).Cluster.Update(context.Background(), func(c *placement.Catalog) error {
			c.Settings.Mode = placement.Firestore
			return nil
		})
		s.must(err)
		later := s.begin(0)
		s.expectSum(0, later.reading(), nil, 0)
		s.must(s.commit(0, later, set(g.child(2), 1)))
		s.refused(s.commit(0, classic, set(g.child(1), 1)), dberr.Aborted, "contention")
	})
}

func TestReadSetsAreBoundedAcrossANode(t *testing.T) {
	playOnce(t, 1, firestore, func(s *script) {
		// The request's size is what counts, and a label costs the query nothing.
		query := func(h handle) error {
			_, err := call(s, s.Client(0).RunQuery, &pb.RunQueryRequest{
				ProjectId: project, ReadOptions: h.reading(), RequestOptions: &pb.RequestOptions{RequestTags: []string{strings.Repeat("x", 8<<20)}},
				QueryType: &pb.RunQueryRequest_Query{Query: &pb.Query{Kind: []*pb.KindExpression{{Name: kind}}}},
			})
			return err
		}
		greedy, other := s.begin(0), s.begin(0)
		for range 3 {
			s.must(query(greedy))
		}
		s.refused(query(other), dberr.Exhausted, "read too much")
		s.must(s.rollback(0, greedy))
		s.must(query(other))
	})
}
