package scenario

import (
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// transact adds one to each key, with retries as a client makes them, and returns the attempts that it took.
func (s *script) transact(via int, keys ...*pb.Key) (attempts int) {
	for h := s.begin(via); ; h = s.retry(via, h) {
		attempts++
		var mutations []*pb.Mutation
		for i, n := range s.read(via, h.reading(), keys...) {
			mutations = append(mutations, set(keys[i], n+1))
		}
		err := s.commit(via, h, mutations...)
		if err == nil {
			return attempts
		}
		s.refused(err, dberr.Aborted, "contention")
		s.must(s.rollback(via, h))
	}
}

func TestTenRivalsOnOneCounter(t *testing.T) {
	play(t, three, func(s *script) {
		counter := s.newGroup()
		var rivals [10]handle
		for i := range rivals {
			rivals[i] = s.begin(i % 3)
			s.expect(i%3, rivals[i].reading(), 0, counter.Key)
		}
		var losers []int
		s.together(len(rivals), func(i int) {
			if err := s.commit(i%3, rivals[i], set(counter.Key, 1)); err != nil {
				s.refused(err, dberr.Aborted, "contention")
				losers = append(losers, i)
			}
		})
		if len(losers) != 9 {
			s.failf("%d of ten rivals lost", len(losers))
		}
		s.together(len(losers), func(i int) { s.transact(i%3, counter.Key) })
		s.expect(0, strong, 10, counter.Key)
	})
}

func TestOppositeOrdersNeitherDeadlockNorStarve(t *testing.T) {
	const clients, rounds = 4, 10
	play(t, three, func(s *script) {
		forwards := []*pb.Key{s.groupAt(0).Key, s.groupAt(1).Key, s.groupAt(2).Key}
		backwards := slices.Clone(forwards)
		slices.Reverse(backwards)
		took := s.timed(func() {
			s.together(clients, func(i int) {
				for range rounds {
					// An attempt should fail only because a rival's commits, or is older and about to.
					if attempts := s.transact(i%3, [][]*pb.Key{forwards, backwards}[i%2]...); attempts > 2*clients*rounds {
						s.failf("a transaction took %d attempts", attempts)
					}
				}
			})
		})
		s.expect(0, strong, clients*rounds, forwards...)
		if took > 10*time.Second {
			s.failf("%d transactions took %v", clients*rounds, took)
		}
	})
}

func TestWriteToSiblingAborts(t *testing.T) {
	play(t, three, func(s *script) {
		g, other, h := s.newGroup(), s.newGroup(), s.begin(0)
		s.expect(1, h.reading(), 0, g.child(1))
		s.must(s.write(2, set(g.child(2), 1), set(other.Key, 1)))
		s.expectSum(2, h.reading(), g.Key, 0)
		s.expect(2, h.reading(), 0, other.Key)
		s.refused(s.commit(1, h, set(g.child(1), 1)), dberr.Aborted, "contention")
	})
}

// setClocks puts the wall clocks minutes apart. Each round moves every one, half of them backwards.
func (s *script) setClocks(round int) {
	for i, m := range s.Machines {
		m.Skew = time.Duration((i+round)%3-1)*5*time.Minute - time.Duration(round)*time.Minute
		if m.Running() {
			m.Process.Skew = m.Skew
		}
	}
}

func TestNoWriteSkewWhateverTheClocks(t *testing.T) {
	play(t, three, func(s *script) {
		for round := range 12 {
			s.setClocks(round)
			s.sleep(120 * time.Millisecond)
			// Each of two doctors goes home if the other has not.
			gone := [2]group{s.groupAt(round % 3), s.groupAt((round + 1) % 3)}
			handles := [2]handle{s.begin(0), s.begin(1)}
			for i, h := range handles {
				s.expect(i, h.reading(), 0, gone[1-i].Key)
			}
			s.together(2, func(i int) {
				s.sleep(time.Duration(i*round*round) * 100 * time.Microsecond)
				if err := s.commit(i, handles[i], set(gone[i].Key, 1)); err != nil {
					s.refused(err, dberr.Aborted, "contention")
				}
			})
			if got := s.read(2, strong, gone[0].Key, gone[1].Key); got[0]+got[1] != 1 {
				s.failf("round %d: %v went home", round, got)
			}
		}
	})
}

func TestSnapshotFollowsAcknowledgedCommitsWhateverTheClocks(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, unrelated := s.groupAt(0), s.groupAt(1), s.groupAt(2)
		for round := range 9 {
			s.setClocks(round)
			if round%2 == 1 {
				for i := range s.Machines {
					s.CutPower(i)
				}
				s.heal()
			}
			// The reader hears nothing of the commit, nor of the clocks that stamped it.
			writer, reader := round%3, (round+1)%3
			s.Isolate(reader)
			s.transact(writer, a.Key, b.Key)
			h := s.beginReadOnly(reader, nil)
			s.Network.Heal()
			s.expect(reader, h.reading(), 0, unrelated.Key)
			s.expect(reader, h.reading(), int64(round+1), a.Key, b.Key)
			s.heal()
		}
	})
}

// A hybrid clock never goes back, so one wild reading would stay with the whole cluster.
func TestNodeThatStartsWithWildClockMovesNoOther(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.put(0, g.Key, 1)
		s.settle()
		s.CutPower(0)
		s.sleep(3 * time.Minute)
		s.Machines[0].Skew = 365 * 24 * time.Hour
		s.Isolate(0)
		s.restart(0)
		s.refused(s.write(0, set(g.Key, 2)), dberr.Unavailable, "majority")
		s.expect(0, eventual, 1, g.Key)
		s.sleep(2 * time.Second)
		s.Network.Heal()
		if off := s.put(0, g.Key, 3).Sub(s.process.Wall()); off.Abs() > 2*time.Second {
			s.failf("a commit's time is off by %v", off)
		}
	})
}

func TestTransactionLimits(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		var keys []*pb.Key
		var writes []*pb.Mutation
		for i := range 26 {
			keys = append(keys, s.newGroup().Key)
			writes = append(writes, set(keys[i], 1))
		}
		const tooMany = "operating on too many entity groups in a single transaction."
		namesTheOtherMode := func(err error) {
			if details := dberr.From(err).Details; !strings.Contains(details["hint"], "--mode firestore") {
				s.failf("%v has the details %v", err, details)
			}
		}
		h := s.begin(0)
		s.read(1, h.reading(), keys[:25]...)
		_, err := s.tryRead(2, h.reading(), keys[25])
		s.refused(err, dberr.Invalid, tooMany)
		namesTheOtherMode(err)
		_, err = s.trySum(2, h.reading(), keys[25])
		s.refused(err, dberr.Invalid, tooMany)
		_, err = s.trySum(2, h.reading(), nil)
		s.refused(err, dberr.Invalid, "Only ancestor queries are allowed inside transactions.")
		namesTheOtherMode(err)
		s.refused(s.commit(1, h, writes[25]), dberr.Invalid, tooMany)
		s.must(s.rollback(2, h))
		s.refused(s.commit(0, s.begin(0), writes...), dberr.Invalid, tooMany)
		s.refused(s.commit(0, s.begin(0), append(writes[:25:25], insert(newRoot(), 1))...), dberr.Invalid, tooMany)
		s.refused(s.commit(0, s.beginReadOnly(1, nil), writes[0]), dberr.Invalid, "read-only")
		s.expect(0, strong, 0, keys...)

		s.must(s.commit(0, s.begin(0), writes[:25]...))
		s.expect(1, strong, 1, keys[:25]...)
	})
}

func TestTransactionsExpire(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g, idle, busy, retried := s.newGroup(), s.begin(0), s.begin(0), s.begin(0)
		expectExpired := func(h handle) {
			_, err := s.tryRead(1, h.reading(), g.Key)
			s.refused(err, dberr.Invalid, "expired")
			s.refused(s.commit(1, h, set(g.Key, 1)), dberr.Invalid, "expired")
			s.must(s.rollback(1, h))
		}
		s.retry(0, retried)
		expectExpired(retried)
		for round := range 5 {
			s.sleep(50 * time.Second)
			s.read(1, busy.reading(), g.Key)
			if round == 1 {
				expectExpired(idle)
			}
		}
		s.sleep(25 * time.Second)
		expectExpired(busy)
		s.refused(s.commit(1, idle, set(g.Key, 1)), dberr.Aborted, "expired")
		s.expect(0, strong, 0, g.Key)
	})
}
