package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
)

// Inspection is one seat's state in one group.
type Inspection struct {
	Record
	Last  Position `json:"Last"`
	Awake bool     `json:"Awake"`
}

// Inspect describes a group without waking it.
func (h *Host) Inspect(ctx context.Context, id ID) (i Inspection, err error) {
	err = h.onLoop(ctx, func() error {
		i.Record, i.Last = h.peek(id)
		i.Awake = h.groups[id] != nil
		return nil
	})
	return i, err
}

// capture is a caller of SnapshotAt.
type capture struct {
	group  ID
	index  uint64
	waiter *waiter
	rows   kv.Snapshot
}

// SnapshotAt returns the store as it is just after a group applies an index, so
// that replicas of a busy group can be compared. If the index has passed, or ctx
// ends first, it returns the store as it is then.
func (h *Host) SnapshotAt(ctx context.Context, id ID, index uint64) kv.Snapshot {
	c := &capture{group: id, index: index}
	_ = h.await(ctx, func(w *waiter) { // However the wait ends, there is a store to show.
		if record, _ := h.peek(id); record.Applied.Index >= index {
			h.finish(w, nil)
			return
		}
		c.waiter, h.captures = w, append(h.captures, c)
	}, func(error) {
		h.captures = slices.DeleteFunc(h.captures, func(other *capture) bool { return other == c })
	})
	if c.rows == nil {
		return h.Engine.Snapshot()
	}
	return c.rows
}

// serveCaptures follows each entry that a group applies.
func (h *Host) serveCaptures(g *group) {
	h.captures = slices.DeleteFunc(h.captures, func(c *capture) bool {
		due := c.group == g.id && c.index <= g.Applied.Index
		if due {
			h.flush()
			c.rows = h.Engine.Snapshot()
			h.finish(c.waiter, nil)
		}
		return due
	})
}
