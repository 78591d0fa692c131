// Package seating says where groups live: which slot a group falls in, which
// nodes fill a slot's seats, and what this node may do in each slot now.
package seating

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/kindred-db/kindred/internal/peer"
)

// MaxSeats is the highest replication factor.
const MaxSeats = 5

// Seat is a replica's Raft ID in every group of a slot. Seats count from 1; 0 is none.
type Seat uint8

// FirstSeat is the one seat that every slot has.
const FirstSeat Seat = 1

// SeatSet is a set of the seats of one slot.
type SeatSet uint8

// AllSeats has every seat.
const AllSeats = ^SeatSet(0)

// Has reports whether a seat is in the set.
func (s SeatSet) Has(seat Seat) bool { return s&(1<<seat) != 0 }

// Add puts a seat in the set.
func (s *SeatSet) Add(seat Seat) { *s |= 1 << seat }

// Remove takes a seat out of the set.
func (s *SeatSet) Remove(seat Seat) { *s &^= 1 << seat }

// Place is one seat of one slot.
type Place struct {
	Slot int  `json:"Slot"`
	Seat Seat `json:"Seat"`
}

// Slot says which nodes hold a share of the groups.
type Slot struct {
	// Epoch is the version of the catalog that last changed the slot. Seats of different epochs do not talk.
	Epoch uint64        `json:"Epoch"`
	Seats []peer.NodeID `json:"Seats"`
	// Out are the nodes among Seats that are shut out: they keep their data, and take no part.
	Out []peer.NodeID `json:"Out,omitempty"`
	// Filling is set while a seat has changed hands, and its node may not have taken it yet.
	Filling Filling `json:"Filling,omitzero"`
	// Home is the seat that leads each group from birth, or zero for the first. Read it with HomeSeat.
	Home Seat `json:"Home,omitzero"`
	// Shrunk says that the slot has lost a seat and has an even number, so a committed entry may be on only half of them.
	Shrunk bool `json:"Shrunk,omitzero"`
	// Elects says that the home is new, or was rebuilt, and has not heard from every other seat. One of
	// them may know a group for which term 1 has been used, so it holds elections for births.
	Elects bool `json:"Elects,omitempty"`
	// Reclaimed is the last epoch whose retired groups lost their records as it ended. Rows from before that must never mix with rows from after.
	Reclaimed uint64 `json:"Reclaimed,omitempty"`
	// PerNamespace, in the system's slot alone, confines each namespace to that many slots. It decides
	// every group's slot, so it is part of the layout, and never changes.
	PerNamespace int `json:"PerNamespace,omitzero"`
}

// Filling is a seat on its way from one node to another.
type Filling struct {
	Seat Seat `json:"Seat"`
	// From is the last holder, which keeps its state to hand over, or 0 if that may not be used.
	From peer.NodeID `json:"From"`
	// Since is the version of the catalog in which the seat changed hands.
	Since uint64 `json:"Since"`
	// Added says that the seat is new, and so has promised nothing.
	Added bool `json:"Added,omitzero"`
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

// Has reports whether the slot has a seat. Records may name one that it has lost, and a move one that it is to gain.
func (s Slot) Has(seat Seat) bool { return int(seat) <= len(s.Seats) }

// Node returns the node that fills a seat, or 0 if the slot has no such seat.
func (s Slot) Node(seat Seat) peer.NodeID {
	if !s.Has(seat) {
		return 0
	}
	return s.Seats[seat-1]
}

// HomeSeat returns the seat that leads each group from birth.
func (s Slot) HomeSeat() Seat { return cmp.Or(s.Home, FirstSeat) }

// HomeNode returns the node that fills it.
func (s Slot) HomeNode() peer.NodeID { return s.Node(s.HomeSeat()) }

// FromHome lists the seats' nodes, the home first. The caller must not change the list.
func (s Slot) FromHome() []peer.NodeID {
	home := s.HomeSeat() - 1
	if home == 0 {
		return s.Seats
	}
	return slices.Concat(s.Seats[home:], s.Seats[:home])
}

// Majority is the number of seats that must agree.
func (s Slot) Majority() int { return len(s.Seats)/2 + 1 }

// ToMerge is how many other seats a filling one must merge to have every committed entry: a majority of those that there were before it.
func (s Slot) ToMerge() int {
	if s.Filling.Added {
		return (len(s.Seats)-1)/2 + 1
	}
	return s.Majority()
}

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

// SystemSlot has the cluster's own groups, and no others.
// No seat is ever shut out of it, since that is decided there.
const SystemSlot = 0

// Index returns the number of a group's slot.
func (l Layout) Index(group GroupID) int {
	if group.IsSystem() {
		return SystemSlot
	}
	hash := xxhash.Sum64String(string(group))
	if width := l.PerNamespace(); width != 0 {
		return l.Along(l.StretchOf(string(group)), int(hash%uint64(width)))
	}
	return 1 + int(hash%uint64(len(l)-1))
}

// Of returns a group's slot.
func (l Layout) Of(group GroupID) Slot { return l[l.Index(group)] }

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

func (l Layout) stampersAndOut() (stampers, out []peer.NodeID) {
	for _, s := range l[SystemSlot+1:] {
		out = append(out, s.Out...)
		for _, node := range s.Seats {
			if s.Expected(node) {
				stampers = append(stampers, node)
			}
		}
		if len(s.Seats) == 1 && s.Filling.From != 0 {
			stampers = append(stampers, s.Filling.From) // No other seat can answer for what it applied.
		}
	}
	slices.Sort(stampers)
	slices.Sort(out)
	return slices.Compact(stampers), slices.Compact(out)
}

// distinct returns one slot for each set of nodes that holds any.
func (l Layout) distinct() (sets Layout) {
	seen := map[string]bool{}
	for _, s := range l {
		active := slices.DeleteFunc(slices.Sorted(slices.Values(s.Seats)), func(node peer.NodeID) bool { return !s.Active(node) })
		if key := fmt.Sprint(active, s.Majority()); !seen[key] {
			seen[key], sets = true, append(sets, s)
		}
	}
	return sets
}
