package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// A slot gains or loses only its last seat, one at a time, so that a majority of before meets every majority of after.
// It gains one by a Move, and loses one by a shrinker. docs/design/changing-the-factor.md has the argument.

func checkFactor(factor int) error {
	if factor != 1 && factor != 3 && factor != 5 {
		return dberr.Invalidf("--replication-factor is %d; it must be 1, 3 or 5", factor)
	}
	return nil
}

// SetFactor has every slot go to a number of seats, from wherever an earlier change has left it.
func (c *Catalog) SetFactor(factor int) error {
	if err := checkFactor(factor); err != nil || factor == c.Factor {
		return err
	}
	if staying := len(c.ring()); factor > staying {
		return dberr.New(dberr.Precondition, "--replication-factor %d needs as many nodes, and the cluster has %s that %s neither leaving nor dead; start %d more with --join first",
			factor, plural.Count(staying, "node", "nodes"), plural.Of(staying, "is", "are"), factor-staying)
	}
	// Two seats need both, so the way from three to one is closed by a dead seat that has no node to be rebuilt on.
	if dead := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Dead && c.SeatsOf(n.ID) > 0 }); dead >= 0 && c.Replicated() && len(c.ring()) < 3 {
		return dberr.New(dberr.Precondition, "node %s is dead, and its seats must be rebuilt before there can be fewer; start it, or another node with --join", c.Nodes[dead].ID)
	}
	c.Factor = factor
	c.Moves = slices.DeleteFunc(c.Moves, func(m Move) bool { return !m.Forced })
	return nil
}

// Resizing counts the slots that do not yet have as many seats as the factor, all of them taken for the first time.
func (c *Catalog) Resizing() (slots int) {
	for _, s := range c.Slots {
		if len(s.Seats) != c.Factor || s.Filling.Added {
			slots++
		}
	}
	return slots
}

// Replicated reports whether the catalog itself has more than one copy. If not, its node must be able to work alone.
func (c *Catalog) Replicated() bool { return len(c.Slots[raftgroup.SystemSlot].Seats) > 1 }

func (c *Catalog) oversized(s raftgroup.Slot) bool { return len(s.Seats) > c.Factor }

// shrinkable lists the slots that can lose a seat once their live seats have caught up with each other. The system's goes last.
func (c *Catalog) shrinkable(up func(peer.NodeID) bool) (slots []int) {
	for i, s := range c.Slots {
		if !c.oversized(s) || c.hasMove(i) || (i == raftgroup.SystemSlot && slices.ContainsFunc(c.Slots[i+1:], c.oversized)) {
			continue
		}
		// Of an even number, every seat must be heard. Otherwise a dead one need not, if the rest are a majority without the last.
		// That goes for one that died while it was taking its seat, since there may be no other node to take it.
		missing := func(id peer.NodeID) bool {
			return (!up(id) || !s.Active(id)) && (len(s.Seats)%2 == 0 || !c.Node(id).Dead)
		}
		rest := raftgroup.Slot{Seats: s.Seats[:len(s.Seats)-1], Out: s.Out, Filling: s.Filling}
		if !slices.ContainsFunc(s.Seats, missing) && rest.HasMajority(up) {
			slots = append(slots, i)
		}
	}
	return slots
}

// shrink takes a seat from each of some slots whose seats have caught up under an earlier layout, unless it has changed since.
func (c *Catalog) shrink(seen raftgroup.Layout, slots []int) error {
	err := ErrUnchanged
	for _, i := range slots {
		if s := c.Slots[i]; s.Epoch == seen[i].Epoch && c.oversized(s) && !c.hasMove(i) {
			c.dropLastSeat(i)
			err = nil
		}
	}
	return err
}

func (c *Catalog) dropLastSeat(slot int) {
	s := &c.Slots[slot]
	last := s.Seats[len(s.Seats)-1]
	s.Epoch, s.Seats = c.Version, s.Seats[:len(s.Seats)-1]
	if !s.Has(s.Filling.Seat) {
		s.Filling = raftgroup.Filling{}
	}
	s.Out = slices.DeleteFunc(s.Out, func(id peer.NodeID) bool { return id == last })
	s.Shrunk = len(s.Seats)%2 == 0
	if !s.Has(s.HomeSeat()) {
		home := raftgroup.FirstSeat
		if home == s.Filling.Seat { // Its node may have taken it already, and would report that it need hold no elections.
			home++
		}
		c.rehome(raftgroup.Place{Slot: slot, Seat: home})
	}
}

// retreat puts back into service the slots that have grown to two seats, and whose second is down. The first has every committed entry.
func (c *Catalog) retreat(nodes survey) {
	for i, s := range c.Slots {
		if len(s.Seats) == 2 && !s.Shrunk && nodes.up(s.Seats[0]) && !nodes.present(s.Seats[1]) {
			c.dropLastSeat(i)
		}
	}
}
