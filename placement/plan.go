package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// health is how long a node has been out of reach, in the grades that plans depend on.
type health uint8

const (
	reachable health = iota
	// silent may be no more than a restart.
	silent
	down
	// overdue is past --dead-after.
	overdue
)

// survey is the health of each member.
type survey map[peer.NodeID]health

func (s survey) up(id peer.NodeID) bool      { return s[id] == reachable }
func (s survey) present(id peer.NodeID) bool { return s[id] <= silent }

// surveyBy takes every node that is not up for down.
func (c *Catalog) surveyBy(up func(peer.NodeID) bool) survey {
	nodes := survey{}
	for _, id := range c.NodeIDs() {
		if !up(id) {
			nodes[id] = down
		}
	}
	return nodes
}

// WantsMoves reports whether the steward is about to plan some move.
func (c *Catalog) WantsMoves(up func(peer.NodeID) bool) bool {
	next := c.clone()
	next.plan(c.surveyBy(up))
	return len(next.Moves) > len(c.Moves)
}

// staying reports whether a node is to go on holding seats.
func (n *Node) staying() bool { return !n.Leaving && !n.Dead }

// tend brings a catalog's members and moves into line with the nodes' health.
func (c *Catalog) tend(nodes survey) {
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Dead = !nodes.up(n.ID) && (n.Dead || n.Replaced || nodes[n.ID] == overdue)
	}
	c.Moves = slices.DeleteFunc(c.Moves, func(m Move) bool {
		s := c.Slots[m.Slot]
		return !c.Node(m.To).staying() || !nodes.present(m.To) || !movable(s, m.Seat, nodes.present) ||
			(m.Forced && c.Node(s.Node(m.Seat)).staying())
	})
	for i := range c.Slots {
		// The last holder may be the only node that can take the seat back, and must drop its copy first.
		if s := &c.Slots[i]; s.Filling.From != 0 && c.Node(s.Node(s.Filling.Seat)).Dead && movable(*s, s.Filling.Seat, nodes.up) {
			s.Epoch, s.Filling.From = c.Version, 0
		}
	}
	c.Nodes = slices.DeleteFunc(c.Nodes, func(n Node) bool {
		gone := (n.Replaced && n.Dead || n.Leaving && (n.Dead || !nodes.present(n.ID))) && c.SeatsOf(n.ID) == 0
		if gone {
			c.Absences = slices.DeleteFunc(c.Absences, func(a Absence) bool { return a.Node == n.ID })
		}
		return gone
	})
	c.plan(nodes)
}

// share is what a node will hold once the planned moves are done.
type share struct {
	*Node
	seats, homes int
}

// cost is what a move does to the cluster, most important first: to the seats of a slot that share a
// zone, to the spread of homes, and to the spread of seats. Moves that only tidy must lower it, so they end.
type cost [3]int

func (a cost) below(b cost) bool { return slices.Compare(a[:], b[:]) < 0 }

type planner struct {
	*Catalog
	nodes survey
	// holders has, for each slot that may still be given a move, its seats' shares.
	holders   [][]*share
	receivers []*share
}

// plan adds moves: first of the seats that must leave their nodes, then of those that even out the cluster.
func (c *Catalog) plan(nodes survey) {
	p := planner{Catalog: c, nodes: nodes, holders: make([][]*share, len(c.Slots))}
	shares, calm := map[peer.NodeID]*share{}, true
	for i := range c.Nodes {
		n := &c.Nodes[i]
		shares[n.ID] = (&share{Node: n})
		if n.staying() && nodes.up(n.ID) && c.AbsenceOf(n.ID) == nil {
			p.receivers = append(p.receivers, shares[n.ID])
		} else if n.staying() {
			calm = false
		}
	}
	for i, s := range c.Slots {
		for j, id := range s.Seats {
			p.holders[i] = append(p.holders[i], shares[id])
			shares[id].count(raftgroup.Seat(j+1), 1)
		}
	}
	for _, m := range c.Moves {
		p.project(m.Place, shares[m.To])
	}

	// Homes go first, while every receiver still has room for them.
	for _, homesOnly := range []bool{true, false} {
		for i := range c.Slots {
			if place := (raftgroup.Place{Slot: i, Seat: p.mustMove(i)}); place.Seat == raftgroup.Home || (place.Seat != 0 && !homesOnly) {
				if to, _ := p.bestReceiver(place); to != nil {
					p.add(place, to, true)
				}
			}
		}
	}
	for more := calm; more; {
		more = p.tidy()
	}
}

func (s *share) count(seat raftgroup.Seat, change int) {
	s.seats += change
	if seat == raftgroup.Home {
		s.homes += change
	}
}

func (p *planner) project(place raftgroup.Place, to *share) {
	p.holders[place.Slot][place.Seat-1].count(place.Seat, -1)
	to.count(place.Seat, 1)
	p.holders[place.Slot] = nil
}

func (p *planner) add(place raftgroup.Place, to *share, forced bool) {
	p.project(place, to)
	p.Moves = append(p.Moves, Move{place, to.ID, forced})
}

// mustMove returns a seat of a slot whose holder is dead or else leaving, if it can move now.
func (p *planner) mustMove(slot int) (chosen raftgroup.Seat) {
	s := p.Slots[slot]
	for i, holder := range p.holders[slot] {
		seat := raftgroup.Seat(i + 1)
		switch {
		case holder.staying() || !movable(s, seat, p.nodes.up):
		case holder.Dead:
			return seat
		case chosen == 0 && s.Filling.Seat == 0:
			chosen = seat
		}
	}
	return chosen
}

func (p *planner) bestReceiver(place raftgroup.Place) (best *share, least cost) {
	holders := p.holders[place.Slot]
	from := holders[place.Seat-1]
	clashes := func(zone string) (n int) {
		for _, other := range holders {
			if other != from && zone != "" && other.Zone == zone {
				n++
			}
		}
		return n
	}
	for _, to := range p.receivers {
		if slices.Contains(holders, to) || p.Slots[place.Slot].Filling.From == to.ID {
			continue
		}
		c := cost{clashes(to.Zone) - clashes(from.Zone), 0, to.seats + 1 - from.seats}
		if place.Seat == raftgroup.Home {
			c[1] = to.homes + 1 - from.homes
		}
		if best == nil || c.below(least) {
			best, least = to, c
		}
	}
	return best, least
}

// tidy adds the move that does most good, and reports whether any does.
func (p *planner) tidy() bool {
	var best raftgroup.Place
	var receiver *share
	var least cost
	for i, holders := range p.holders {
		if s := p.Slots[i]; slices.ContainsFunc(holders, func(h *share) bool { return !h.staying() || !s.Active(h.ID) }) {
			continue
		}
		for j := range holders {
			place := raftgroup.Place{Slot: i, Seat: raftgroup.Seat(j + 1)}
			if to, c := p.bestReceiver(place); to != nil && c.below(least) {
				best, receiver, least = place, to, c
			}
		}
	}
	if receiver != nil {
		p.add(best, receiver, false)
	}
	return receiver != nil
}

// rehearse carries out at once every move that would be planned, round after round, and returns them.
func (c *Catalog) rehearse(nodes survey) (all []Move) {
	for i := range c.Slots {
		c.Slots[i].Filling = raftgroup.Filling{}
	}
	c.plan(nodes)
	for ; len(c.Moves) > 0; c.plan(nodes) {
		for _, m := range c.Moves {
			c.Slots[m.Slot].Seats[m.Seat-1] = m.To
		}
		all, c.Moves = append(all, c.Moves...), nil
	}
	return all
}
