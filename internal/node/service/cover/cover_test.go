package cover

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// ring seats each of 241 slots on nodes in a row. The nodes count from 1.
func ring(size, factor int) (layout raftgroup.Layout, nodes []peer.NodeID) {
	for n := range size {
		nodes = append(nodes, peer.NodeID(n+1))
	}
	layout = make(raftgroup.Layout, 241)
	for i := range layout {
		for j := range factor {
			layout[i].Seats = append(layout[i].Seats, nodes[(i+j)%size])
		}
	}
	return layout, nodes
}

func shuffled(random *rand.Rand, nodes []peer.NodeID) []peer.NodeID {
	nodes = slices.Clone(nodes)
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

func TestACoverOfARingIsTheLeastThereIs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, factor := range []int{1, 3, 5} {
		for _, size := range []int{5, 6, 7, 8, 12, 13, 24, 96} {
			layout, nodes := ring(size, factor)
			for range 10 {
				order := shuffled(random, nodes)
				shares, _ := Least(layout, nil, order, nil)
				if want := (size + factor - 1) / factor; len(shares) != want || shares[0].Node != order[0] {
					t.Fatalf("%d nodes at factor %d are covered by %d, from node %d; want %d, from %d", size, factor, len(shares), shares[0].Node, want, order[0])
				}
			}
		}
	}
}

func TestEachWantedSlotGoesOnceToANodeThatCanServeIt(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		_, nodes := ring(3+random.IntN(10), 3)
		layout := make(raftgroup.Layout, 12)
		wanted, refusal := make(Slots, len(layout)), Share{nodes[0], make(Slots, len(layout))}
		for i := range layout {
			layout[i] = raftgroup.Slot{Seats: shuffled(random, nodes)[:3], Filling: raftgroup.Filling{Seat: raftgroup.Seat(random.IntN(4))}}
			wanted[i], refusal.Slots[i] = byte(random.IntN(2)), byte(random.IntN(2))
		}
		live := shuffled(random, nodes)[random.IntN(3):]
		serves := func(node peer.NodeID, i int) bool {
			return slices.Contains(live, node) && layout[i].Active(node) && (node != refusal.Node || !refusal.Slots.Has(i))
		}
		shares, covered := Least(layout, wanted, live, []Share{refusal})
		coverable := true
		for i, slot := range layout {
			coverable = coverable && (!wanted.Has(i) || slices.ContainsFunc(slot.Seats, func(node peer.NodeID) bool { return serves(node, i) }))
			given := slices.DeleteFunc(slices.Clone(shares), func(s Share) bool { return !s.Slots.Has(i) })
			if covered && (len(given) != int(wanted[i]) || (len(given) == 1 && !serves(given[0].Node, i))) {
				t.Fatalf("seed %d: slot %d, %+v, goes to %v", seed, i, slot, given)
			}
		}
		if covered != coverable {
			t.Fatalf("seed %d: covered is %v", seed, covered)
		}
	}
}

func TestANodeThatIsShutOutIsALastResort(t *testing.T) {
	layout := raftgroup.Layout{{Seats: []peer.NodeID{2, 3, 4}, Out: []peer.NodeID{2}}}
	for want, live := range map[peer.NodeID][]peer.NodeID{3: {1, 2, 3}, 2: {1, 2}} {
		if shares, _ := Least(layout, nil, live, nil); len(shares) != 1 || shares[0].Node != want {
			t.Errorf("among %v the cover is %v, want node %d", live, shares, want)
		}
	}
}

func cacheOf(self peer.NodeID, nodes []peer.NodeID, down ...peer.NodeID) *Cache {
	return NewCache(self, func() []peer.NodeID { return nodes }, func(node peer.NodeID) bool { return !slices.Contains(down, node) })
}

func TestEachNodeKeepsToFewPartnersAndAllShareTheLoad(t *testing.T) {
	for _, size := range []int{3, 4, 5, 7, 8, 12, 13, 24} {
		layout, nodes := ring(size, 3)
		held, load := &raftgroup.Holdings{Layout: layout}, make([]int, size)
		for _, self := range nodes {
			cache, asked := cacheOf(self, nodes), map[peer.NodeID]bool{}
			for slot := range layout {
				partner := cache.Partner(held, slot)
				if !layout[slot].Active(partner) || (partner != self && layout[slot].Active(self)) {
					t.Fatalf("of %d nodes, %d asks %d for a slot on %v", size, self, partner, layout[slot].Seats)
				}
				asked[partner] = true
				load[partner-1]++
				if slot != raftgroup.SystemSlot {
					asked[cache.Cover(held, raftgroup.Stretch{First: slot, Width: 1})[0].Node] = true
				}
			}
			if len(asked) != (size+2)/3 {
				t.Errorf("of %d nodes, %d asks %v", size, self, asked)
			}
		}
		if 10*slices.Max(load) > 11*slices.Min(load) {
			t.Errorf("%d nodes are asked for %v slots", size, load)
		}
	}
}

func TestACoverFollowsWhoIsUpAndTheLayout(t *testing.T) {
	layout, nodes := ring(12, 3)
	held, down := &raftgroup.Holdings{Layout: layout}, make([]peer.NodeID, 3)
	cache := cacheOf(1, nodes, down...)
	expect := func(when string, want ...peer.NodeID) {
		t.Helper()
		var got []peer.NodeID
		for _, share := range cache.Cover(held, raftgroup.Stretch{First: 4, Width: 1}) {
			got = append(got, share.Node)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s, a slot on nodes 5 to 7 is asked of %v, want %v", when, got, want)
		}
	}
	expect("at first", 7)
	copy(down, []peer.NodeID{5, 7})
	expect("with two down", 6)
	down[2] = 6
	expect("with all three down")
	clear(down)
	expect("once they are back", 7)

	held = &raftgroup.Holdings{Layout: slices.Clone(layout)}
	held.Layout[4].Seats = []peer.NodeID{13}
	expect("once it is on a node that is not yet listed", 13)
}
