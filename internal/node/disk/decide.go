// Package disk keeps a disk that is short of space, or that hangs, from harming the cluster. A replica
// cannot refuse what the others accept, so either the short node stands down, or all refuse commits.
//
// To the others, a node that has stood down is one that is cut off. So a wrong or late
// decision here costs availability, never safety.
package disk

import (
	"maps"
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// hearing reports whether one node hears another.
type hearing func(listener, speaker peer.NodeID) bool

// standDown chooses who stands down among the nodes that are heard. Nodes that hear the same choose the same.
//
// All the short ones do if the rest can spare them. Otherwise commits are refused anyway, and deletes are the cure,
// which a node must be up to get. Then those with no room even for deletes go, if that lets deletes through.
func standDown(layout raftgroup.Layout, heard map[peer.NodeID]peer.Space, hears hearing) []peer.NodeID {
	for _, shortage := range []peer.Space{peer.SpaceLow, peer.SpaceOut} {
		short := slices.DeleteFunc(slices.Sorted(maps.Keys(heard)), func(id peer.NodeID) bool { return heard[id] < shortage })
		if canSpare(layout, heard, hears, short) {
			return short
		}
	}
	return nil
}

// canSpare reports whether no slot needs any of some nodes for a majority. A slot that would have none
// even with them does not need them, so a short node that starts has stood down before its peers hear of it.
func canSpare(layout raftgroup.Layout, heard map[peer.NodeID]peer.Space, hears hearing, spared []peer.NodeID) bool {
	isHeard := func(id peer.NodeID) bool { _, ok := heard[id]; return ok }
	isSpared := func(id peer.NodeID) bool { return slices.Contains(spared, id) }
	stays := func(id peer.NodeID) bool { return isHeard(id) && !isSpared(id) }
	return !slices.ContainsFunc(layout, func(s raftgroup.Slot) bool {
		// A seat that is shut out counts here, since it can come back.
		present := 0
		for _, id := range s.Seats {
			if isHeard(id) {
				present++
			}
		}
		// A seat that is filling counts only once it is taken, and with no majority that takes its last holder.
		involved := slices.ContainsFunc(s.Seats, isSpared) || isSpared(s.Filling.From)
		couldLead := func(leader peer.NodeID) bool {
			return stays(leader) && s.HasMajority(func(id peer.NodeID) bool { return stays(id) && hears(leader, id) && hears(id, leader) })
		}
		return involved && present >= s.Majority() && !slices.ContainsFunc(s.Seats, couldLead)
	})
}
