package scenario

import (
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// readAmid reads some keys in one call while a story goes on, and requires a state that there has been.
func (s *script) readAmid(via int, keys []*pb.Key, story func(), states ...[]int64) {
	var got []int64
	wait := s.meanwhile(func() { got = s.read(via, strong, keys...) })
	s.sleep(5 * time.Millisecond)
	story()
	wait()
	if !slices.ContainsFunc(states, func(state []int64) bool { return slices.Equal(state, got) }) {
		s.failf("read %v, but the keys have only been %v", got, states)
	}
}

func TestLookupDoesNotShowALaterCommitWithoutAnEarlier(t *testing.T) {
	for _, c := range []struct {
		name   string
		last   func(*pb.Key) *pb.Mutation
		states [][]int64
	}{
		{"the later one overwrites", func(key *pb.Key) *pb.Mutation { return set(key, 2) }, [][]int64{{1, 1}, {1, 2}, {2, 2}}},
		{"a key is absent before and after", remove, [][]int64{{1, 1}, {1, 2}, {0, 2}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			play(t, firestore, func(s *script) {
				a, b := s.groupAt(0), s.groupAt(1)
				s.put(1, b.Key, 1)
				s.converge(2, b.Key, 1)
				// The reader has b's answer, and waits for a's replica, while both move on.
				s.drop(func(f sim.Frame) bool { return f.To == 2 && a.in(f) })
				s.put(0, a.Key, 1)
				s.readAmid(2, []*pb.Key{a.Key, b.Key}, func() {
					s.drop(func(f sim.Frame) bool { return f.To == 2 && (a.in(f) || b.in(f)) })
					s.put(1, b.Key, 2)
					s.must(s.write(0, c.last(a.Key)))
					s.drop(func(f sim.Frame) bool { return f.To == 2 && b.in(f) })
					s.converge(2, a.Key, c.states[2][0])
					s.sleep(time.Second)
					s.Network.Filter = nil
				}, c.states...)
			})
		})
	}
}

// While the reader waits for one lock, another hides a commit, and a later commit shows.
func TestLookupInOneGroupDoesNotPassOverALockTakenMeanwhile(t *testing.T) {
	play(t, firestore, func(s *script) {
		g := s.groupAt(0)
		submissions, resolves := map[int]int{}, map[int]sim.Frame{}
		s.drop(func(f sim.Frame) bool {
			if f.To != 0 || f.Lane != peer.Calls || !g.in(f) {
				return false
			}
			submissions[f.From]++
			resolves[f.From] = f
			return submissions[f.From] > 1
		})
		commitUnresolved := func(via int, key *pb.Key) {
			s.must(s.commit(via, s.begin(via), set(s.groupAt(via).Key, 1), set(key, 1)))
		}
		commitUnresolved(1, g.child(0))
		s.readAmid(0, []*pb.Key{g.child(1), g.child(2)}, func() {
			commitUnresolved(2, g.child(1))
			s.put(0, g.child(2), 1)
			resolves[1].Deliver()
			s.sleep(20 * time.Millisecond)
			s.Network.Filter = nil
		}, []int64{0, 0}, []int64{1, 0}, []int64{1, 1})
	})
}

func TestLookupTakesACutOnlyIfItsOwnKeysKeepChanging(t *testing.T) {
	play(t, firestore, func(s *script) {
		s.Network.Weather.Delay = 5 * time.Millisecond
		groups, cuts := []group{s.groupAt(0), s.groupAt(1)}, &s.node(2).Host.Counters.Cuts
		s.put(0, groups[0].Key, 1)
		stop := s.repeatedly(8, func(i int) { s.must(s.write(i%2, increment(groups[i%2].child(0)))) })
		for range 10 {
			s.read(2, strong, groups[0].Key, groups[1].Key)
			s.read(2, strong, groups[0].Key, groups[0].child(1))
		}
		if cuts.Load() != 0 {
			s.failf("busy siblings made %d lookups take cuts", cuts.Load())
		}
		for range 10 {
			s.read(2, strong, groups[0].child(0), groups[1].child(0))
		}
		if cuts.Load() == 0 {
			s.failf("no lookup of the busy keys took a cut")
		}
		stop()
	})
}

// The reader's clock is below an acknowledged commit, of a key that comes after the reply is full.
func TestKeysPastAFullReplyAreReadAsFreshAsTheRest(t *testing.T) {
	play(t, locking, func(s *script) {
		large, last := s.groupAt(2), s.groupAt(0)
		var keys []*pb.Key
		for n := range 5 {
			keys = append(keys, large.child(n))
			s.must(s.write(2, heavy(large.child(n), 1_000_000)))
		}
		s.sleep(time.Second)
		s.begin(2)
		release := s.withhold(func(f sim.Frame) bool { return f.To == 2 })
		s.sleep(time.Millisecond)
		s.jumpAhead()
		s.put(0, last.Key, 1)
		var resp *pb.LookupResponse
		lookUp := s.meanwhile(func() {
			var err error
			resp, err = call(s, s.Client(2).Lookup, &pb.LookupRequest{ProjectId: project, Keys: append(keys, last.Key), ReadOptions: &pb.ReadOptions{
				ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: &pb.TransactionOptions{}},
			}})
			s.must(err)
		})
		s.sleep(time.Millisecond)
		release()
		lookUp()
		if len(resp.GetMissing()) > 0 {
			s.failf("the lookup missed an acknowledged write")
		}
		s.must(s.commit(2, resp.GetTransaction()))
	})
}

// groupOn returns an unborn group with a home, and another seat.
func (s *script) groupOn(home, other int) group {
	for {
		if g := s.groupAt(home); slices.Contains(g.seats, other) {
			return g
		}
	}
}

// A lock that commits below its group's last write leaves the group's version as it was. Machines 2 and 3 hear nothing meanwhile.
func TestQueryDoesNotShowACommitThatSlipsInBelowItsGroupsVersion(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Slots: 20, Settings: lockingRules}, func(s *script) {
		first, second, deaf := s.groupOn(4, 0), s.groupOn(0, 1), s.groupOn(2, 3)
		for slices.Contains(second.seats, 4) {
			second = s.groupOn(0, 1)
		}
		s.must(s.write(0, set(first.Key, 0), set(second.Key, 0), set(deaf.Key, 0)))
		s.settle()
		reader, writer := s.begin(4), s.lock(0, second.child(1), deaf.Key)
		s.expectSum(4, reader.reading(), first.child(1), 0)

		var prepare sim.Frame
		release := s.withhold(func(f sim.Frame) bool {
			if f.From == 0 && f.To == 2 && f.Lane == peer.Calls && deaf.in(f) && prepare.Data == nil {
				prepare = f
			}
			return (f.To == 2 || f.To == 3) && f.From != 2 && f.From != 3
		})
		commit := s.meanwhile(func() { s.must(s.commit(0, writer, set(second.child(1), 1), set(deaf.Key, 1))) })
		s.until(time.Second, "one group is prepared", func() bool { return s.locked(0, second) })
		s.jumpAhead()
		s.put(0, second.child(2), 10)
		var sum int64
		var err error
		query := s.meanwhile(func() { sum, err = s.trySum(4, reader.reading(), second.Key) })
		s.sleep(5 * time.Millisecond)
		s.put(4, first.child(1), 1)
		s.expect(2, strong, 0, deaf.Key) // So the commit follows that write.
		prepare.Deliver()
		s.sleep(time.Millisecond)
		release()
		commit()
		query()
		if err == nil && sum != 10 {
			s.failf("the transaction saw a commit, and not the write before it")
		}
	})
}
