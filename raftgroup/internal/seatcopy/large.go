package seatcopy

import (
	"maps"
	"slices"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// largeGroups keeps a large group from holding up other slots. Once a group has had its allowance
// of bytes, its slot is set aside for a later copy, which finds the rows that have come. That copy
// has to compare them, so the allowance grows by a factor, and all the comparing costs less than the group.
type largeGroups struct {
	// allowance is zero for no bound.
	allowance int
	aside     map[int]bool
	// known are some of the groups that took more than a page.
	known groupSet
}

const (
	// firstAllowance is in messages.
	firstAllowance, allowanceGrowth = 4, 4
	maxKnownLarge                   = 1024
)

// note follows each page that leaves a group unfinished.
func (l *largeGroups) note(c *change) {
	if len(l.known) < maxKnownLarge {
		l.known[c.id] = struct{}{}
	}
	if l.allowance > 0 && c.received > l.allowance {
		l.aside[c.slot] = true
	}
}

// without removes the groups of the slots that are set aside.
func (l *largeGroups) without(changes []change) []change {
	if len(l.aside) == 0 {
		return changes
	}
	return slices.DeleteFunc(changes, func(c change) bool { return l.aside[c.slot] })
}

// remaining returns the places that are not set aside.
func (l *largeGroups) remaining(places []seating.Place) []seating.Place {
	return slices.DeleteFunc(slices.Clone(places), func(p seating.Place) bool { return l.aside[p.Slot] })
}

func (l *largeGroups) names() (names [][]byte) {
	for _, id := range slices.Sorted(maps.Keys(l.known)) {
		names = append(names, []byte(id))
	}
	return names
}
