package raftgroup

import (
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
)

// An entry that another seat may lack moves from memory to disk, and is dropped only
// once that seat has applied it, or a debt stands in its place. See package progress.

// liveReserve is room past Limits.KeptBytes for log that a live seat is about to need. Absent seats
// can spend the whole budget, and a busy group's seat would then get one state transfer after another.
const liveReserve = 256 << 20

func (g *group) place(seat Seat) Place { return Place{Slot: g.slot.Index, Seat: seat} }

// trim forgets the log that every seat has applied, and moves to disk what a slow seat holds up.
// unapplied is what unappliedBytes returned.
func (t *groupTable) trim(g *group, unapplied uint64) {
	floor := g.Applied.Index
	for seat := range g.slot.Others {
		floor = min(floor, g.peers.Applied(seat))
	}
	if floor >= g.Log.Before.Index {
		// The journal has all that any seat lacks. A busy group must not wait for sleep to say so.
		g.DropKept()
		t.markDebts(g, floor)
		g.Log.DropTo(floor)
		if !g.retry.CatchUpRequested() {
			t.endCatchUp(g)
		}
	}
	if len(g.Log.Entries) == 0 {
		return
	}
	inMemory := 0
	for _, e := range g.Log.UpTo(g.Applied.Index) {
		inMemory += len(e.Data) + entryOverhead
	}
	pinned := t.store.JournalEnd() - g.Log.Entries[0].Row
	if pinned > t.limits.JournalBytes || inMemory > t.limits.TailBytes {
		t.recordDebts(g)
	}
	// Rewriting grows the journal too. Without room for that, tails would push each other
	// past the limit at every tick, and starve the syncs that they are waiting for.
	if pinned > t.limits.JournalBytes+2*unapplied && !g.AllApplied() {
		g.Rewrite()
	}
}

// entryOverhead is more than an entry takes beside its data.
const entryOverhead = 64

// unappliedBytes is at least what it would add to the journal to rewrite every unapplied entry.
func (t *groupTable) unappliedBytes() (size uint64) {
	for _, g := range t.awake {
		for _, e := range g.Log.After(g.Applied.Index) {
			size += uint64(len(g.ID) + len(e.Data) + entryOverhead)
		}
	}
	return size
}

// recordDebts makes the group's debt rows true, which frees the journal of its applied entries.
func (t *groupTable) recordDebts(g *group) {
	t.markDebts(g, g.Applied.Index)
	budget := t.limits.KeptBytes
	if g.Applied.Index > g.Log.Before.Index && g.leads() && g.feedsLiveSeat() {
		budget += liveReserve
	}
	g.KeepApplied(budget)
}

func (g *group) feedsLiveSeat() bool {
	for seat := range g.slot.Others {
		if (g.reaches(seat) || g.peers.Transferring().Has(seat)) && g.peers.NeedsLog(seat, g.Applied.Index) {
			return true
		}
	}
	return false
}

// markDebts gives a debt to just the seats that are not known to have applied an index.
func (t *groupTable) markDebts(g *group, index uint64) {
	for seat := range g.slot.Others {
		applied := g.peers.Applied(seat)
		switch behind := applied < index; {
		case behind && !g.Owed.Has(seat):
			g.Owe(seat, g.Log.FirstStamp(applied))
			t.sweeper.NoteDebt(g.place(seat))
		case !behind && g.Owed.Has(seat):
			g.ClearDebt(seat)
		}
	}
	for lost := Seat(len(g.slot.Seats) + 1); lost <= MaxSeats; lost++ {
		if g.Owed.Has(lost) {
			g.ClearDebt(lost)
		}
	}
}

// findDebts tells the sweeper of the stored debts.
func (t *groupTable) findDebts() {
	owed, err := logstore.Creditors(t.engine)
	loop.Must(err)
	for _, to := range owed {
		if t.seats.Slots[to.Slot].Own != 0 {
			t.sweeper.NoteDebt(to)
		}
	}
}

// requestCatchUp has this seat bring the live ones up to date, unless too many groups are at it.
func (t *groupTable) requestCatchUp(g *group) {
	g.catchingUp = g.catchingUp || t.sweeper.BeginCatchUp()
	if g.catchingUp {
		g.retry.RequestCatchUp()
	}
}

func (t *groupTable) endCatchUp(g *group) {
	if g.catchingUp {
		g.catchingUp = false
		t.sweeper.EndCatchUp()
	}
}
