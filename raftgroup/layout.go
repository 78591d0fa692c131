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
	// Epoch rises whenever Seats changes. Seats of different epochs do not talk.
	Epoch uint64
	Seats []peer.NodeID
}

// SeatOf returns the seat that a node fills, or 0.
func (s Slot) SeatOf(node peer.NodeID) Seat { return Seat(slices.Index(s.Seats, node) + 1) }

// Node returns the node that fills a seat.
func (s Slot) Node(seat Seat) peer.NodeID { return s.Seats[seat-1] }

// Majority is the number of seats that must agree.
func (s Slot) Majority() int { return len(s.Seats)/2 + 1 }

// HasMajority reports whether a majority of the seats pass a test.
func (s Slot) HasMajority(counts func(peer.NodeID) bool) bool {
	n := 0
	for _, node := range s.Seats {
		if counts(node) {
			n++
		}
	}
	return n >= s.Majority()
}

// Layout is a cluster's slots. Their number never changes. A Layout is not changed once shared.
type Layout []Slot

// Index returns the number of a group's slot.
func (l Layout) Index(group ID) int { return int(xxhash.Sum64String(string(group)) % uint64(len(l))) }

// Of returns a group's slot.
func (l Layout) Of(group ID) Slot { return l[l.Index(group)] }

// HasMajorities reports whether a majority of every slot's seats pass a test.
func (l Layout) HasMajorities(counts func(peer.NodeID) bool) bool {
	return !slices.ContainsFunc(l, func(s Slot) bool { return !s.HasMajority(counts) })
}

// version differs between any two layouts of one cluster.
func (l Layout) version() (sum uint64) {
	for _, s := range l {
		sum += s.Epoch
	}
	return sum
}

// distinct returns one slot for each set of nodes that holds any.
func (l Layout) distinct() (sets Layout) {
	seen := map[string]bool{}
	for _, s := range l {
		if key := fmt.Sprint(slices.Sorted(slices.Values(s.Seats))); !seen[key] {
			seen[key], sets = true, append(sets, s)
		}
	}
	return sets
}

// slot is a Slot as the loop sees it.
type slot struct {
	Slot
	index int
	// seat is this node's.
	seat   Seat
	sweeps [MaxSeats + 1]sweep
}

// others yields every seat but this node's.
func (s *slot) others(yield func(Seat) bool) {
	for seat := Home; int(seat) <= len(s.Seats); seat++ {
		if seat != s.seat && !yield(seat) {
			return
		}
	}
}

func (h *Host) up(s *slot, seat Seat) bool { return h.Endpoint.Up(s.Node(seat)) }
func (h *Host) quorate(s *slot) bool       { return s.HasMajority(h.Endpoint.Up) }
func (h *Host) slotOf(group ID) *slot      { return h.slots[h.layout.Index(group)] }

// heldSlot returns the group's slot if this node has a seat in it under epoch.
// It is called as a message is stepped, since the epoch may have risen since it arrived.
func (h *Host) heldSlot(group ID, epoch uint64) *slot {
	if s := h.slotOf(group); s.seat != 0 && s.Epoch == epoch {
		return s
	}
	return nil
}

// Layout returns the layout in force.
func (h *Host) Layout() Layout { return *h.shared.Load() }

func (h *Host) adopt(layout Layout) {
	h.shared.Store(&layout)
	h.layout, h.layoutVersion, h.seatSets = layout, layout.version(), layout.distinct()
	for i, placed := range layout {
		if i == len(h.slots) {
			h.slots = append(h.slots, &slot{index: i})
		}
		h.slots[i].Slot, h.slots[i].seat = placed, placed.SeatOf(h.Endpoint.ID())
	}
}
