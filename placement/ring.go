package placement

import (
	"cmp"
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// The nodes that are to hold seats stand in a ring, and a slot's seats belong on an arc of it. At factor 3, every
// third node then covers all slots, and a node shares slots with four others, however large the cluster.
// The ring follows from the catalog alone, so all planners have the same. No safety rests on it.

// ring returns the nodes that are staying. Each zone's are spaced evenly, in the catalog's order.
func (c *Catalog) ring() []peer.NodeID {
	type spot struct {
		Node
		rank int
	}
	var spots []spot
	size := map[string]int{}
	for _, n := range c.Nodes {
		if n.staying() {
			spots = append(spots, spot{n, size[n.Zone]})
			size[n.Zone]++
		}
	}
	// A node stands (rank + 1/2) / size of the way round.
	slices.SortFunc(spots, func(a, b spot) int {
		return cmp.Or(cmp.Compare((2*a.rank+1)*size[b.Zone], (2*b.rank+1)*size[a.Zone]), cmp.Compare(a.Zone, b.Zone))
	})
	ids := make([]peer.NodeID, len(spots))
	for i, s := range spots {
		ids[i] = s.ID
	}
	return ids
}

// enlist makes a node a member. It takes the place on the ring of one that is going, if its zone has any, so that no other seats move.
func (c *Catalog) enlist(n Node) {
	at := slices.IndexFunc(c.Nodes, func(old Node) bool { return old.Replaced && old.PeerAddr == n.PeerAddr })
	if at < 0 {
		at = slices.IndexFunc(c.Nodes, func(old Node) bool { return !old.staying() && old.Zone == n.Zone && c.SeatsOf(old.ID) > 0 })
	}
	if at < 0 {
		at = len(c.Nodes) - 1
	}
	c.Nodes = slices.Insert(c.Nodes, at+1, n)
}

// arcs are the sets of nodes on which a slot is in its place.
type arcs [][]*share

// arcsOf returns the arc that starts at each node. It passes over a node if a later one shares its zone with fewer of the arc's.
func arcsOf(ring []*share, factor int) (all arcs) {
	for start := range ring {
		var arc []*share
		for ahead := slices.Concat(ring[start:], ring[:start]); len(arc) < factor && len(ahead) > 0; {
			next := slices.MinFunc(ahead, func(a, b *share) int { return cmp.Compare(a.clashes(arc), b.clashes(arc)) })
			arc, ahead = append(arc, next), slices.DeleteFunc(ahead, func(s *share) bool { return s == next })
		}
		all = append(all, arc)
	}
	return all.loosened(ring)
}

// loosened lets a node of any but the smallest zones stand in for the next or the last of its zone. Such a zone's nodes
// are out of step with the others, so a seat could otherwise pass between them only if another in its slot moved too.
func (all arcs) loosened(ring []*share) arcs {
	zones, smallest := map[string][]*share{}, len(ring)
	for _, n := range ring {
		zones[n.Zone] = append(zones[n.Zone], n)
	}
	for _, zone := range zones {
		smallest = min(smallest, len(zone))
	}
	for _, arc := range slices.Clone(all) {
		for i, n := range arc {
			zone := zones[n.Zone]
			for _, step := range []int{1, len(zone) - 1} {
				if other := zone[(slices.Index(zone, n)+step)%len(zone)]; len(zone) > smallest && !slices.Contains(arc, other) {
					all = append(all, slices.Replace(slices.Clone(arc), i, i+1, other))
				}
			}
		}
	}
	return all
}

// nearest returns the nodes of the arcs that have the most of some holders, each as often as it is on one.
func (all arcs) nearest(holders []*share) (nodes []*share) {
	most := 0
	for _, arc := range all {
		common := 0
		for _, h := range holders {
			if slices.Contains(arc, h) {
				common++
			}
		}
		if common > most {
			most, nodes = common, nodes[:0]
		}
		if common == most {
			nodes = append(nodes, arc...)
		}
	}
	return nodes
}

// spread gives each slot an arc of the ring of nodes. Each arc starts where the last ended, so that
// seats are even, and one node further on if it would repeat an earlier one, so that homes are.
func spread(nodes []peer.NodeID, factor, slots int) raftgroup.Layout {
	layout, n := make(raftgroup.Layout, slots), len(nodes)
	var starts []int
	for start := 0; len(starts) < n; start = (start + factor) % n {
		if slices.Contains(starts, start) {
			start++
		}
		starts = append(starts, start)
	}
	for i := range layout {
		layout[i].Epoch = 1
		for j := range factor {
			layout[i].Seats = append(layout[i].Seats, nodes[(starts[i%n]+j)%n])
		}
	}
	return layout
}
