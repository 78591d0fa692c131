package raftgroup

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/kindred-db/kindred/internal/peer"
)

// MaxSeats is the highest replication factor.
const MaxSeats = 5

// Seat is a replica's Raft ID in every group of a slot. Seats count from 1; 0 is none.
type Seat uint8

// Home is the seat that leads every group of its slot from birth.
const Home Seat = 1

// Slot says which nodes hold a share of the groups.
type Slot struct {
	// Epoch is the version of the catalog that last changed the slot. Seats of different epochs do not talk.
	Epoch uint64        `json:"Epoch"`
	Seats []peer.NodeID `json:"Seats"`
	// Out are the nodes among Seats that are shut out: they keep their data, and take no part.
	Out []peer.NodeID `json:"Out,omitempty"`
	// Filling is set while a seat has changed hands, and its node may not have taken it yet.
	Filling Filling `json:"Filling,omitzero"`
	// Elects says that the home was rebuilt without hearing from every other seat. One of
	// them may know a group for which it used term 1, so it holds elections for births.
	Elects bool `json:"Elects,omitempty"`
}

// Filling is a seat on its way from one node to another.
type Filling struct {
	Seat Seat `json:"Seat"`
	// From is the last holder, which keeps its state to hand over, or 0 if that may not be used.
	From peer.NodeID `json:"From"`
	// Since is the version of the catalog in which the seat changed hands.
	Since uint64 `json:"Since"`
}

// Active reports whether a node has taken a seat and is not shut out.
func (s Slot) Active(node peer.NodeID) bool { return s.Expected(node) && !s.Awaits(node) }

// Awaits reports whether a node has been given a seat that it may not have taken yet.
func (s Slot) Awaits(node peer.NodeID) bool {
	return s.Filling.Seat != 0 && s.Node(s.Filling.Seat) == node
}

// Expected reports whether a node has been given a seat and is not shut out.
func (s Slot) Expected(node peer.NodeID) bool {
	return slices.Contains(s.Seats, node) && !slices.Contains(s.Out, node)
}

// SeatOf returns the seat that a node fills, or 0.
func (s Slot) SeatOf(node peer.NodeID) Seat { return Seat(slices.Index(s.Seats, node) + 1) }

// Node returns the node that fills a seat.
func (s Slot) Node(seat Seat) peer.NodeID { return s.Seats[seat-1] }

// Majority is the number of seats that must agree.
func (s Slot) Majority() int { return len(s.Seats)/2 + 1 }

// HasMajority reports whether a majority of the seats are active and pass a test.
func (s Slot) HasMajority(counts func(peer.NodeID) bool) bool {
	n := 0
	for _, node := range s.Seats {
		if counts(node) && !slices.Contains(s.Out, node) && !s.Awaits(node) {
			n++
		}
	}
	return n >= s.Majority()
}

// Layout is a cluster's slots. Their number never changes. A Layout is not changed once shared.
type Layout []Slot

// SystemSlot holds the cluster's own groups, whose IDs start with a zero byte,
// and no others. No seat is ever shut out of it, since that is decided there.
const SystemSlot = 0

// Index returns the number of a group's slot.
func (l Layout) Index(group ID) int {
	if group == "" || group[0] == 0 {
		return SystemSlot
	}
	return 1 + int(xxhash.Sum64String(string(group))%uint64(len(l)-1))
}

// Of returns a group's slot.
func (l Layout) Of(group ID) Slot { return l[l.Index(group)] }

// HasMajorities reports whether a majority of every slot's seats pass a test.
func (l Layout) HasMajorities(counts func(peer.NodeID) bool) bool {
	return !slices.ContainsFunc(l, func(s Slot) bool { return !s.HasMajority(counts) })
}

// Equal reports whether two layouts of one cluster are the same.
func (l Layout) Equal(other Layout) bool { return l.Version() == other.Version() }

// Version differs between any two layouts of one cluster.
func (l Layout) Version() (sum uint64) {
	for _, s := range l {
		sum += s.Epoch
	}
	return sum
}

// distinct returns one slot for each set of nodes that holds any.
func (l Layout) distinct() (sets Layout) {
	seen := map[string]bool{}
	for _, s := range l {
		active := slices.DeleteFunc(slices.Sorted(slices.Values(s.Seats)), func(node peer.NodeID) bool { return !s.Active(node) })
		if key := fmt.Sprint(active); !seen[key] {
			seen[key], sets = true, append(sets, s)
		}
	}
	return sets
}

// slot is a Slot as the loop sees it.
type slot struct {
	Slot
	index int
	// seat is this node's, if it stores the slot. active says that it also takes part.
	seat   Seat
	active bool
	sweeps [MaxSeats + 1]sweep

	held holding
	// takenSince is the latest Filling.Since whose node has said that it has taken its seat.
	takenSince        uint64
	electing, vouched bool
}

// others yields every seat but this node's.
func (s *slot) others(yield func(Seat) bool) {
	for seat := Home; int(seat) <= len(s.Seats); seat++ {
		if seat != s.seat && !yield(seat) {
			return
		}
	}
}

// up reports whether a seat is worth talking to.
func (h *Host) up(s *slot, seat Seat) bool {
	node := s.Node(seat)
	return h.inEpoch(s, node) && !slices.Contains(s.Out, node) && !s.Awaits(node)
}

func (h *Host) inEpoch(s *slot, node peer.NodeID) bool {
	if node == h.Endpoint.ID() {
		return s.active
	}
	return h.Endpoint.UpToDate(node, s.Epoch)
}

// quorate is mostly a hint. But a leader stamps nothing without it, so its clock
// has passed every time that the slot confirmed under an earlier epoch.
func (h *Host) quorate(s *slot) bool {
	return s.HasMajority(func(node peer.NodeID) bool { return h.inEpoch(s, node) })
}

// able reports whether this seat can get anything done in the slot.
func (h *Host) able(s *slot) bool { return s.active && h.quorate(s) }

func (h *Host) slotOf(group ID) *slot { return h.slots[h.layout.Index(group)] }

// heldSlot returns the group's slot if this node has a seat in it under epoch.
// It is called as a message is stepped, since the epoch may have risen since it arrived.
func (h *Host) heldSlot(group ID, epoch uint64) *slot {
	if s := h.slotOf(group); s.active && s.Epoch == epoch && h.vouched(s) && !h.withheld(group, s, s.seat) {
		return s
	}
	return nil
}

// Layout returns the layout in force.
func (h *Host) Layout() Layout { return h.Holdings().Layout }

func (h *Host) setLayout(layout Layout) {
	changed := func(s *slot) bool { return s.Epoch != layout[s.index].Epoch }
	for _, g := range h.awake {
		if changed(g.slot) {
			// A leader that kept its followers' progress would count copies that a new holder lacks.
			g.node, g.held, g.seatMatched = nil, nil, [MaxSeats + 1]uint64{}
			g.wanted = g.wanted || g.leads() && len(g.log.entries) > 0
		}
	}
	for _, p := range h.proposals.order {
		if changed(p.slot) {
			p.target = 0
		}
	}
	for _, r := range h.reads.order {
		r.clocks, r.retryAt = r.clocks[:min(len(r.clocks), 1)], h.now
		for i := range r.groups {
			if rg := &r.groups[i]; !r.done && changed(rg.slot) {
				rg.reports = [MaxSeats + 1]report{}
				if !layout[rg.slot.index].Active(h.Endpoint.ID()) {
					h.endRead(r, ErrNotHeld)
				}
			}
		}
	}
	h.adopt(layout)
}
