package scenario

import (
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestStrongReadOnReplicaThatMissedTheWrite(t *testing.T) {
	play(t, three, func(s *script) {
		for seat := range 3 {
			g := s.newGroup()
			reader := g.seats[seat]
			s.drop(func(f sim.Frame) bool { return f.To == reader && g.in(f) })
			s.put(g.seats[(seat+1)%3], g.Key, 1)
			s.expect(reader, eventual, 0, g.Key)
			s.Network.Filter = nil
			s.expect(reader, strong, 1, g.Key)
		}
	})
}

func TestCutOffNodeServesOnlyEventualReads(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.put(0, g.Key, 1)
		s.Isolate(0)
		s.put(1, g.Key, 2)
		s.expect(0, eventual, 1, g.Key)
		s.expectSum(0, nil, nil, 1)
		_, err := s.tryRead(0, strong, g.Key)
		s.refused(err, dberr.Unavailable, "majority")
		_, err = s.trySum(0, strong, g.Key)
		s.refused(err, dberr.Unavailable, "majority")
		s.refused(s.write(0, set(g.Key, 3)), dberr.Unavailable, "majority")
		s.settle()
		s.expect(0, strong, 2, g.Key)
	})
}

func TestProbeWakesAndWritesNothing(t *testing.T) {
	play(t, three, func(s *script) {
		g, unborn := s.newGroup(), s.newGroup()
		s.put(0, g.Key, 1)
		s.settle()
		spent := func() (n int) {
			for i := range s.Machines {
				rows, _ := s.stored(i)
				n += rows + int(s.node(i).Host.Counters.Wakes.Load())
			}
			return n
		}
		before := spent()
		for i := range s.Machines {
			s.expect(i, strong, 1, g.Key)
			s.expect(i, strong, 0, unborn.Key)
		}
		if after := spent(); after != before {
			s.failf("reads cost %d rows and wakes", after-before)
		}
	})
}

func TestLinkDelayShowsInGlobalQueriesAlone(t *testing.T) {
	const delay = 200 * time.Millisecond
	play(t, three, func(s *script) {
		s.drop(func(f sim.Frame) bool {
			if f.Lane != peer.Calls {
				s.World.After(delay, f.Deliver)
			}
			return f.Lane != peer.Calls
		})
		s.sleep(3 * time.Second)
		for n := range int64(3) {
			g := s.newGroup()
			s.put(g.seats[n], g.Key, 1)
			s.together(2, func(i int) {
				follower := g.seats[1+i]
				s.expectSum(follower, nil, nil, n)
				s.expect(follower, strong, 1, g.Key)
				s.expectSum(follower, nil, nil, n+1)
			})
		}
		if campaigns := s.node(0).Host.Counters.Campaigns.Load(); campaigns > 0 {
			s.failf("a slow link caused %d campaigns", campaigns)
		}
	})
}

// The followers make a majority, but only the leader knows what it has stamped.
func TestSnapshotWaitsForWhatTheLeaderHasStamped(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home, reader := g.seats[0], g.seats[1]
		s.drop(func(f sim.Frame) bool { return (f.From == home || f.To == home) && g.in(f) })
		s.strand(home, g.Key, 1)
		then := asOf(s.process.Wall())
		s.World.After(400*time.Millisecond, func() { s.Network.Filter = nil })
		first := s.read(reader, then, g.Key)
		s.settle()
		s.expect(home, then, first[0], g.Key)
	})
}

// The reader is told to wait for index i of term 2. Index i is then filled from
// term 1, and so are the next, which are also older than the snapshot.
func TestReaderIsNotReleasedByAnotherTermsEntry(t *testing.T) {
	limits := raftgroup.DefaultLimits()
	limits.MessageBytes = 1
	play(t, trial.Shape{Nodes: 5, Factor: 5, Limits: limits}, func(s *script) {
		g := s.newGroup()
		first, second, bystander, reader := g.seats[0], g.seats[1], g.seats[3], g.seats[4]
		s.put(first, g.Key, 1)
		s.settle()
		s.drop(g.in)
		// More entries than the second term will have, and more than a replica is sent in two rounds.
		const stranded = 80
		s.together(stranded, func(n int) { s.strand(first, g.child(n), 1) })
		s.until(time.Second, "the entries are synced", func() bool { return s.Machines[first].Disk.Unsynced() == 0 })
		s.CutPower(first)

		// The second seat wins a term, and its first entry reaches nobody.
		elected := func() bool { return s.record(second, g).Lead == 2 }
		s.drop(func(f sim.Frame) bool { return f.From == second && g.in(f) && elected() })
		s.within(time.Second).propose(second, &raftgroup.Proposal{Group: g.id, Turn: raftgroup.TurnOnly})
		if !elected() {
			s.failf("the second seat was not elected")
		}
		// The reader's majority must include it, and the reader cannot commit a no-op.
		muzzled := func(f sim.Frame) bool {
			return f.From == reader && (f.Lane == peer.Calls || f.To == bystander && g.in(f))
		}
		s.drop(func(f sim.Frame) bool { return f.From == second && g.in(f) || muzzled(f) })
		wait := s.meanwhile(func() { s.expectSum(reader, asOf(s.process.Wall()), g.Key, 1+stranded) })
		s.sleep(250 * time.Millisecond)
		s.CutPower(second)

		s.drop(func(f sim.Frame) bool { return f.To == reader && g.in(f) || muzzled(f) })
		s.restart(first)
		s.converge(first, g.child(2), 1)
		s.drop(muzzled)
		wait()
	})
}

func TestReadTime(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g := s.newGroup()
		born := s.put(0, g.child(1), 1)
		s.sleep(time.Second)
		changed := s.put(1, g.child(1), 2)
		s.must(s.write(2, remove(g.child(1)), set(g.child(2), 7)))
		for via, c := range []struct {
			at   time.Time
			want int64
		}{{born.Add(-time.Microsecond), 0}, {born, 1}, {changed.Add(-time.Microsecond), 1}, {changed, 2}} {
			for _, options := range []*pb.ReadOptions{asOf(c.at), s.beginReadOnly(0, timestamppb.New(c.at)).reading()} {
				s.expect(via%3, options, c.want, g.child(1))
				s.expectSum(via%3, options, g.Key, c.want)
			}
		}
		_, err := s.tryRead(0, asOf(born.Add(-61*time.Minute)), g.Key)
		s.refused(err, dberr.Precondition, "too old")
		_, err = s.tryRead(0, asOf(born.Add(time.Hour)), g.Key)
		s.refused(err, dberr.Invalid, "future")
		if next := s.put(0, g.Key, 1); next.Sub(born) > time.Minute {
			s.failf("a client's read_time moved the clock to %v", next)
		}
	})
}
