package doubt

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// SlotEpoch is a slot under one epoch.
type SlotEpoch struct {
	Slot  int    `json:"slot"`
	Epoch uint64 `json:"epoch"`
}

// Question asks a node for a page of the groups in which the asker may lack an entry that it has.
type Question struct {
	Slots []SlotEpoch `json:"slots"`
	// From is where the last page ended, or nil for the first.
	From *Cursor `json:"from"`
}

// Cursor is a place among the debts: a group in the nth of a Question's slots.
type Cursor struct {
	// Incarnation is that of the witness which gave the first page. A restart may take a group
	// from the debts that are still to be listed back to the awake ones, which have been.
	Incarnation uint64 `json:"incarnation"`

	Nth   int    `json:"nth"`
	Group []byte `json:"group"`
}

// Answer is a page. Next is nil after the last.
type Answer struct {
	Groups [][]byte `json:"groups"`
	Next   *Cursor  `json:"next"`
}

// Witness is a node to ask, and the slots to ask it about.
type Witness struct {
	Node  peer.NodeID
	Slots []SlotEpoch
}

// Inquiry is one attempt to make some seats sure.
type Inquiry struct {
	Slots     []SlotEpoch
	Witnesses []Witness
}

// Plan returns an inquiry into the slots that are ready for one. A lost entry may be on any one seat, so
// all must answer, but for those whose absences are closed already: whatever only they have will be dropped.
func (t *Table) Plan() (in Inquiry) {
	for _, s := range t.seats.Slots {
		if !t.Unsure(s) || t.Adrift(s) || !s.Serving {
			continue
		}
		witnesses := slices.DeleteFunc(slices.Collect(s.Others), func(seat seating.Seat) bool { return t.seats.Absent(s, seat) })
		if slices.ContainsFunc(witnesses, func(seat seating.Seat) bool { return !s.Up(seat) }) {
			continue
		}
		slot := SlotEpoch{s.Index, s.Epoch}
		in.Slots = append(in.Slots, slot)
		for _, seat := range witnesses {
			in.ask(s.Node(seat), slot)
		}
	}
	return in
}

func (in *Inquiry) ask(node peer.NodeID, slot SlotEpoch) {
	i := slices.IndexFunc(in.Witnesses, func(w Witness) bool { return w.Node == node })
	if i < 0 {
		i, in.Witnesses = len(in.Witnesses), append(in.Witnesses, Witness{Node: node})
	}
	in.Witnesses[i].Slots = append(in.Witnesses[i].Slots, slot)
}

// InForce reports whether this node serves each of some slots under its epoch, from a disk that has been verified.
func (t *Table) InForce(slots []SlotEpoch) bool {
	return !slices.ContainsFunc(slots, func(named SlotEpoch) bool {
		if named.Slot < 0 || named.Slot >= len(t.slots) {
			return true
		}
		s := t.seats.Slots[named.Slot]
		return !s.Serving || s.Epoch != named.Epoch || !s.DiskVerified()
	})
}

// Conclude makes an inquiry's seats sure, unless an epoch has ended meanwhile. Every witness
// must have answered in full, and the terms of the groups that they named must be given up in the store.
func (t *Table) Conclude(in Inquiry) {
	if t.InForce(in.Slots) {
		for _, s := range in.Slots {
			t.slots[s.Slot] = doubt{}
		}
	}
}
