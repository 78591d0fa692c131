package scenario

import (
	"bytes"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
)

func asksForKeys(f sim.Frame) bool { return bytes.Contains(f.Data, []byte("replica.lookup")) }

// apart returns two groups that share no machine, and a machine that has neither.
func (s *script) apart() (a, b group, outsider int) {
	a, b = s.newGroup(), s.newGroup()
	for slices.ContainsFunc(b.seats, func(i int) bool { return slices.Contains(a.seats, i) }) {
		b = s.newGroup()
	}
	for slices.Contains(a.seats, outsider) || slices.Contains(b.seats, outsider) {
		outsider++
	}
	return a, b, outsider
}

func TestLookupAsksOnceForGroupsThatHaveNotChangedSinceAHeartbeat(t *testing.T) {
	play(t, lockingNine, func(s *script) {
		a, b, via := s.apart()
		expectAsks := func(want int, value int64) {
			sent := s.framesOf(func() { s.expect(via, strong, value, a.Key, b.Key) })
			if got := len(slices.DeleteFunc(sent, func(f sim.Frame) bool { return !asksForKeys(f) })); got != want {
				s.failf("the lookup asked %d times, want %d", got, want)
			}
		}
		s.sleep(time.Second)
		expectAsks(2, 0)

		s.must(s.write(via, set(a.Key, 1), set(b.Key, 1)))
		busy := s.groupAt(a.seats[0])
		stop := s.keepBusy(a.seats[0], busy, time.Millisecond)
		s.sleep(time.Second)
		expectAsks(2, 1)
		stop()

		// Each has changed since the last heartbeat that the reader has, so the first reading only serves to check a second.
		s.drop(func(f sim.Frame) bool { return f.To == via && f.Lane == peer.Heartbeats })
		s.must(s.write(a.seats[0], set(a.Key, 2), set(b.Key, 2)))
		expectAsks(4, 2)
	})
}

// The reader has b's answer. Before its question reaches a's replica, b changes, and then a does.
func TestWatermarksDoNotShowALaterCommitWithoutAnEarlier(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*pb.Key) *pb.Mutation
		last   int64
	}{
		"it is overwritten": {func(key *pb.Key) *pb.Mutation { return set(key, 2) }, 2},
		"it is deleted":     {remove, 0},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, lockingNine, func(s *script) {
				a, b, via := s.apart()
				s.must(s.write(via, set(a.Key, 1), set(b.Key, 1)))
				s.sleep(time.Second)
				release := s.withhold(func(f sim.Frame) bool { return f.From == via && asksForKeys(f) && a.in(f) })
				s.readAmid(via, []*pb.Key{a.Key, b.Key}, func() {
					s.sleep(20 * time.Millisecond)
					s.put(b.seats[0], b.Key, 2)
					s.must(s.write(a.seats[0], c.change(a.Key)))
					release()
				}, []int64{1, 1}, []int64{1, 2}, []int64{c.last, 2})
			})
		})
	}
}
