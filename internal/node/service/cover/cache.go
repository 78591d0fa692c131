package cover

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// variants is how many covers a node keeps of the same slots, and takes in turn.
const variants = 8

// Cache has one node's covers, for as long as the layout and the live nodes stay the same. The zero value is empty.
type Cache struct {
	mu     sync.Mutex
	held   *raftgroup.Holdings
	live   []peer.NodeID
	covers map[raftgroup.Stretch]*rotation
}

type rotation struct {
	covers [variants][]Share
	turn   int
}

// Next returns a least cover of a stretch of slots, which the caller must not change, or nil if there is none.
// It prefers the first live node, which should be this one, and spreads the load over the rest.
func (c *Cache) Next(held *raftgroup.Holdings, stretch raftgroup.Stretch, live []peer.NodeID) []Share {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held != c.held || !slices.Equal(live, c.live) {
		c.held, c.live, c.covers = held, slices.Clone(live), map[raftgroup.Stretch]*rotation{}
	}
	r := c.covers[stretch]
	if r == nil {
		r = &rotation{}
		c.covers[stretch] = r
	}
	r.turn = (r.turn + 1) % variants
	if r.covers[r.turn] == nil && len(live) > 0 {
		order := slices.Clone(live)
		others, random := order[1:], rand.New(rand.NewPCG(uint64(order[0]), uint64(stretch.First*variants+r.turn)))
		random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		r.covers[r.turn], _ = Least(held.Layout, Of(held.Layout, stretch), order, nil)
	}
	return r.covers[r.turn]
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
