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
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// emptied returns a group that has had a long life, and is empty and asleep.
func (s *script) emptied(home int) group {
	g := s.groupAt(home)
	for n := range 5 {
		s.put(home, g.Key, int64(n+1))
	}
	s.must(s.write(home, remove(g.Key)))
	s.settle()
	return g
}

// giveUpHistory makes every empty group due, and starts nothing. Each group first drops its outcomes.
func (s *script) giveUpHistory() {
	s.leap(20 * time.Minute)
	s.sleep(62 * time.Second)
	s.changeCatalog(0, func(c *placement.Catalog) { c.Floor = s.node(0).Clock.Now() })
}

func (s *script) reclaim(via int) {
	s.must(s.node(via).Sweeps.Records.ReclaimNow(context.Background()))
}

func (s *script) hasRecord(i int, g group) bool {
	_, found, err := s.Machines[i].Disk.Get(kv.Records.Key(string(g.id)))
	s.must(err)
	return found
}

func (s *script) expectRecords(g group, want bool) {
	for i, m := range s.Machines {
		if m.Node != nil && m.Node.Host.Holdings().HasGroup(g.id) && s.hasRecord(i, g) != want {
			s.failf("node %d has a record: %t", i, !want)
		}
	}
}

func (s *script) retired(i int) bool {
	lists, err := s.node(i).Host.Retired(context.Background())
	s.must(err)
	return len(lists) > 0
}

// retiring starts an attempt on node 0, and returns once every seat has retired the group and the catalog has yet to decide.
func (s *script) retiring() (decide func()) {
	decide = s.withhold(func(f sim.Frame) bool { return f.Lane == peer.Bulk && f.To == 0 })
	n := s.node(0)
	s.Machines[0].Process.Go(func() { _ = n.Sweeps.Records.ReclaimNow(context.Background()) })
	s.until(time.Second, "all have retired the group", func() bool { return s.retired(0) && s.retired(1) && s.retired(2) })
	s.sleep(100 * time.Millisecond)
	return decide
}

func TestEmptyGroupLosesItsRecordOnceItsHistoryHasExpired(t *testing.T) {
	playOnce(t, 1, trial.Shape{Nodes: 4, Factor: 3}, func(s *script) {
		g, parent, reserved := s.emptied(1), s.newGroup(), s.newGroup()
		s.must(s.write(0, set(parent.Key, 1), set(parent.child(1), 1)))
		s.must(s.write(0, remove(parent.Key)))
		allocated, err := call(s, s.Client(0).AllocateIds, &pb.AllocateIdsRequest{ProjectId: project, Keys: []*pb.Key{keyOf(reserved.Path[0], &pb.Key_PathElement{Kind: kind})}})
		s.must(err)
		_, err = call(s, s.Client(0).ReserveIds, &pb.ReserveIdsRequest{ProjectId: project, Keys: allocated.GetKeys()})
		s.must(err)
		s.leap(50 * time.Minute)
		s.sleep(62 * time.Second)
		s.expectRecords(g, true)
		s.leap(20 * time.Minute)
		s.sleep(62 * time.Second)
		s.expectRecords(g, false)
		s.expectRecords(parent, true)
		s.expectRecords(reserved, true)

		elections := s.node(1).Host.Counters.Campaigns.Load()
		s.put(1, g.Key, 7)
		s.converge(1, g.Key, 7)
		fresh := s.groupAt(1)
		s.put(1, fresh.Key, 7)
		if record := s.record(1, g); record.Applied != s.record(1, fresh).Applied || s.node(1).Host.Counters.Campaigns.Load() != elections {
			s.failf("the group was born again as %+v", record)
		}
	})
}

func TestNoRecordGoesWhileASeatIsAwayOrBehind(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g := s.emptied(0)
		s.giveUpHistory()
		s.CutPower(2)
		s.reclaim(0)
		s.expectRecords(g, true)
		s.heal()
		s.sleep(time.Second)

		// The home has not heard of the group's new entity.
		s.CutPower(0)
		s.put(1, g.Key, 7)
		s.drop(func(f sim.Frame) bool { return f.To == 0 && raftOf(g, f) })
		s.restart(0)
		s.sleep(2 * time.Second)
		s.reclaim(0)
		s.expectRecords(g, true)
		s.heal()
		s.expect(0, strong, 7, g.Key)
	})
}

func TestWriteToARetiredGroupOutlastsAnyEndOfTheAttempt(t *testing.T) {
	for name, end := range map[string]func(s *script, decide func()){
		"it is reclaimed":       func(_ *script, decide func()) { decide() },
		"the home dies":         func(s *script, _ func()) { s.CutPower(0) },
		"a seat dies":           func(s *script, decide func()) { s.CutPower(2); decide() },
		"a seat restarts first": func(s *script, decide func()) { s.CutPower(2); s.restart(2); decide() },
	} {
		t.Run(name, func(t *testing.T) {
			playOnce(t, 1, three, func(s *script) {
				g := s.emptied(0)
				s.giveUpHistory()
				decide := s.retiring()
				wait := s.meanwhile(func() { s.put(1, g.Key, 7) })
				s.expect(1, strong, 0, g.Key)
				s.sleep(100 * time.Millisecond)
				end(s, decide)
				wait()
				s.heal()
				for via := range 3 {
					s.expect(via, strong, 7, g.Key)
				}
			})
		})
	}
}

func TestFramesOfAnEarlierLifeAreIgnored(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g := s.groupAt(0)
		// The first appends to one seat are delayed, and their resends get through.
		delaying := true
		release := s.withhold(func(f sim.Frame) bool { return delaying && f.To == 2 && raftOf(g, f) })
		s.put(0, g.Key, 1)
		delaying = false
		s.must(s.write(0, remove(g.Key)))
		s.sleep(3 * time.Second)
		s.giveUpHistory()
		s.reclaim(0)
		s.expectRecords(g, false)
		release()
		s.sleep(time.Second)
		s.expectRecords(g, false)
		s.expect(2, strong, 0, g.Key)
	})
}

func TestCopyFromBeforeAReclaimingIsThrownAway(t *testing.T) {
	playOnce(t, 1, smallPages(trial.Shape{Nodes: 3, Slots: 4}), func(s *script) {
		var groups []group
		for range 60 {
			groups = append(groups, s.newGroup())
			s.put(0, groups[len(groups)-1].Key, 1)
		}
		// A new node copies a group, and dies before it takes its seat.
		joiner, copied := s.Add(), -1
		s.restart(joiner)
		for end := s.World.Now() + time.Minute; copied < 0; s.sleep(100 * time.Microsecond) {
			copied = slices.IndexFunc(groups, func(g group) bool { return s.hasRecord(joiner, g) })
			if s.World.Now() > end {
				s.failf("nothing was copied")
			}
		}
		g := groups[copied]
		home := g.seats[0]
		s.must(s.Machines[joiner].Disk.Sync())
		s.CutPower(joiner)
		s.must(s.write(home, remove(g.Key)))
		s.until(time.Minute, "the move is called off", func() bool { return s.node(home).Member.Catalog().Moving() == 0 })
		s.giveUpHistory()
		s.reclaim(home)
		s.expectRecords(g, false)
		s.heal()
		s.drain(home, g.seats[1]) // So the new node gets a seat in every slot.
		s.expectRecords(g, false)
		s.expect(joiner, strong, 0, g.Key)
	})
}

func TestRecoveryPrefersANewLifeToALongerOldOne(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g := s.emptied(0)
		s.giveUpHistory()
		decide := s.retiring()
		s.CutPower(2)
		decide()
		s.put(0, g.Key, 7)
		if s.record(0, g).Applied.Index >= s.record(2, g).Applied.Index {
			s.failf("the group was not reclaimed")
		}
		s.recoverFrom(2, 0)
		s.expect(0, strong, 7, g.Key)
	})
}

func (s *script) purge(via int) {
	s.must(s.node(via).Sweeps.Purges.Begin(context.Background()))
	s.untilPurged(via)
}

func (s *script) untilPurged(via int) {
	for end := s.World.Now() + 30*time.Second; s.node(via).Member.Catalog().Purging(); s.sleep(50 * time.Millisecond) {
		if s.World.Now() > end {
			s.failf("the purge stands at %+v", s.node(via).Sweeps.Purges.Status(context.Background()))
		}
	}
}

// traceOn returns the key of a row that has a marker in it, or nil.
func (s *script) traceOn(m *trial.Machine, marker string) (row []byte) {
	s.must(kv.Scan(m.Disk, nil, func(key, value []byte) error {
		if bytes.Contains(key, []byte(marker)) || bytes.Contains(value, []byte(marker)) {
			row = bytes.Clone(key)
		}
		return nil
	}))
	return row
}

func (s *script) expectNoTrace(marker string) {
	for i, m := range s.Machines {
		if row := s.traceOn(m, marker); row != nil {
			s.failf("node %d has the row %q", i, row)
		}
	}
}

func TestPurgeLeavesNoRowOfWhatWasDeleted(t *testing.T) {
	play(t, trial.Shape{Nodes: 4, Factor: 3, Settings: lockingRules}, func(s *script) {
		const marker = "erase-me"
		kept, root := s.newGroup(), keyOf(named(marker))
		child := keyOf(kept.Path[0], named(marker))
		for range 6 {
			s.transact(1, root, child, kept.Key)
		}
		s.refused(s.write(0, insert(child, 1)), dberr.Exists, "")
		before := s.put(0, kept.child(1), 1)
		s.sum(2, asOf(before), nil)
		s.must(s.commit(1, s.lock(1, root, child), remove(root), remove(child)))
		stop := s.keepBusy(3, s.newGroup(), 20*time.Millisecond)
		s.purge(2)
		stop()
		s.expectNoTrace(marker)
		s.expect(0, strong, 6, kept.Key)
		_, err := s.tryRead(0, asOf(before), root)
		s.refused(err, dberr.Precondition, "too old")
	})
}

func TestPurgeWaitsForAnAbsentMemberAndThenFinishes(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		root := keyOf(named("erase-me"))
		s.put(0, root, 1)
		s.settle()
		first, other := s.deleter()
		s.CutPower(first)
		s.must(s.write(other, remove(root)))
		s.sleep(time.Second)
		s.must(s.node(other).Sweeps.Purges.Begin(context.Background()))
		s.sleep(5 * time.Second)
		for _, via := range []int{other, 3 - first - other} { // One of the two works on it, and the other must ask.
			status := s.node(via).Sweeps.Purges.Status(context.Background())
			if status.Done || len(status.Absent) != 1 || !strings.Contains(status.Remains, status.Absent[0]+" is out of reach") {
				s.failf("on node %d the purge stands at %+v", via, status)
			}
		}
		s.heal()
		s.untilPurged(other)
		s.expectNoTrace("erase-me")
	})
}

func TestTransactionsDoNotOutliveAPurge(t *testing.T) {
	for _, shape := range []trial.Shape{three, firestore} {
		playOnce(t, 1, shape, func(s *script) {
			g, other := s.groupAt(0), s.groupAt(1)
			s.put(0, g.Key, 1)
			stale, done := s.lock(1, g.Key), s.lock(1, other.Key)
			s.must(s.commit(1, done, increment(other.Key)))
			s.must(s.write(0, remove(g.Key)))
			s.purge(0)
			s.expectRecords(g, false)
			s.refused(s.commit(1, stale, set(g.Key, 2)), dberr.Aborted, "purge")
			for via := range 3 {
				s.refused(s.commit(via, done, increment(other.Key)), dberr.Unknown, "too old")
			}
			if got := s.read(2, strong, g.Key, other.Key); !slices.Equal(got, []int64{0, 1}) {
				s.failf("the entities hold %v", got)
			}
		})
	}
}

func TestCopyOfACommitThatIsDelayedAcrossAPurgeIsNotAppliedAgain(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g, delayed := s.groupAt(0), false
		release := s.withhold(func(f sim.Frame) bool {
			first := !delayed && f.From == 1 && f.Lane == peer.Calls && g.in(f)
			delayed = delayed || first
			return first
		})
		s.must(s.write(1, increment(g.Key)))
		s.purge(0)
		release()
		s.sleep(time.Second)
		s.expect(2, strong, 1, g.Key)
	})
}

func TestPurgeIsRefusedDuringABackup(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		ctx := context.Background()
		s.must(s.write(0, heavy(s.newGroup().Key, 700<<10), heavy(s.newGroup().Key, 700<<10), heavy(s.newGroup().Key, 700<<10)))
		snapshot, err := s.node(1).Service.Snapshot(ctx, opsapi.Selection{})
		s.must(err)
		page, err := s.node(1).Service.Scan(ctx, opsapi.Scan{At: snapshot.At})
		s.must(err)
		s.refused(s.node(0).Sweeps.Purges.Begin(ctx), dberr.Precondition, "a backup is running")
		for len(page.Next) > 0 {
			page, err = s.node(1).Service.Scan(ctx, opsapi.Scan{At: snapshot.At, From: page.Next})
			s.must(err)
		}
		s.purge(0)
	})
}

// A reclaimed group seems never to have been written, and so to be as the transaction's query found it.
func TestLockingReadDoesNotMissAGroupThatWasEmptiedAndPurged(t *testing.T) {
	playOnce(t, 1, locking, func(s *script) {
		queried, other := s.groupAt(0), s.groupAt(1)
		s.put(0, queried.child(1), 1)
		h := s.begin(1)
		s.expectSum(1, h.reading(), queried.Key, 1)
		s.CutPower(0) // The leader forgets the query's locks.
		s.heal()
		s.must(s.write(0, remove(queried.child(1))))
		s.put(0, other.Key, 1)
		s.purge(0)
		s.expectRecords(queried, false)
		_, err := s.tryRead(1, h.reading(), other.Key)
		s.refused(err, dberr.Aborted, "purge")
	})
}

// The reader's node does not hold the group, and has yet to hear of the floor under which it was reclaimed.
func TestLockingReadOfANodeThatIsBehindOnTheFloor(t *testing.T) {
	playOnce(t, 1, trial.Shape{Nodes: 4, Factor: 3, Settings: lockingRules}, func(s *script) {
		queried, other := s.groupAt(0), s.groupAt(0)
		reader := slices.IndexFunc([]int{0, 1, 2, 3}, func(i int) bool { return !slices.Contains(queried.seats, i) })
		s.put(0, queried.child(1), 1)
		h := s.begin(reader)
		s.expectSum(reader, h.reading(), queried.Key, 1)
		s.CutPower(0) // The leader forgets the query's locks.
		s.heal()
		s.must(s.write(0, remove(queried.child(1))))
		s.put(0, other.Key, 1)
		s.settle()

		s.drop(func(f sim.Frame) bool { return f.To == reader && bytes.Contains(f.Data, []byte(`"Floor"`)) })
		_, err := s.node(0).Member.Update(context.Background(), func(c *placement.Catalog) error {
			c.BeginPurge(s.node(0).Clock.Now())
			return nil
		})
		s.must(err)
		s.sleep(3 * time.Second)
		home := s.node(0)
		s.Machines[0].Process.Go(func() { _ = home.Sweeps.Records.ReclaimNow(context.Background()) })
		s.sleep(time.Second)
		s.expectRecords(queried, false)
		if floor := s.node(reader).Member.Catalog().Floor; floor != 0 {
			s.failf("the reader's node has heard of the floor")
		}
		_, err = s.tryRead(reader, h.reading(), other.Key)
		s.refused(err, dberr.Aborted, "purge")
		s.heal()
	})
}

// What a node has deleted may be in no file yet, and is back after it loses power.
func TestPurgeStartsAgainIfAMemberRestartsBetweenItsStages(t *testing.T) {
	play(t, three, func(s *script) {
		root := keyOf(named("erase-me"))
		s.put(0, root, 1)
		s.must(s.write(0, remove(root)))
		s.settle()
		scrubbing := -1
		release := s.withhold(func(f sim.Frame) bool {
			picked := scrubbing < 0 && bytes.Contains(f.Data, []byte(`"Stage":"files"`))
			if picked {
				scrubbing = f.To
			}
			return picked
		})
		s.must(s.node(0).Sweeps.Purges.Begin(context.Background()))
		s.until(30*time.Second, "the second member is told to scrub", func() bool { return scrubbing >= 0 })
		first, _ := s.deleter()
		last := 3 - first - scrubbing
		s.CutPower(last)
		s.restart(last)
		s.sleep(time.Second)
		release()
		s.untilPurged(first)
		s.expectNoTrace("erase-me")
	})
}

// Nobody could end the attempt, so writes to its groups would wait for the catalog's node.
func TestNoGroupIsRetiredWhileTheCatalogIsOutOfReach(t *testing.T) {
	playOnce(t, 1, trial.Shape{Nodes: 2, Factor: 1}, func(s *script) {
		keeper := 0
		if s.node(0).Member.Catalog().Slots[raftgroup.SystemSlot].Seats[0] != s.node(0).Endpoint.ID() {
			keeper = 1
		}
		other := 1 - keeper
		g := s.emptied(other)
		s.giveUpHistory()
		s.CutPower(keeper)
		s.sleep(time.Second)
		_ = s.node(other).Sweeps.Records.ReclaimNow(context.Background())
		s.put(other, g.Key, 7)
	})
}
