package seating

import (
	"slices"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/peer"
)

// Table is this node's part in every slot. One task owns it, but any may call Holdings.
type Table struct {
	Slots []*Local
	// Placed is the layout as the catalog has it, and Version is its version.
	Placed  Layout
	Version uint64
	// NodeSets has one slot for each set of nodes that serves any. It goes by the catalog
	// alone: a clock that a node reported before it took its seat must not count.
	NodeSets Layout
	// Stampers are the nodes that may be stamping or applying clients' entries under Placed.
	Stampers []peer.NodeID
	Peers    Peers

	// out are the nodes that are shut out of any slot, and absent those of them whose absences are closed.
	out, absent []peer.NodeID
	published   atomic.Pointer[Holdings]
}

// NewTable returns the table of a node with some stored holdings. With nil, the node
// has never run, and takes the seats that it was founded with. withheld may be nil.
func NewTable(placed Layout, stored []Holding, peers Peers, withheld Withheld) *Table {
	t, self := &Table{Peers: peers}, peers.ID()
	for i, slot := range placed {
		s := &Local{Index: i, self: self, peers: peers, withheld: withheld}
		if stored != nil {
			s.Held = stored[i]
		} else if seat := slot.SeatOf(self); seat != 0 && seat != slot.Filling.Seat {
			s.Held = Holding{Stage: Seated, Seat: seat}
		}
		t.Slots = append(t.Slots, s)
	}
	t.Adopt(placed)
	return t
}

// Of returns a group's slot.
func (t *Table) Of(group GroupID) *Local { return t.Slots[t.Placed.Index(group)] }

// Holdings returns what the node answers for now.
func (t *Table) Holdings() *Holdings { return t.published.Load() }

// Adopt works out this node's part in each slot, from a layout and the slots' holdings, and publishes that.
func (t *Table) Adopt(placed Layout) {
	now := &Holdings{Layout: slices.Clone(placed), slots: make([]Holding, len(placed)), has: make([]bool, len(placed))}
	for i, s := range t.Slots {
		s.Slot, s.Own = placed[i], 0
		if s.Held.Stage == Seated {
			s.Own = s.Held.Seat
		}
		s.ElectsBirths = s.Own == s.HomeSeat() && (s.Elects || s.Filling.Seat == s.Own)
		has := s.Own != 0 && s.Node(s.Own) == s.self && s.Held.Reclaimed == s.Reclaimed
		if s.Filling.Since == s.takenSince || (has && s.Filling.Seat == s.Own) {
			s.Filling = Filling{}
		}
		s.Serving = has && s.Active(s.self)
		now.Layout[i], now.slots[i], now.has[i] = s.Slot, s.Held, has
	}
	t.Placed, t.Version, t.NodeSets = placed, placed.Version(), placed.distinct()
	t.Stampers, t.out = placed.stampersAndOut()
	now.Stampers = len(t.Stampers)
	t.published.Store(now)
}

// CloseAbsences says which of the nodes that Placed shuts out have nothing more that can commit.
func (t *Table) CloseAbsences(absent []peer.NodeID) { t.absent = absent }

// Absent reports whether a seat is shut out, and has nothing more that can commit.
func (t *Table) Absent(s *Local, seat Seat) bool {
	return slices.Contains(s.Out, s.Node(seat)) && slices.Contains(t.absent, s.Node(seat))
}

// AnyAbsenceOpen reports whether a node is shut out, and may still have entries that will commit.
func (t *Table) AnyAbsenceOpen() bool {
	return slices.ContainsFunc(t.out, func(node peer.NodeID) bool { return !slices.Contains(t.absent, node) })
}

// Refresh is Adopt for a change of holdings.
func (t *Table) Refresh() { t.Adopt(t.Placed) }

// NoteTaken records a node's word that it has taken the seat that changed hands in a version
// of the catalog. Refresh puts it into effect.
func (t *Table) NoteTaken(slot int, since uint64) {
	t.Slots[slot].takenSince = max(t.Slots[slot].takenSince, since)
}

// Self returns this node's ID.
func (t *Table) Self() peer.NodeID { return t.Peers.ID() }
