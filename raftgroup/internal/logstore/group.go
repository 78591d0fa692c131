package logstore

import (
	"slices"

	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Group is the stored state of a group that is in memory. It must not be copied once it is dirty.
type Group struct {
	ID seating.GroupID
	Record
	// Log changes only through Write, KeepApplied and DropTo.
	Log raftlog.Tail

	store *Store
	slot  int
	dirty bool
	// rowsIn is the flush that will show the rows that the state machine last staged.
	rowsIn    uint64
	installAt installCursor
}

// NewGroup returns the state of a group of a slot, with nothing in its log past the record.
func (s *Store) NewGroup(id seating.GroupID, slot int, record Record) Group {
	return Group{ID: id, Record: record, Log: raftlog.Tail{Before: record.Applied}, store: s, slot: slot}
}

// MarkDirty has the next flush write the group's record.
func (g *Group) MarkDirty() {
	if !g.dirty {
		g.dirty = true
		g.store.dirty = append(g.store.dirty, g)
	}
}

// AllApplied reports whether this seat has applied all of its log.
func (g *Group) AllApplied() bool { return g.Applied.Index == g.Log.Last().Index }

// Write replaces the group's log after before, in memory and in the journal. It takes over entries.
func (g *Group) Write(before raftlog.Position, entries []raftlog.Entry) {
	g.store.journal.add(g.ID, before, entries)
	g.Log.Replace(before, entries)
}

// Rewrite puts the whole tail in the journal again, so that its older rows can go.
func (g *Group) Rewrite() { g.Write(g.Log.Before, slices.Clone(g.Log.Entries)) }

// NoteRowsStaged says that the state machine has staged rows of the group.
func (g *Group) NoteRowsStaged() { g.rowsIn = g.store.flushes }

// FlushRows flushes, if need be, so that the state machine can read all that it has staged for the group.
func (g *Group) FlushRows() error {
	if g.rowsIn == g.store.flushes {
		return g.store.Flush()
	}
	return nil
}
