package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
)

// Inspection is one seat's state in one group.
type Inspection struct {
	Record
	Last  Position
	Awake bool
}

// AppendWire implements peer.Binary. Without it, Record's would be promoted, and send only the record.
func (i *Inspection) AppendWire(b []byte) []byte {
	b = raftlog.AppendPosition(b, i.Last)
	b = wire.AppendBool(b, i.Awake)
	return i.Record.AppendWire(b)
}

// ReadWire implements peer.Binary.
func (i *Inspection) ReadWire(r *wire.Reader) {
	i.Last = raftlog.ReadPosition(r)
	i.Awake = r.Bool()
	i.Record.ReadWire(r)
}

// Inspect describes a group without waking it.
func (h *Host) Inspect(ctx context.Context, id ID) (i Inspection, err error) {
	err = h.loop.Do(ctx, func() error {
		g, s := h.groups.find(id)
		i.Record, i.Last = h.groups.peek(id, s)
		i.Awake = g != nil
		return nil
	})
	return i, err
}

// Unapplied lists the groups whose logs this seat has not yet applied to the end.
func (h *Host) Unapplied(ctx context.Context) (groups []ID, err error) {
	err = h.loop.Do(ctx, func() error {
		for _, g := range h.groups.awake {
			if !g.AllApplied() {
				groups = append(groups, g.ID)
			}
		}
		return nil
	})
	return groups, err
}

// capture is a caller of SnapshotAt.
type capture struct {
	group  ID
	index  uint64
	waiter *loop.Waiter
	rows   kv.Snapshot
}

type captures []*capture

// SnapshotAt returns the store as it is just after a group applies an index, so
// that replicas of a busy group can be compared. If the index has passed, or ctx
// ends first, it returns the store as it is then.
func (h *Host) SnapshotAt(ctx context.Context, id ID, index uint64) kv.Snapshot {
	c := &capture{group: id, index: index}
	_ = h.loop.Await(ctx, func(w *loop.Waiter) { // However the wait ends, there is a store to show.
		if record, _ := h.groups.peek(id, h.seats.Of(id)); record.Applied.Index >= index {
			h.loop.Finish(w, nil)
			return
		}
		c.waiter = w
		h.captures = append(h.captures, c)
	}, func(error) {
		h.captures = slices.DeleteFunc(h.captures, func(other *capture) bool { return other == c })
	})
	if c.rows == nil {
		return h.config.Engine.Snapshot()
	}
	return c.rows
}

// serveCaptures follows each entry that a group applies.
func (h *Host) serveCaptures(g *group) {
	h.captures = slices.DeleteFunc(h.captures, func(c *capture) bool {
		due := c.group == g.ID && c.index <= g.Applied.Index
		if due {
			h.flush()
			c.rows = h.config.Engine.Snapshot()
			h.loop.Finish(c.waiter, nil)
		}
		return due
	})
}
