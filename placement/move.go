package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// A seat moves in three changes of the catalog, and each step can be repeated after a crash:
//
//  1. A Move is planned. Its node copies the slot while the old seats serve.
//  2. That node gives itself the seat under a new epoch, which fences the old holder, and the
//     slot is Filling. It fetches what it still lacks, from the old holder or from the other seats.
//  3. It records that the seat is taken. The old holder drops its copy.

// Move is a seat that a node is copying for, or is about to. A slot has at most one. The seat may be one that the slot is to gain.
type Move struct {
	raftgroup.Place
	To peer.NodeID `json:"To"`
	// Forced says that the move is only because the holder is dead or leaving.
	Forced bool `json:"Forced,omitempty"`
}

// seatIn puts the move's node in its seat.
func (m Move) seatIn(s *raftgroup.Slot) {
	if s.Has(m.Seat) {
		s.Seats[m.Seat-1] = m.To
	} else {
		s.Seats, s.Shrunk = append(s.Seats, m.To), false
	}
}

func (c *Catalog) hasMove(slot int) bool {
	return slices.ContainsFunc(c.Moves, func(m Move) bool { return m.Slot == slot })
}

// Moving counts the slots in which a seat is on its way to another node.
func (c *Catalog) Moving() (slots int) {
	for i, s := range c.Slots {
		if s.Filling.Seat != 0 || c.hasMove(i) {
			slots++
		}
	}
	return slots
}

// SeatsOf counts the seats that a node fills, or has yet to hand over.
func (c *Catalog) SeatsOf(id peer.NodeID) (seats int) {
	for _, s := range c.Slots {
		if s.SeatOf(id) != 0 || s.Filling.From == id {
			seats++
		}
	}
	return seats
}

// movable reports whether a seat can change hands with the slot still in service.
// The other seats must be a majority, which is also what a rebuild needs. A lone seat needs its holder.
// A new seat needs all the others, since a majority may now be one more.
func movable(s raftgroup.Slot, seat raftgroup.Seat, up func(peer.NodeID) bool) bool {
	holder := s.Node(seat)
	switch {
	case s.Filling.Seat != 0 && s.Filling.Seat != seat:
		return false
	case !s.Has(seat):
		return s.Has(seat-1) && !slices.ContainsFunc(s.Seats, func(node peer.NodeID) bool { return !s.Active(node) || !up(node) })
	case len(s.Seats) == 1:
		return s.Filling.Seat == 0 && up(holder)
	}
	return s.HasMajority(func(node peer.NodeID) bool { return node != holder && up(node) })
}

// placesFor lists the seats that a node is to copy for.
func (c *Catalog) placesFor(id peer.NodeID) (places []raftgroup.Place) {
	for _, m := range c.Moves {
		if m.To == id {
			places = append(places, m.Place)
		}
	}
	return places
}

// changeHands gives a node those of the seats that it has copied for which are still meant for it.
func (c *Catalog) changeHands(to peer.NodeID, copied []raftgroup.Place, up func(peer.NodeID) bool) error {
	err := ErrUnchanged
	c.Moves = slices.DeleteFunc(c.Moves, func(m Move) bool {
		s := &c.Slots[m.Slot]
		if m.To != to || !slices.Contains(copied, m.Place) || c.AbsenceOf(to) != nil || !movable(*s, m.Seat, up) {
			return false
		}
		holder, filling := s.Node(m.Seat), raftgroup.Filling{Seat: m.Seat, Since: c.Version, Added: !s.Has(m.Seat)}
		// One whose absence is closed may have entries that must never commit, and one that was filling may have nothing.
		if absence := c.AbsenceOf(holder); !s.Awaits(holder) && (s.Active(holder) || absence != nil && !absence.Closed) {
			filling.From = holder
		}
		m.seatIn(s)
		s.Epoch, s.Filling, err = c.Version, filling, nil
		s.Out = slices.DeleteFunc(s.Out, func(id peer.NodeID) bool { return id == holder })
		return true
	})
	return err
}

// recordTaken ends the fillings that a node saw under an earlier layout and has completed.
func (c *Catalog) recordTaken(seen raftgroup.Layout, places []raftgroup.Place, held *raftgroup.Holdings) error {
	err := ErrUnchanged
	for _, p := range places {
		if s := &c.Slots[p.Slot]; s.Filling.Since == seen[p.Slot].Filling.Since {
			s.Epoch, s.Filling, err = c.Version, raftgroup.Filling{}, nil
			if p.Seat == s.HomeSeat() {
				s.Elects = held.Elects(p.Slot)
			}
		}
	}
	return err
}

// recordMerged ends the elections for births in slots that have not changed since their homes merged every seat.
func (c *Catalog) recordMerged(seen raftgroup.Layout, places []raftgroup.Place) error {
	err := ErrUnchanged
	for _, p := range places {
		if s := &c.Slots[p.Slot]; s.Epoch == seen[p.Slot].Epoch {
			s.Epoch, s.Elects, err = c.Version, false, nil
		}
	}
	return err
}
