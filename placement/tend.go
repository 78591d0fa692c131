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

// agreed returns, for each node, the worst health that most of some surveys give it. It is never better than silent
// if the planner's own has the node out of reach.
func (c *Catalog) agreed(own survey, all []survey) survey {
	nodes, grades := survey{}, make([]health, len(all))
	for _, n := range c.Nodes {
		for i, s := range all {
			grades[i] = s[n.ID]
		}
		slices.Sort(grades)
		nodes[n.ID] = max(grades[(len(grades)-1)/2], min(own[n.ID], silent))
		if n.Leaving && c.SeatsOf(n.ID) == 0 {
			nodes[n.ID] = own[n.ID] // All that is left is to forget it, which no planner undoes.
		}
	}
	return nodes
}

// WantsMoves reports whether the steward is about to plan some move, or to give some slot another home.
func (c *Catalog) WantsMoves(up func(peer.NodeID) bool) bool {
	next := c.clone()
	next.plan(c.surveyBy(up))
	return len(next.Moves) > len(c.Moves) || !slices.EqualFunc(c.Slots, next.Slots, func(a, b raftgroup.Slot) bool { return a.Home == b.Home })
}

// staying reports whether a node is to go on holding seats.
func (n *Node) staying() bool { return !n.Leaving && !n.Dead }

// tend brings a catalog's members and moves into line with the nodes' health.
func (c *Catalog) tend(nodes survey) {
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Dead = !nodes.up(n.ID) && (n.Dead || n.Replaced || nodes[n.ID] == overdue)
	}
	c.retreat(nodes)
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
