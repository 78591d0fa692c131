package seatcopy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// eraseTime bounds one round's erasing, since a page may list thousands of groups that each take a while to read.
const eraseTime = 10 * time.Millisecond

var errInUse = errors.New("a group is still at work")

// Drop erases this node's rows of slots that Holdings.Surplus has named. It
// leaves off, to be called again later, once there is something more urgent to do.
func (c *Copier) Drop(ctx context.Context, slots []int, urgent func() bool) error {
	n := c.node
	clear(c.last)
	c.interrupted = nil
	layout := n.layout()
	list := lister{n.Engine, layout, slotSet(len(layout), slots), n.pageBytes()/4 + 1}
	setStage := func(stage seating.Stage) {
		for _, i := range slots {
			n.Seats.Slots[i].Held = seating.Holding{Stage: stage}
		}
		n.saveHoldings()
	}
	if err := n.Loop.Do(ctx, func() error {
		if !n.Groups.Unload(list.slots) {
			return errInUse
		}
		setStage(seating.Dropping)
		return nil
	}); err != nil {
		return err
	}
	// This node may soon claim the same seats again, and no crash may then bring back the word that it has them.
	if err := n.Groups.Sync(ctx); err != nil {
		return err
	}
	var load loadMeter
	var cursor []byte
	for more := true; more; more = len(cursor) > 0 {
		began := n.Sched.Now()
		page, err := list.all(cursor)
		if err == nil {
			err = c.erase(ctx, page.groups)
		}
		if err == nil {
			err = n.pace(ctx, n.Sched.Now()-began, dropRest, load.busy(n.Loop.Arrivals(), n.Sched.Now()))
		}
		if err != nil || urgent() {
			return err
		}
		cursor = page.next
	}
	return n.Loop.Do(ctx, func() error {
		setStage(seating.Empty)
		return nil
	})
}

// erase removes every row of some groups, their records last.
func (c *Copier) erase(ctx context.Context, groups []listed) error {
	var resume []byte
	for len(groups) > 0 {
		if err := c.node.Loop.Do(ctx, func() error {
			groups, resume = c.eraseSome(groups, resume)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// eraseSome goes on from a key of the first group, and returns where it left off.
func (c *Copier) eraseSome(groups []listed, from []byte) (left []listed, resume []byte) {
	n := c.node
	loop.Must(n.Store.Flush())
	rows := &kv.Seeker{Reader: n.Engine}
	defer func() { loop.Must(rows.Close()) }()
	until := n.Sched.Now() + eraseTime
	for ; len(groups) > 0 && n.Sched.Now() < until; groups, from = groups[1:], nil {
		g := &groups[0]
		rest, err := n.Rows.Import(n.Store.Batch(), rows, g.id, transfer.Chunk{}.From(from))
		if err != nil {
			loop.Must(fmt.Errorf("drop group %q: %w", g.id, err))
		}
		if rest != nil {
			g.record.Installing = logstore.Partial
			n.Store.StageRecord(g.id, &g.record)
			return groups, rest
		}
		if g.record.Installing != 0 {
			n.Store.Batch().Delete(partialKey(g.id))
		}
		n.Store.DeleteGroup(n.Seats.Of(g.id).Index, g.id, &g.record)
	}
	return groups, from
}

// partialKey is the row that lists a group of which only some rows have been copied.
func partialKey(id seating.GroupID) []byte { return kv.Meta.Key("partial-copy/" + string(id)) }

// erasePartial removes the groups of some slots that are still a mixture. The list may name others, which an erasure has removed.
func (c *Copier) erasePartial(ctx context.Context, places []seating.Place) error {
	n, prefix := c.node, partialKey("")
	var partial []listed
	var stale []seating.GroupID
	if err := kv.Scan(n.Engine, prefix, func(key, _ []byte) error {
		id := seating.GroupID(key[len(prefix):])
		if !slices.ContainsFunc(places, func(p seating.Place) bool { return p.Slot == n.layout().Index(id) }) {
			return nil
		}
		record, _, err := logstore.FindRecord(n.Engine, id)
		if record.Installing != 0 {
			partial = append(partial, listed{id: id, record: record})
		} else {
			stale = append(stale, id)
		}
		return err
	}); err != nil {
		return err
	}
	if err := c.erase(ctx, partial); err != nil || len(stale) == 0 {
		return err
	}
	return n.Loop.Do(ctx, func() error {
		for _, id := range stale {
			n.Store.Batch().Delete(partialKey(id))
		}
		return nil
	})
}
