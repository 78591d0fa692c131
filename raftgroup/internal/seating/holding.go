package seating

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// Stage says what a node's rows of a slot amount to. Its values are part of the stored format.
type Stage uint8

// The stages. A slot passes from Empty through Copying, Seated and Dropping.
const (
	// Empty means that there are no rows.
	Empty Stage = iota
	// copyingWithoutHistory is format 1's Copying. Such rows are read as Dropping, and so are copied afresh.
	copyingWithoutHistory
	// Seated rows are a seat's. This is stored last, and withdrawn first.
	Seated
	// Dropping rows are on their way out.
	Dropping
	// Copying rows are committed, but may lack any group or any entry.
	Copying
)

// Holding is what a node stores of one slot. The catalog says which seats a node
// should fill; only this says that it does.
type Holding struct {
	Stage Stage
	Seat  Seat
	// JournalFrom is where the journal stood when the seat was taken. Older rows are of an earlier stay.
	JournalFrom uint64
	// Elects is what Slot.Elects must become, now that the seat is taken.
	Elects bool
	// TakenAt is zero, but for a seat that was taken in format 1, when rows came without their history.
	TakenAt hlc.Timestamp
	// Reclaimed is the Slot.Reclaimed that the rows belong to. It is stored apart.
	Reclaimed uint64
}

// AppendWire appends the stored form.
func (h *Holding) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, h.Stage)
	b = wire.AppendUint(b, h.Seat)
	b = wire.AppendUint(b, h.JournalFrom)
	b = wire.AppendBool(b, h.Elects)
	return wire.AppendUint(b, h.TakenAt)
}

// ReadWire reads what AppendWire wrote.
func (h *Holding) ReadWire(r *wire.Reader) {
	h.Stage = Stage(r.Uint())
	h.Seat = Seat(r.Uint())
	h.JournalFrom = r.Uint()
	h.Elects = r.Bool()
	h.TakenAt = hlc.Timestamp(r.Int())
	if h.Stage == copyingWithoutHistory {
		*h = Holding{Stage: Dropping}
	}
}

// Holdings is what a node answers for at one moment. It is never changed: a new
// one is published before any slot's rows are dropped and after any are complete.
// So a view opened between two loads of the same Holdings has those slots whole.
type Holdings struct {
	// Layout is the one in force, without the Filling of seats known to be taken.
	Layout Layout
	// Stampers counts the nodes that a cut must ask.
	Stampers int
	slots    []Holding
	has      []bool
}

// Has reports whether the node has taken a seat in a slot, and still fills it. It may be shut out.
func (h *Holdings) Has(slot int) bool { return h.has[slot] }

// HasGroup is Has for a group's slot.
func (h *Holdings) HasGroup(group GroupID) bool { return h.has[h.Layout.Index(group)] }

// TakenAt returns the earliest time at which the node can tell what a slot held.
func (h *Holdings) TakenAt(slot int) hlc.Timestamp { return h.slots[slot].TakenAt }

// Elects returns what Slot.Elects must become for a slot in which this node has taken the home's seat.
func (h *Holdings) Elects(slot int) bool { return h.slots[slot].Elects }

// Reclaimed returns the Slot.Reclaimed that the node's rows of a slot belong to.
func (h *Holdings) Reclaimed(slot int) uint64 { return h.slots[slot].Reclaimed }

// Copying reports whether the node has begun to copy a slot, and has not taken its seat.
func (h *Holdings) Copying(slot int) bool { return h.slots[slot].Stage == Copying }

// Surplus lists the slots of which a node has rows that it has no use for. coming are the seats that it is to copy for.
func (h *Holdings) Surplus(self peer.NodeID, placed Layout, coming []Place) (slots []int) {
	for i, held := range h.slots {
		switch {
		case held.Stage == Empty:
		case held.Stage == Copying && held.Reclaimed != placed[i].Reclaimed:
			slots = append(slots, i)
		case held.Stage != Dropping && placed[i].Node(held.Seat) == self:
		case held.Stage == Seated && placed[i].Filling.From == self:
		case held.Stage == Copying && slices.Contains(coming, Place{i, held.Seat}):
		default:
			slots = append(slots, i)
		}
	}
	return slots
}
