package seatcopy

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// A pass over all the records takes as long as the store is large, and the last
// pass of a move runs while a seat stands empty. So a source notes which groups
// change after each session, and the next session lists only those. Both ends keep
// this in memory alone: after any mishap the next pass is a whole one.

type groupSet map[seating.GroupID]struct{}

// changeTracker has, for each copier, the groups that have changed since its last session.
type changeTracker struct {
	// limit is the most groups that are tracked for one copier. Passing it is also the end for one that never comes back.
	limit     int
	lastToken uint64
	tracked   []tracked
}

type tracked struct {
	copier  peer.NodeID
	token   uint64
	slots   []bool
	changed groupSet
}

func (c *changeTracker) note(group seating.GroupID, slot int) {
	c.tracked = slices.DeleteFunc(c.tracked, func(t tracked) bool {
		if t.slots[slot] {
			t.changed[group] = struct{}{}
		}
		return len(t.changed) > c.limit
	})
}

// take stops tracking for a copier, and returns the changes since the session with a token, or nil if they are not known.
func (c *changeTracker) take(copier peer.NodeID, since uint64) (changed groupSet) {
	c.tracked = slices.DeleteFunc(c.tracked, func(t tracked) bool {
		if t.copier == copier && t.token == since {
			changed = t.changed
		}
		return t.copier == copier
	})
	return changed
}

// begin starts tracking some slots for a copier, and returns the token to ask for the changes by.
func (c *changeTracker) begin(copier peer.NodeID, slots []bool) (token uint64) {
	c.lastToken++
	c.tracked = append(c.tracked, tracked{copier, c.lastToken, slots, groupSet{}})
	return c.lastToken
}

// lastCopy says that this node has taken in all of a session with one source.
type lastCopy struct {
	token  uint64
	places []seating.Place
	exact  bool
}

// since returns the token from which that source need only list changes, or 0.
func (l lastCopy) since(places []seating.Place, exact bool) uint64 {
	if l.exact != exact || slices.ContainsFunc(places, func(p seating.Place) bool { return !slices.Contains(l.places, p) }) {
		return 0
	}
	return l.token
}
