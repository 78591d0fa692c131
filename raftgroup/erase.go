package raftgroup

import (
	"slices"

	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
)

// Erasure makes some groups as if they had never been written. It is how an emulator is reset.
//
// A group's record normally outlives its entities, since a group without one is
// at term 1 again. Erasing it is safe under a new epoch that no seat enters
// before it has erased too: a seat that remembers never hears from one that has forgotten.
type Erasure struct {
	// Epoch is the one that every slot but the system's entered for it.
	Epoch uint64
	Span  Span
}

// erase is one batch. It needs no sync: the catalog that asks for it is on disk, and Start repeats it.
func (h *Host) erase(e *Erasure) {
	if e == nil || h.store.Erased() >= e.Epoch {
		return
	}
	h.flush()
	h.watermarks.ChangeAll()
	for _, r := range h.reads.All() {
		if slices.ContainsFunc(r.Groups(), func(g read.Group) bool { return e.Span.Has(g.ID) }) {
			h.endRead(r, ErrErased)
		}
	}
	h.proposals.EndSpan(e.Span, ErrErased)
	h.receiver.Forget(e.Span)
	var survivors []*logstore.Group
	for _, g := range h.groups.awake {
		if !e.Span.Has(g.ID) {
			survivors = append(survivors, &g.Group)
			continue
		}
		h.makeUnborn(g)
	}
	loop.Must(h.config.Machine.Erase(h.store.Batch(), e.Span))
	loop.Must(h.store.Erase(e.Epoch, e.Span, survivors))
}

// makeUnborn empties a group in place, since a sync or a transfer may be about to report on it.
func (h *Host) makeUnborn(g *group) {
	*g = group{
		Group: h.store.NewGroup(g.ID, g.slot.Index, logstore.UnbornIn(g.slot)), slot: g.slot,
		scheduled: g.scheduled, syncing: g.syncing, held: g.held, catchingUp: g.catchingUp,
	}
	h.doubts.Disown(&g.Record, g.slot) // This may repeat what a crash undid, with a birth that was sent ahead.
}

// restartJournal follows a flush, and leaves the journal with nothing but the awake groups' tails.
func (h *Host) restartJournal() {
	awake := make([]*logstore.Group, len(h.groups.awake))
	for i, g := range h.groups.awake {
		awake[i] = &g.Group
	}
	h.store.RestartJournal(awake)
}
