// Package cover chooses the nodes that a read of many slots asks: as few as have a copy of each.
package cover

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Slots has one byte for each slot, set if the slot is meant. An empty one means them all.
type Slots []byte

// Has reports whether a slot is meant.
func (slots Slots) Has(slot int) bool { return len(slots) == 0 || slots[slot] != 0 }

// Share is the slots that one node is asked for, or has refused.
type Share struct {
	Node  peer.NodeID
	Slots Slots
}

// need is the slots that the same nodes could serve. Those are given by their places among the candidates, in order.
type need struct {
	slots, holders []int
}

// Least gives each wanted slot to one candidate that holds it and has not refused it, or reports that it cannot.
// Between equals it prefers the earlier candidate. One that is shut out is a last resort, unless it is the first.
//
// It serves next the slots whose holders have the least else to offer, by the holder that has the most. On a
// ring those lie beside the slots just served, so it leaves no gaps, and takes every third node at factor 3.
func Least(layout raftgroup.Layout, wanted Slots, candidates []peer.NodeID, refusals []Share) (shares []Share, covered bool) {
	needs, covered := needsOf(layout, wanted, candidates, refusals)
	for covered && len(needs) > 0 {
		chosen := choose(needs, len(candidates))
		share := Share{candidates[chosen], make(Slots, len(layout))}
		needs = slices.DeleteFunc(needs, func(n *need) bool {
			if !slices.Contains(n.holders, chosen) {
				return false
			}
			for _, slot := range n.slots {
				share.Slots[slot] = 1
			}
			return true
		})
		if !slices.Contains(share.Slots, 0) {
			share.Slots = nil // So the node need not sift its rows.
		}
		shares = append(shares, share)
	}
	return shares, covered
}

func needsOf(layout raftgroup.Layout, wanted Slots, candidates []peer.NodeID, refusals []Share) (needs []*need, covered bool) {
	byHolders := map[string]*need{}
	var name []byte
	for i, slot := range layout {
		if !wanted.Has(i) {
			continue
		}
		holders := holdersOf(slot, candidates, func(node peer.NodeID) bool {
			return slices.ContainsFunc(refusals, func(r Share) bool { return r.Node == node && r.Slots.Has(i) })
		})
		if len(holders) == 0 {
			return nil, false
		}
		name = name[:0]
		for _, holder := range holders {
			name = wire.AppendUint(name, holder)
		}
		n := byHolders[string(name)]
		if n == nil {
			n = &need{holders: holders}
			byHolders[string(name)], needs = n, append(needs, n)
		}
		n.slots = append(n.slots, i)
	}
	return needs, true
}

func holdersOf(slot raftgroup.Slot, candidates []peer.NodeID, refused func(peer.NodeID) bool) []int {
	var holders, shutOut []int
	for _, node := range slot.Seats {
		switch place := slices.Index(candidates, node); {
		case place < 0 || slot.Awaits(node) || refused(node):
		case place > 0 && !slot.Active(node):
			shutOut = append(shutOut, place)
		default:
			holders = append(holders, place)
		}
	}
	if len(holders) == 0 {
		holders = shutOut
	}
	slices.Sort(holders)
	return holders
}

// choose returns the place of the next candidate to ask.
func choose(needs []*need, candidates int) int {
	offers := make([]int, candidates)
	for _, n := range needs {
		for _, holder := range n.holders {
			offers[holder]++
		}
	}
	chosen, least := -1, 0
	for _, n := range needs {
		best, sum := n.holders[0], 0
		for _, holder := range n.holders {
			sum += offers[holder]
			if offers[holder] > offers[best] {
				best = holder
			}
		}
		if chosen < 0 || sum < least || (sum == least && best < chosen) {
			chosen, least = best, sum
		}
	}
	return chosen
}
