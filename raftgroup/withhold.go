package raftgroup

import (
	"context"
	"slices"
)

// A test can withhold a group from one seat, to make that replica stale for as
// long as it likes. For that group alone the seat is then as good as down: it
// hears nothing, another seat leads, and the rest run up debts to it.

func (h *Host) withheld(group ID, s *slot, seat Seat) bool {
	return h.Withheld != nil && h.Withheld(s.Node(seat), group)
}

// upFor is up, for one group.
func (h *Host) upFor(group ID, s *slot, seat Seat) bool {
	return h.up(s, seat) && !h.withheld(group, s, seat)
}

// starved reports whether a read waits for a group that this seat will not get.
func (h *Host) starved(r *read) bool {
	return h.Withheld != nil && slices.ContainsFunc(r.groups, func(rg readGroup) bool {
		return !rg.finished && h.withheld(rg.id, rg.slot, rg.slot.seat)
	})
}

// Unapplied lists the groups whose logs this seat has not yet applied to the end.
func (h *Host) Unapplied(ctx context.Context) (groups []ID, err error) {
	err = h.onLoop(ctx, func() error {
		for _, g := range h.awake {
			if !g.drained() {
				groups = append(groups, g.id)
			}
		}
		return nil
	})
	return groups, err
}
