package raftgroup

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/doubt"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// groupTable has the awake groups. It wakes them from their records, and sees
// that what other seats lack of them is on disk before they sleep.
type groupTable struct {
	engine  kv.Reader
	store   *logstore.Store
	seats   *seating.Table
	doubts  *doubt.Table
	sweeper *progress.Sweeper
	limits  Limits
	// now is when the round began.
	now time.Duration

	byID map[ID]*group
	// awake has the same groups, in an order that replays.
	awake []*group
	// scheduled are those that may have something to do in this round.
	scheduled []*group
}

func newGroupTable(engine kv.Reader, store *logstore.Store, seats *seating.Table, doubts *doubt.Table, limits Limits, now time.Duration) *groupTable {
	return &groupTable{
		engine: engine, store: store, seats: seats, doubts: doubts, sweeper: progress.NewSweeper(len(seats.Slots), limits.CatchUpGroups),
		limits: limits, now: now, byID: map[ID]*group{},
	}
}

// find returns a group's slot, and the group if it is awake.
func (t *groupTable) find(id ID) (*group, *seating.Local) {
	if g := t.byID[id]; g != nil {
		return g, g.slot
	}
	return nil, t.seats.Of(id)
}

// load returns a group of a slot that this node holds, reading its record if it is asleep.
func (t *groupTable) load(id ID, s *seating.Local) *group {
	if g := t.byID[id]; g != nil {
		return g
	}
	return t.wake(id, s, t.readRecord(id, s))
}

func (t *groupTable) wake(id ID, s *seating.Local, record Record) *group {
	g := &group{Group: t.store.NewGroup(id, s.Index, record), slot: s}
	g.retry.Progressed(t.now)
	for seat := range s.Others {
		if !g.Owed.Has(seat) {
			g.peers.NoteApplied(seat, g.Applied.Index)
		}
	}
	t.byID[id] = g
	t.awake = append(t.awake, g)
	return g
}

func (t *groupTable) readRecord(id ID, s *seating.Local) Record {
	record, found, err := logstore.FindRecord(t.engine, id)
	loop.Must(err)
	if !found {
		record = logstore.UnbornIn(s)
	}
	t.doubts.Disown(&record, s)
	return record
}

// peek returns a group's record and last entry without waking it.
func (t *groupTable) peek(id ID, s *seating.Local) (Record, Position) {
	if g := t.byID[id]; g != nil {
		return g.Record, g.Log.Last()
	}
	record := t.readRecord(id, s)
	return record, record.Applied
}

// Report implements read.Replica.
func (t *groupTable) Report(id ID, s *seating.Local) (own read.Report, installing bool) {
	record, last := t.peek(id, s)
	own = reportOf(&record, last, s)
	own.Adrift = t.doubts.Adrift(s)
	return own, record.Installing != 0
}

// schedule has the group served in this round.
func (t *groupTable) schedule(g *group) {
	if !g.scheduled {
		g.scheduled = true
		t.scheduled = append(t.scheduled, g)
	}
}

func (t *groupTable) anyScheduled() bool { return len(t.scheduled) > 0 }

// drainScheduled serves the scheduled groups, and those that serving them schedules.
func (t *groupTable) drainScheduled(serve func(*group)) {
	for i := 0; i < len(t.scheduled); i++ {
		g := t.scheduled[i]
		serve(g)
		g.scheduled, t.scheduled[i] = false, nil
	}
	t.scheduled = t.scheduled[:0]
}

// learnCommit notes that an entry is committed. Any seat's word is good for that.
func (t *groupTable) learnCommit(g *group, committed Position) {
	if g.Applied.Before(committed) && g.committed.Before(committed) {
		g.committed = committed
		t.schedule(g)
	}
}

// remove lets go of the groups for which a test, made once for each and in order, holds.
func (t *groupTable) remove(goes func(*group) bool) {
	t.awake = slices.DeleteFunc(t.awake, func(g *group) bool {
		if !goes(g) {
			return false
		}
		t.endCatchUp(g)
		g.node = nil
		delete(t.byID, g.ID)
		return true
	})
}

func (t *groupTable) replayJournal() {
	loop.Must(t.store.ReplayJournal(t.seats, func(id ID) *logstore.Group { return &t.load(id, t.seats.Of(id)).Group }))
	for _, g := range t.awake {
		// What the other seats had said was known only in memory.
		g.peers, g.unannounced = progress.Peers{}, true
	}
}

// trimJournal deletes the rows that no awake group needs.
func (t *groupTable) trimJournal(end uint64) {
	for _, g := range t.awake {
		if len(g.Log.Entries) > 0 {
			end = min(end, g.Log.Entries[0].Row)
		}
	}
	t.store.TrimJournal(end)
}
