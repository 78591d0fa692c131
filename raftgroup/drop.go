package raftgroup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

var errInUse = errors.New("a group is still at work")

// Surplus lists the slots of which a node has rows that it has no use for. coming are the seats that it is to copy for.
func (h *Holdings) Surplus(self peer.NodeID, placed Layout, coming []Place) (slots []int) {
	for i, held := range h.slots {
		switch {
		case held.stage == empty:
		case held.stage != dropping && placed[i].Node(held.seat) == self:
		case held.stage == seated && placed[i].Filling.From == self:
		case held.stage == copying && slices.Contains(coming, Place{i, held.seat}):
		default:
			slots = append(slots, i)
		}
	}
	return slots
}

// Drop erases this node's rows of slots that Surplus has named. It
// leaves off, to be called again later, once there is something more urgent to do.
func (h *Host) Drop(ctx context.Context, slots []int, urgent func() bool) error {
	clear(h.levels)
	layout := h.Layout()
	doomed := make([]bool, len(layout))
	for _, i := range slots {
		doomed[i] = true
	}
	if err := h.onLoop(ctx, func() error { return h.vacate(doomed) }); err != nil {
		return err
	}
	// This node may soon claim the same seats again, and no crash may then bring back the word that it has them.
	if err := h.Sync(ctx); err != nil {
		return err
	}
	var load loadMeter
	for cursor := []byte(nil); ; {
		began := h.Sched.Now()
		page, err := listGroups(h.Engine, layout, doomed, cursor, h.pageBytes()/4+1)
		if err == nil {
			err = h.erase(ctx, page.groups)
		}
		if err == nil {
			err = h.pace(ctx, h.Sched.Now()-began, dropRest, h.busy(&load))
		}
		if err != nil || urgent() {
			return err
		}
		if cursor = page.next; len(cursor) == 0 {
			break
		}
	}
	return h.onLoop(ctx, func() error {
		for _, i := range slots {
			h.slots[i].held = holding{}
		}
		h.saveHoldings()
		return nil
	})
}

// vacate lets go of all that is in memory of some slots, and withdraws the word that they are seated.
func (h *Host) vacate(doomed []bool) error {
	if slices.ContainsFunc(h.awake, func(g *group) bool { return doomed[g.slot.index] && (g.blocked() || g.stirred) }) {
		return errInUse
	}
	h.flush()
	h.awake = slices.DeleteFunc(h.awake, func(g *group) bool {
		if !doomed[g.slot.index] {
			return false
		}
		h.endCatchUp(g)
		g.node = nil
		delete(h.groups, g.id)
		return true
	})
	for _, s := range h.slots {
		if doomed[s.index] {
			s.held, s.sweeps = holding{stage: dropping}, [MaxSeats + 1]sweep{}
		}
	}
	h.saveHoldings()
	return nil
}

// erase removes every row of some groups, their records last.
func (h *Host) erase(ctx context.Context, groups []listed) error {
	for len(groups) > 0 {
		if err := h.onLoop(ctx, func() error {
			groups = h.eraseSome(groups)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) eraseSome(groups []listed) (left []listed) {
	h.flush()
	rows := &kv.Seeker{Reader: h.Engine}
	defer func() { check(rows.Close()) }()
	for ; len(groups) > 0; groups = groups[1:] {
		g := &groups[0]
		done, err := h.Machine.Replace(h.store.batch, rows, g.id, nil)
		if err != nil {
			check(fmt.Errorf("drop group %q: %w", g.id, err))
		}
		if !done {
			g.Installing = 1
			h.stageRecord(g.id, &g.Record)
			return groups
		}
		h.deleteKept(g.id, g.kept)
		for seat := Home; seat <= MaxSeats; seat++ {
			if g.owed.has(seat) {
				h.store.batch.Delete(append(debtPrefix(h.slotOf(g.id), seat), g.id...))
			}
		}
		h.store.batch.Delete(kv.Records.Key(string(g.id)))
	}
	return nil
}

// erasePartial removes the group, if any, that an interrupted copy left as a mixture.
func (h *Host) erasePartial(ctx context.Context) error {
	id, found, err := h.Engine.Get(partialKey)
	if err != nil || !found {
		return err
	}
	record, err := ReadRecord(h.Engine, ID(id))
	if err == nil && record.Installing != 0 {
		err = h.erase(ctx, []listed{{ID(id), record}})
	}
	if err != nil {
		return err
	}
	return h.Exclusively(ctx, func(w kv.Writer) error {
		w.Delete(partialKey)
		return nil
	})
}
