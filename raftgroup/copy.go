package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
)

// applyCopied applies a command to a group of a slot that is being copied.
func (h *Host) applyCopied(id ID, state []byte, stamp hlc.Timestamp, command []byte) ([]byte, error) {
	applied, err := h.config.Machine.Apply(h.store.Batch(), id, state, stamp, command, false)
	return applied.State, err
}

func (h *Host) seatsTaken() {
	h.groups.findDebts()
	h.vouchForThePast()
	h.watermarks.ChangeAll()
}

// copiedGroups is the table of groups as a copy needs it. It implements seatcopy.Groups.
type copiedGroups struct {
	table *groupTable
	host  interface {
		Sync(context.Context) error
		seatsTaken()
		takeDoubts(taken []Place, unsure []int)
	}
}

func (c copiedGroups) Checkpoint(slots []bool, visit func(raftlog.GroupTail)) bool {
	for _, g := range c.table.awake {
		if !slots[g.slot.Index] {
			continue
		}
		if g.Installing != 0 {
			return false
		}
		c.table.recordDebts(g)
		if visit != nil && !g.AllApplied() {
			g.MarkDirty()
			visit(raftlog.GroupTail{Group: g.ID, Tail: raftlog.Tail{Before: g.Applied, Entries: g.Log.After(g.Applied.Index)}})
		}
	}
	return true
}

func (c copiedGroups) Unsure(slot int) bool { return c.table.doubts.Unsure(c.table.seats.Slots[slot]) }

func (c copiedGroups) TakingSeats(places []Place, unsure []int) { c.host.takeDoubts(places, unsure) }

func (c copiedGroups) Adopt(id ID, record Record, entries []raftlog.Entry) {
	s := c.table.seats.Of(id)
	c.table.doubts.Disown(&record, s)
	g := c.table.wake(id, s, record)
	g.Write(g.Applied, entries)
	g.MarkDirty()
}

func (c copiedGroups) SeatsTaken() { c.host.seatsTaken() }

func (c copiedGroups) StoreRecord(id ID) { c.table.load(id, c.table.seats.Of(id)).MarkDirty() }

func (c copiedGroups) Unload(slots []bool) bool {
	t := c.table
	if slices.ContainsFunc(t.awake, func(g *group) bool { return slots[g.slot.Index] && (g.blocked() || g.scheduled || g.held) }) {
		return false
	}
	loop.Must(t.store.Flush())
	t.remove(func(g *group) bool { return slots[g.slot.Index] })
	for i, meant := range slots {
		if meant {
			t.sweeper.Forget(i)
		}
	}
	return true
}

func (c copiedGroups) Sync(ctx context.Context) error { return c.host.Sync(ctx) }
