package scenario

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// A request's handler survives a panic, and on a quiet node it is the handler that runs the round.
func TestPanicInACallersRoundStopsTheNode(t *testing.T) {
	err := run(1, trial.Shape{Nodes: 1}, func(s *script) {
		s.settle()
		func() {
			defer func() { _ = recover() }()
			_ = s.node(0).Host.Exclusively(context.Background(), func(kv.Writer) error { panic("a broken invariant") })
		}()
		s.sleep(time.Second)
	})
	if err == nil || !strings.Contains(err.Error(), "node 0 stopped") {
		t.Fatalf("the run ended with %v, want the node to stop", err)
	}
}

func TestResetInTheMiddleOfACopyLeavesNothing(t *testing.T) {
	play(t, smallPages(three), func(s *script) {
		keys := s.fillUp(200, 30)
		s.Network.Weather.Delay = 5 * time.Millisecond
		joiner := s.Add()
		s.restart(joiner)
		s.until(time.Minute, "the copy has begun", func() bool {
			host := s.node(joiner).Host
			return host != nil && host.Counters.Copied.Load() > 0
		})
		_, err := s.node(0).Cluster.Update(context.Background(), func(c *placement.Catalog) error {
			c.Erase("", 0)
			return nil
		})
		s.must(err)
		s.placed()
		s.expect(joiner, strong, 0, keys...)
	})
}

// History moves with a seat. If some is gone all the same, the application asked
// for no read_time, so it must get the error on which clients try again.
func TestTransactionOutlivesAMoveUnlessItsSnapshotIsGone(t *testing.T) {
	for _, collected := range []bool{false, true} {
		play(t, trial.Shape{Nodes: 2, Factor: 1, Settings: firestoreRules}, func(s *script) {
			own, moved := s.groupAt(0), s.groupAt(1)
			s.put(0, moved.Key, 1)
			h := s.begin(0)
			s.expect(0, h.reading(), 0, own.Key)
			s.put(0, moved.Key, 2)
			if collected {
				s.must(s.node(1).Replica.Collect(replica.Horizon{All: hlc.FromTime(s.process.Wall().Add(time.Hour))}))
			}
			s.drain(0, 1)
			s.Machines = s.Machines[:1]
			if !collected {
				s.expect(0, h.reading(), 1, moved.Key)
				s.expectSum(0, h.reading(), nil, 1)
				return
			}
			_, err := s.tryRead(0, h.reading(), moved.Key)
			s.refused(err, dberr.Aborted, "snapshot")
			_, err = s.trySum(0, h.reading(), nil)
			s.refused(err, dberr.Aborted, "snapshot")
		})
	}
}

// Rivals guard an invariant over two groups by reading each other's version.
func TestGroupVersionReadInATransactionIsChecked(t *testing.T) {
	versionOf := func(g group) *pb.Key {
		return keyOf(g.Path[0], &pb.Key_PathElement{Kind: "__entity_group__", IdType: &pb.Key_PathElement_Id{Id: 1}})
	}
	play(t, firestore, func(s *script) {
		groups, rivals := []group{s.newGroup(), s.newGroup()}, []handle{s.begin(0), s.begin(1)}
		for i, h := range rivals {
			s.read(i, h.reading(), versionOf(groups[1-i]))
		}
		s.must(s.commit(0, rivals[0], set(groups[0].Key, 1)))
		s.refused(s.commit(1, rivals[1], set(groups[1].Key, 1)), dberr.Aborted, "contention")

		// Its own write to the group does not count against a transaction.
		h := s.begin(2)
		s.read(2, h.reading(), versionOf(groups[0]))
		s.must(s.commit(2, h, set(groups[0].Key, 2)))
	})
}

// A node that returns to find its seats rebuilt drops them, and may claim the very same ones
// again. If a power cut undid the dropping, its old rows could pass for the new seats'.
func TestPowerCutDoesNotSeatRowsThatWereDropped(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, DeadAfter: 3 * time.Second}, func(s *script) {
		// The last member is never the steward.
		id := s.Catalog().Nodes[3].ID
		away := slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return m.Node.Endpoint.ID() == id })
		keys, other, before := s.fillUp(30, 0), (away+1)%4, s.Catalog().Slots
		s.CutPower(away)
		s.until(time.Minute, "its seats are rebuilt", func() bool { return s.Catalog().SeatsOf(id) == 0 && s.Catalog().Moving() == 0 })
		for _, key := range keys {
			s.put(other, key, 2)
		}
		s.sleep(5 * time.Second)

		// The first catalog that it sees has the moves, and it never hears that its claim has succeeded.
		s.drop(func(f sim.Frame) bool { return bytes.Contains(f.Data, []byte("catalog.fetch")) && f.From == away })
		s.restart(away)
		s.until(time.Minute, "it has moves", func() bool { return len(s.Catalog().Moves) > 0 })
		_, err := s.node(other).Cluster.Update(context.Background(), func(c *placement.Catalog) error {
			c.Moves = nil
			for i, slot := range before {
				if seat := slot.SeatOf(id); seat != 0 {
					c.Moves = append(c.Moves, placement.Move{Place: raftgroup.Place{Slot: i, Seat: seat}, To: id})
				}
			}
			return nil
		})
		s.must(err)
		claimed := false
		s.drop(func(f sim.Frame) bool {
			claimed = claimed || (f.Lane == peer.Replication && bytes.Contains(f.Data, []byte(`"Filling"`)))
			return claimed && f.To == away
		})
		s.until(time.Minute, "it has claimed seats", func() bool { return s.Catalog().SeatsOf(id) > 0 })
		s.CutPower(away)
		taken, err := raftgroup.SeatsTaken(s.Machines[away].Disk, len(before))
		s.must(err)
		if slices.Max(taken) != 0 {
			s.failf("its disk says that it has taken the seats %v", taken)
		}
		s.heal()
		s.placed()
		s.expect(away, eventual, 2, keys...)
	})
}
