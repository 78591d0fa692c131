package scenario

import (
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// If leaders' clocks alone ordered a snapshot:
//  1. Node 0's clock jumps ahead, and it fixes a snapshot without hearing from node 2.
//  2. It commits a write above the snapshot, which is acknowledged.
//  3. Node 2 has heard none of this, and stamps a later write below the snapshot.
func TestSnapshotNeverShowsACommitWithoutAnEarlierOne(t *testing.T) {
	for _, shape := range []trial.Shape{three, firestore, {Nodes: 5, Factor: 5}} {
		play(t, shape, func(s *script) {
			earlier, later := s.groupAt(0), s.groupAt(2)
			s.sleep(time.Second)
			var late []sim.Frame
			s.drop(func(f sim.Frame) bool {
				if f.To == 2 {
					late = append(late, f)
				}
				return f.To == 2
			})
			s.jumpAhead()

			h := s.beginReadOnly(0, nil)
			var sawEarlier int64
			firstRead := s.meanwhile(func() { sawEarlier = s.read(0, h.reading(), earlier.Key)[0] })
			s.sleep(10 * time.Millisecond)
			s.put(0, earlier.Key, 1)
			laterWrite := s.meanwhile(func() { s.put(2, later.Key, 1) })
			s.sleep(time.Millisecond)

			s.Network.Filter = nil
			for _, f := range late {
				f.Deliver()
			}
			laterWrite()
			firstRead()
			if s.read(0, h.reading(), later.Key)[0] > sawEarlier {
				s.failf("the snapshot shows a commit, and not one that was acknowledged before that one began")
			}
		})
	}
}

// If a lookup could go on without its group's leader:
//  1. Node 0 stamps a write, and nothing that it says of the group gets through.
//  2. A snapshot is fixed above that stamp, and another write is acknowledged above the snapshot.
//  3. A lookup asks the followers and misses the first write, which must therefore follow the second.
//  4. Node 0 is heard again, its write commits, and the snapshot shows that one alone.
func TestLookupNeverMissesACommitThatAnEarlierSnapshotShows(t *testing.T) {
	for _, shape := range []trial.Shape{three, firestore, {Nodes: 5, Factor: 5}} {
		play(t, shape, func(s *script) {
			stalled, marker := s.groupAt(0), s.groupAt(1)
			s.sleep(time.Second)
			s.drop(func(f sim.Frame) bool { return f.From == 0 && stalled.in(f) })
			stalledWrite := s.meanwhile(func() { s.put(0, stalled.Key, 1) })
			s.sleep(5 * time.Millisecond)

			h := s.beginReadOnly(1, nil)
			s.expect(1, h.reading(), 0, marker.Key)
			s.put(1, marker.Key, 1)

			// The answer to a probe does not name its group, so it is the probe that must be lost.
			s.drop(func(f sim.Frame) bool { return (f.From == 0 || f.To == 0) && stalled.in(f) })
			lookedUp := s.read(2, strong, stalled.Key)[0]

			s.Network.Filter = nil
			stalledWrite()
			if s.read(1, h.reading(), stalled.Key)[0] > lookedUp {
				s.failf("the lookup missed a commit that the snapshot places before an acknowledged one")
			}
		})
	}
}

// If queries were checked only at the highest stamp of a commit's prepares:
//  1. A transaction queries a group. A phantom is then written there, by a leader whose clock is ahead, and is acknowledged.
//  2. Only then is another key written, by a leader that has heard of none of this.
//  3. The transaction overwrites that key, below the phantom's stamp. So it follows the later write, and has missed the earlier.
func TestCommitDoesNotFollowAWriteAndMissAnEarlierPhantom(t *testing.T) {
	for _, shape := range []trial.Shape{firestore, locking} {
		for _, global := range []bool{false, true} {
			play(t, shape, func(s *script) {
				queried, written := s.groupAt(0), s.groupAt(2)
				ancestor, other := queried.Key, keyOf(written.Path[0], &pb.Key_PathElement{Kind: "Other", IdType: &pb.Key_PathElement_Id{Id: 1}})
				if global {
					ancestor = nil
				}
				s.put(2, other, 1)
				s.sleep(time.Second)
				h := s.begin(2)
				s.expectSum(2, h.reading(), ancestor, 0)

				release := s.withhold(func(f sim.Frame) bool { return f.To == 2 })
				s.sleep(time.Millisecond)
				s.jumpAhead()
				s.put(0, queried.child(1), 1)
				laterWrite := s.meanwhile(func() { s.put(2, other, 2) })
				s.sleep(3 * time.Millisecond)
				var err error
				commit := s.meanwhile(func() { err = s.commit(2, h, set(other, 3)) })
				s.sleep(3 * time.Millisecond)
				release()
				laterWrite()
				commit()
				if err == nil && s.read(0, strong, other)[0] == 3 {
					s.failf("the transaction overwrote a write, and missed one that was acknowledged before that began")
				}
			})
		}
	}
}
