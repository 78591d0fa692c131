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

func TestTheCacheSpreadsAStretchOverItsHoldersAndFollowsWhoIsLive(t *testing.T) {
	layout, nodes := ring(12, 3)
	held, stretch := &raftgroup.Holdings{Layout: layout}, raftgroup.Stretch{First: 4, Width: 1}
	var cache Cache
	asked := func(live []peer.NodeID) (all []peer.NodeID) {
		for range variants {
			for _, share := range cache.Next(held, stretch, live) {
				all = append(all, share.Node)
			}
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	if got := asked(nodes); len(got) < 2 || got[0] < 5 || got[len(got)-1] > 7 {
		t.Errorf("a slot on nodes 5 to 7 is asked of %v", got)
	}
	if got := asked(nodes[:5]); !slices.Equal(got, []peer.NodeID{5}) {
		t.Errorf("with 6 and 7 down it is asked of %v", got)
	}
	if got := asked(nodes[:4]); got != nil {
		t.Errorf("with all three down it is asked of %v", got)
	}
}
