package seatcopy

import (
	"cmp"

	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// merge returns what a seat's record becomes when it hears of another copy.
// exact says that the copy is this same seat's, as its last holder had it.
//
// Otherwise nobody knows what the seat has promised. So it takes the highest
// term, counts its vote in that term as spent, and does not lead it.
func merge(ours, theirs logstore.Record, seat seating.Seat, exact bool) logstore.Record {
	switch {
	case exact && theirs.Term >= ours.Term:
		ours.Term, ours.Vote, ours.Lead = theirs.Term, theirs.Vote, theirs.Lead
	case !exact:
		if theirs.Term > ours.Term || (theirs.Term == ours.Term && ours.Lead == 0) {
			ours.Term, ours.Lead = theirs.Term, theirs.Lead
		}
		if ours.Lead == seat {
			ours.Lead = 0
		}
		ours.Vote = cmp.Or(ours.Lead, seat)
	}
	// A seat that one copy knows to have applied a position has applied it.
	theirs.Owed.Remove(seat)
	switch {
	case ours.Applied.Index < theirs.Applied.Index:
		ours.Applied, ours.Owed = theirs.Applied, theirs.Owed
	case ours.Applied.Index == theirs.Applied.Index:
		ours.Owed &= theirs.Owed
	}
	return ours
}

// change is what a copy does to one group.
type change struct {
	id            seating.GroupID
	slot          int
	before, after logstore.Record
	// stored says that the group may have rows here already.
	stored bool
	// cursor is where its next chunk starts, and basisBytes how many of its rows are worth offering for that.
	cursor     []byte
	basisBytes int
	// received counts the bytes of rows that have been sent for it.
	received int
}

func (c *change) isBehind() bool {
	return c.after.Applied != c.before.Applied || c.before.Installing != 0
}

func (c *change) altersRecord() bool {
	return c.after.Term != c.before.Term || c.after.Vote != c.before.Vote || c.after.Lead != c.before.Lead || c.after.Owed != c.before.Owed
}

// stage completes the change.
func (c *change) stage(store *logstore.Store) {
	if c.before.Installing != 0 {
		store.Batch().Delete(partialKey(c.id))
	}
	c.after.Installing = 0
	c.save(store, c.after)
}

func (c *change) save(store *logstore.Store, record logstore.Record) {
	store.StageDebts(c.slot, c.id, c.before.Owed, record.Owed)
	store.StageRecord(c.id, &record)
	c.before = record
}
