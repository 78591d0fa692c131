package scenario

import (
	"context"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

// expiring is set for an entity that holds 1, and ends some time from now. Its time is not indexed.
func (s *script) expiring(key *pb.Key, in time.Duration) *pb.Mutation {
	m := set(key, 1)
	m.GetUpsert().Properties["ends"] = &pb.Value{ValueType: &pb.Value_TimestampValue{TimestampValue: timestamppb.New(s.process.Wall().Add(in))}, ExcludeFromIndexes: true}
	return m
}

func (s *script) setTTL(via int) {
	s.must(s.node(via).Sweeps.TTL.Set(context.Background(), placement.TTLPolicy{Kind: kind, Property: "ends"}))
}

func (s *script) untilGone(via int, limit time.Duration, keys ...*pb.Key) {
	for end := s.World.Now() + limit; slices.Max(s.read(via, strong, keys...)) != 0; s.sleep(100 * time.Millisecond) {
		if s.World.Now() > end {
			s.failf("an entity is still there after %v", limit)
		}
	}
}

func (s *script) skew(machine int, by time.Duration) {
	m := s.Machines[machine]
	m.Skew += by
	m.Process.Skew = m.Skew
}

func (s *script) changeCatalog(via int, change func(*placement.Catalog)) {
	catalog, err := s.node(via).Member.Update(context.Background(), func(c *placement.Catalog) error {
		change(c)
		return nil
	})
	s.must(err)
	s.must(s.node(via).Member.Spread(context.Background(), catalog))
}

func TestEntitiesExpireOnTimeWhateverTheCeiling(t *testing.T) {
	shape := trial.Shape{Nodes: 5, Factor: 3, Settings: placement.Settings{CommitRate: 0.001, CommitBurst: 1}}
	play(t, shape, func(s *script) {
		older, soon, later, lasting := s.newGroup(), s.newGroup(), s.newGroup(), s.newGroup()
		s.must(s.write(0, s.expiring(older.Key, -time.Hour), set(older.child(1), 1)))
		s.setTTL(1)
		s.must(s.write(2, s.expiring(soon.Key, 6*time.Second), s.expiring(later.Key, time.Hour), set(lasting.Key, 1)))
		s.sleep(5900 * time.Millisecond)
		s.expect(3, strong, 0, older.Key)
		s.expect(3, strong, 1, soon.Key)
		s.untilGone(3, 3*time.Second, soon.Key)

		behindTheScan := s.newGroup()
		s.must(s.write(0, s.expiring(behindTheScan.Key, -time.Hour)))
		s.untilGone(3, 6*time.Second, behindTheScan.Key)
		s.expect(4, strong, 1, older.child(1), later.Key, lasting.Key)
	})
}

func TestAnotherHolderExpiresTheEntitiesOfADeadNode(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.setTTL(0)
		s.must(s.write(0, s.expiring(g.Key, time.Second)))
		s.CutPower(0)
		s.untilGone(1, 10*time.Second, g.Key)
	})
}

func TestRenewalSavesAnEntityFromASweeperThatHasNotSeenIt(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.must(s.write(0, s.expiring(g.Key, -time.Hour)))
		s.converge(0, g.Key, 1)
		s.CutPower(0)
		s.put(1, g.child(1), 1)
		s.heal()
		s.converge(0, g.child(1), 1)
		s.drop(func(f sim.Frame) bool { return f.To == 0 && raftOf(g, f) })
		s.must(s.write(1, s.expiring(g.Key, time.Hour)))
		before := s.record(1, g).Applied
		s.setTTL(1)
		s.until(3*time.Second, "the stale replica's delete is applied", func() bool { return s.record(1, g).Applied != before })
		s.expect(1, strong, 1, g.Key)
	})
}

func TestOneWrongClockExpiresNothingEarly(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.setTTL(0)
		s.must(s.write(0, s.expiring(g.Key, time.Hour), s.expiring(g.child(1), time.Second)))
		s.skew(0, 24*time.Hour)
		s.untilGone(1, 4*time.Second, g.child(1))

		// With one right clock and one wrong, neither can be believed.
		s.CutPower(2)
		s.must(s.write(0, s.expiring(g.child(1), -time.Hour)))
		s.sleep(6 * time.Second)
		s.expect(1, strong, 1, g.Key, g.child(1))
		if !s.node(0).Sweeps.TTL.Paused.Load() {
			s.failf("the sweeper does not say that it has paused")
		}
		s.skew(0, -24*time.Hour)
		s.untilGone(1, 6*time.Second, g.child(1))
		s.expect(1, strong, 1, g.Key)
	})
}

func TestNothingExpiresOnceItsPolicyIsReportedRemoved(t *testing.T) {
	withdrawDuringADelete(t, func(s *script) {
		_, err := s.node(1).Sweeps.TTL.Remove(context.Background(), kind)
		s.must(err)
	})
}

// A command that was interrupted has changed the catalog, and has not waited.
func TestNothingExpiresOnceARepeatedRemovalFindsNoPolicy(t *testing.T) {
	withdrawDuringADelete(t, func(s *script) {
		s.changeCatalog(1, func(c *placement.Catalog) { c.RemoveTTL(kind) })
		if _, err := s.node(1).Sweeps.TTL.Remove(context.Background(), kind); !dberr.Is(err, dberr.NotFound) {
			s.failf("removing it again gives %v", err)
		}
	})
}

func withdrawDuringADelete(t *testing.T, withdraw func(*script)) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.must(s.write(0, s.expiring(g.Key, -time.Hour)))
		// Another seat comes to lead, so that the home's delete has to travel.
		s.CutPower(0)
		s.put(1, g.child(1), 1)
		s.heal()
		s.converge(0, g.child(1), 1)
		sent := false
		release := s.withhold(func(f sim.Frame) bool {
			delayed := f.From == 0 && g.in(f) && s.node(0).Member.Catalog().TTL != nil && f.Lane == peer.Calls
			sent = sent || delayed
			return delayed
		})
		s.setTTL(1)
		s.until(2*time.Second, "the delete is on its way", func() bool { return sent })
		withdraw(s)
		want := s.read(1, strong, g.Key)[0]
		release()
		s.sleep(2 * time.Second)
		s.expect(1, strong, want, g.Key)
		if rows, _ := s.stored(1, kv.CompositeIndex); rows > 0 {
			s.failf("the policy's index still has %d rows", rows)
		}
	})
}

func TestLockedEntityExpiresOnlyAfterItsTransaction(t *testing.T) {
	play(t, locking, func(s *script) {
		g := s.groupAt(0)
		s.must(s.write(0, s.expiring(g.Key, -time.Hour), s.expiring(g.child(1), -time.Hour)))
		other := s.groupAt(0)
		s.must(s.write(0, s.expiring(other.Key, -time.Hour)))
		h := s.lock(1, g.Key)
		s.setTTL(0)
		s.untilGone(2, 2*time.Second, other.Key)
		s.must(s.commit(1, h, s.expiring(g.Key, time.Hour)))
		s.untilGone(2, 6*time.Second, g.child(1))
		s.expect(2, strong, 1, g.Key)
	})
}

func TestNothingExpiresWhileTheClusterIsReadOnlyOrRestoring(t *testing.T) {
	for name, pause := range map[string]func(c *placement.Catalog, on bool){
		"read-only": func(c *placement.Catalog, on bool) { c.ReadOnly = on },
		"restoring": func(c *placement.Catalog, on bool) { c.Restoring = map[bool]string{true: "backup"}[on] },
	} {
		t.Run(name, func(t *testing.T) {
			playOnce(t, 1, three, func(s *script) {
				g := s.groupAt(0)
				s.setTTL(0)
				s.must(s.write(0, s.expiring(g.Key, time.Second)))
				s.changeCatalog(0, func(c *placement.Catalog) { pause(c, true) })
				before := s.record(0, g).Applied
				s.sleep(6 * time.Second)
				if s.record(0, g).Applied != before {
					s.failf("the group was written")
				}
				s.changeCatalog(0, func(c *placement.Catalog) { pause(c, false) })
				s.untilGone(1, 2*time.Second, g.Key)
			})
		})
	}
}

// populate stores entities that hold 1, in groups of ten.
func (s *script) populate(entities int) (keys []*pb.Key) {
	var mutations []*pb.Mutation
	for range entities / 10 {
		g := s.newGroup()
		for i := range 10 {
			keys, mutations = append(keys, g.child(i)), append(mutations, set(g.child(i), 1))
		}
	}
	for batch := range slices.Chunk(mutations, 500) {
		s.must(s.write(0, batch...))
	}
	return keys
}

func (s *script) beginDeletion(via int, order opsapi.DeletionOrder) uint64 {
	d, err := s.node(via).Sweeps.Deletions.Begin(context.Background(), order)
	s.must(err)
	return d.ID
}

func (s *script) deletion(via int, id uint64) placement.Deletion {
	return *s.node(via).Member.Catalog().Deletion(id)
}

// deleter returns the machine that runs bulk deletions, and another.
func (s *script) deleter() (first, other int) {
	id := s.node(0).Member.Catalog().Nodes[0].ID
	first = slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return m.Node.Endpoint.ID() == id })
	return first, (first + 1) % len(s.Machines)
}

func (s *script) untilSomeAreDeleted(on, of int) {
	s.until(3*time.Second, "some are deleted", func() bool {
		rows, _ := s.stored(on, kv.Entities)
		return rows < of-10
	})
}

var wholeKind = opsapi.DeletionOrder{Project: project, Kind: kind}

func TestABulkDeletionWhoseQueryIsRefusedEnds(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		var id uint64
		s.changeCatalog(0, func(c *placement.Catalog) {
			id = c.Version
			s.must(c.BeginDeletion(placement.Deletion{Query: []byte("no query")}))
		})
		s.until(5*time.Second, "the deletion ends", func() bool { return !s.deletion(0, id).Running() })
		if d := s.deletion(0, id); d.State != placement.DeletionFailed || d.Query != nil {
			s.failf("the deletion ended as %+v", d)
		}
	})
}

func TestBulkDeletionOutlivesItsNodeAndSparesLaterWrites(t *testing.T) {
	play(t, three, func(s *script) {
		keys, newborn := s.populate(1000), s.newGroup()
		first, other := s.deleter()
		order := wholeKind
		var err error
		order.Counted, err = s.node(other).Sweeps.Deletions.Count(context.Background(), order)
		s.must(err)
		s.must(s.write(0, set(keys[500], 10), set(newborn.Key, 100)))
		id := s.beginDeletion(other, order)
		s.untilSomeAreDeleted(other, len(keys))
		s.CutPower(first)
		s.until(30*time.Second, "the deletion ends", func() bool { return !s.deletion(other, id).Running() })
		s.expectSum(other, asOf(s.put(other, newborn.Key, 200)), nil, 210)
		if d := s.deletion(other, id); d.State != placement.DeletionDone || d.Expected != 1000 || d.Query != nil || d.Cursor != nil {
			s.failf("the deletion ended as %+v", d)
		}
	})
}

func TestBulkDeletionFindsWhatItsOwnReplicaLacks(t *testing.T) {
	play(t, three, func(s *script) {
		first, other := s.deleter()
		g := s.groupAt(other)
		s.drop(func(f sim.Frame) bool { return f.To == first && raftOf(g, f) })
		s.put(other, g.Key, 1)
		id := s.beginDeletion(other, wholeKind)
		s.sleep(2 * time.Second)
		s.heal()
		s.until(30*time.Second, "the deletion ends", func() bool { return !s.deletion(other, id).Running() })
		s.expect(other, strong, 0, g.Key)
	})
}

func TestBulkDeletionWaitsForALockedEntity(t *testing.T) {
	play(t, locking, func(s *script) {
		keys := s.populate(20)
		h := s.lock(1, keys[0])
		id := s.beginDeletion(0, wholeKind)
		s.sleep(3 * time.Second)
		s.expect(0, strong, 1, keys[0])
		s.must(s.rollback(1, h))
		s.until(3*time.Second, "the deletion ends", func() bool { return !s.deletion(0, id).Running() })
		if s.expectSum(0, strong, nil, 0); s.deletion(0, id).Deleted != 20 {
			s.failf("the deletion ended as %+v", s.deletion(0, id))
		}
	})
}

func TestCancelledDeletionDeletesNothingMore(t *testing.T) {
	play(t, firestore, func(s *script) {
		keys := s.populate(1500)
		_, other := s.deleter()
		id := s.beginDeletion(other, wholeKind)
		s.untilSomeAreDeleted(other, len(keys))
		d, err := s.node(other).Sweeps.Deletions.Cancel(context.Background(), id)
		s.must(err)
		left := s.sum(other, strong, nil)
		s.sleep(3 * time.Second)
		s.expectSum(other, strong, nil, left)
		if d.State != placement.DeletionCancelled || left == 0 || d.Deleted+left != 1500 {
			s.failf("%d are left after %+v", left, d)
		}
	})
}
