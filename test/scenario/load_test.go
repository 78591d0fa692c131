package scenario

import (
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

// heavy returns a write of an entity of some size.
func heavy(key *pb.Key, size int) *pb.Mutation {
	m := set(key, 1)
	m.GetUpsert().Properties["blob"] = &pb.Value{ValueType: &pb.Value_BlobValue{BlobValue: make([]byte, size)}, ExcludeFromIndexes: true}
	return m
}

// beside runs work while a bystander writes a tiny entity of its own, and returns the bystander's slowest write.
func (s *script) beside(work func()) (slowest time.Duration) {
	own, over := s.newGroup(), false
	wait := s.meanwhile(func() {
		for n := int64(1); !over; n++ {
			slowest = max(slowest, s.timed(func() { s.put(int(n%3), own.Key, n) }))
			s.sleep(20 * time.Millisecond)
		}
	})
	work()
	over = true
	wait()
	return slowest
}

func TestLargeCommitsFromManyClientsAreEachSentOnce(t *testing.T) {
	const commits, size = 36, 1_000_000
	playOnce(t, 1, firestore, func(s *script) {
		s.Network.Bandwidth = 5 << 20
		s.patience = time.Minute
		groups := make([]group, commits)
		for i := range groups {
			groups[i] = s.newGroup()
		}
		before := s.Network.Sent
		slowest := s.beside(func() {
			s.together(commits, func(i int) { s.must(s.write(i%3, heavy(groups[i].Key, size))) })
			s.sleep(5 * time.Second)
		})
		// Each goes to two followers, and perhaps first to its leader.
		if sent := s.Network.Sent - before; sent > 3*commits*size {
			s.failf("%d MB were sent for %d commits of 1 MB", sent/1e6, commits)
		}
		if slowest > 200*time.Millisecond {
			s.failf("a tiny write took %v", slowest)
		}
	})
}

func TestSlowFollowerIsSentNoMoreThanItsWindow(t *testing.T) {
	const commits, size = 40, 100_000
	shape := firestore
	shape.Limits = raftgroup.DefaultLimits()
	shape.Limits.WindowBytes = 5 * size
	playOnce(t, 1, shape, func(s *script) {
		const slow = 2
		s.Machines[slow].Disk.SyncRate = size
		groups := make([]group, commits)
		for i := range groups {
			groups[i] = s.groupAt(0)
		}
		sent := 0
		s.Network.Filter = func(f sim.Frame) bool {
			if f.To == slow {
				sent += len(f.Data)
			}
			return true
		}
		for _, g := range groups {
			s.must(s.write(0, heavy(g.Key, size)))
		}
		if sent > shape.Limits.WindowBytes+2*size {
			s.failf("%d bytes were sent to a follower that had synced none", sent)
		}
		s.Machines[slow].Disk.SyncRate = 0
		for _, g := range groups {
			s.converge(slow, g.Key, 1)
		}
		if sent > commits*size*11/10 {
			s.failf("%d bytes were sent to the follower for %d", sent, commits*size)
		}
	})
}

func TestWideTransactionCostsTheSameForEachGroup(t *testing.T) {
	shape := firestore
	shape.Limits = raftgroup.DefaultLimits()
	shape.Limits.CallGroups = 32
	playOnce(t, 1, shape, func(s *script) {
		s.Network.Bandwidth, s.patience = 100<<10, time.Minute
		bytesEach := func(width int) int {
			var writes []*pb.Mutation
			for range width {
				writes = append(writes, set(s.newGroup().Key, 1))
			}
			before, campaigns := s.Network.Sent, s.node(0).Host.Counters.Campaigns.Load()
			_, err := call(s, s.Client(0).Commit, s.begin(0).commit(writes...))
			s.must(err)
			s.sum(1, strong, nil)
			if s.node(0).Host.Counters.Campaigns.Load() != campaigns {
				s.failf("a transaction of %d groups caused elections", width)
			}
			return (s.Network.Sent - before) / width
		}
		if narrow, wide := bytesEach(100), bytesEach(2000); wide > narrow*13/10 {
			s.failf("a group costs %d bytes in a narrow transaction, and %d in a wide one", narrow, wide)
		}
	})
}

// Heartbeats flow throughout, so the leader never takes the follower for down.
func TestWindowReopensAfterItsMarksAreLost(t *testing.T) {
	const size, follower = 50_000, 2
	shape := firestore
	shape.Limits = raftgroup.DefaultLimits()
	shape.Limits.WindowBytes = 2 * size
	for name, lost := range map[string]func(sim.Frame) bool{
		"on the way there": func(f sim.Frame) bool { return f.To == follower },
		"on the way back":  func(f sim.Frame) bool { return f.From == follower },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, shape, func(s *script) {
				groups := make([]group, 6)
				s.drop(func(f sim.Frame) bool { return f.Lane != peer.Heartbeats && lost(f) })
				for i := range groups {
					groups[i] = s.groupAt(0)
					s.must(s.write(0, heavy(groups[i].Key, size)))
				}
				s.CutPower(follower)
				s.restart(follower)
				s.Crash(1)
				s.Network.Filter = nil
				for _, g := range groups {
					s.must(s.write(0, heavy(g.child(1), size)))
					s.converge(follower, g.Key, 1)
				}
			})
		})
	}
}

func TestHugeEntriesKeepToThePaceOfASlowFollowerAndPassAHungOne(t *testing.T) {
	const commits, slow = 12, 2
	playOnce(t, 1, firestore, func(s *script) {
		writeHuge := func(g group) {
			var writes []*pb.Mutation
			for i := range 3 {
				writes = append(writes, heavy(g.child(i), 1_000_000))
			}
			s.must(s.write(0, writes...))
		}
		groups, disk := make([]group, commits+1), s.Machines[slow].Disk
		for i := range groups {
			groups[i] = s.groupAt(0)
		}
		disk.SyncRate = 10 << 20
		for _, g := range groups[:commits] {
			writeHuge(g)
		}
		if got := s.read(slow, eventual, groups[commits-4].child(0)); got[0] != 1 {
			s.failf("the slow follower is more than three commits behind")
		}
		defer s.hang(slow)()
		if took := s.timed(func() { writeHuge(groups[commits]) }); took > 2*time.Second {
			s.failf("beside a hung disk a huge commit took %v", took)
		}
	})
}
