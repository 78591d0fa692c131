package cover

import (
	"slices"
	"sync"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// A node's partners are its least cover of all slots. It keeps to them for whatever it does not hold, so that its
// calls share a few links, and so system calls. Each node has different ones, which spreads the load.

// Cache has one node's partners and covers, for as long as the layout stays the same.
type Cache struct {
	self peer.NodeID
	// members lists the cluster's nodes, in an order that all share.
	members func() []peer.NodeID
	up      func(peer.NodeID) bool

	mu   sync.Mutex
	held *raftgroup.Holdings
	// preferred is all the nodes: this one, its partners, and then the rest. partners has one for each slot.
	preferred, partners []peer.NodeID
	// covers are good while wasUp is true of each preferred node.
	wasUp  []bool
	covers map[raftgroup.Stretch][]Share
}

// NewCache returns a node's cache.
func NewCache(self peer.NodeID, members func() []peer.NodeID, up func(peer.NodeID) bool) *Cache {
	return &Cache{self: self, members: members, up: up}
}

// Partner returns the node to ask first for a slot, which may be down, or zero if there is none.
func (c *Cache) Partner(held *raftgroup.Holdings, slot int) peer.NodeID {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.follow(held)
	return c.partners[slot]
}

// Cover returns a least cover of a stretch by live nodes, which the caller must not change, or nil if there is none.
func (c *Cache) Cover(held *raftgroup.Holdings, stretch raftgroup.Stretch) []Share {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.follow(held)
	for i, node := range c.preferred {
		if up := c.up(node); up != c.wasUp[i] {
			c.wasUp[i] = up
			clear(c.covers)
		}
	}
	if c.covers[stretch] == nil {
		var live []peer.NodeID
		for i, node := range c.preferred {
			if c.wasUp[i] {
				live = append(live, node)
			}
		}
		c.covers[stretch], _ = Least(held.Layout, Of(held.Layout, stretch), live, nil)
	}
	return c.covers[stretch]
}

func (c *Cache) follow(held *raftgroup.Holdings) {
	if held == c.held {
		return
	}
	nodes := From(c.self, c.members())
	for _, slot := range held.Layout {
		nodes = including(nodes, slot.Seats...) // The list of members may be older or newer than the layout.
	}
	shares, _ := Least(held.Layout, nil, nodes, nil)
	c.preferred, c.partners = []peer.NodeID{c.self}, make([]peer.NodeID, len(held.Layout))
	for _, share := range shares {
		c.preferred = including(c.preferred, share.Node)
		for slot := range c.partners {
			if share.Slots.Has(slot) {
				c.partners[slot] = share.Node
			}
		}
	}
	c.preferred = including(c.preferred, nodes...)
	c.held, c.wasUp, c.covers = held, make([]bool, len(c.preferred)), map[raftgroup.Stretch][]Share{}
}

func including(nodes []peer.NodeID, more ...peer.NodeID) []peer.NodeID {
	for _, node := range more {
		if !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// From returns some nodes in the same cyclic order, starting from one if it is among them.
func From(first peer.NodeID, nodes []peer.NodeID) []peer.NodeID {
	i := max(slices.Index(nodes, first), 0)
	return slices.Concat(nodes[i:], nodes[:i])
}

// Of returns the slots of a stretch.
func Of(layout raftgroup.Layout, stretch raftgroup.Stretch) Slots {
	if stretch == raftgroup.Everywhere {
		return nil
	}
	slots := make(Slots, len(layout))
	for n := range stretch.Width {
		slots[layout.Along(stretch, n)] = 1
	}
	return slots
}
