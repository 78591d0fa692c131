package raftgroup

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
)

// A group with no record is at term 1, so a seat cannot drop a record by itself. Every seat first retires the same
// groups, and leaves them alone. Then the slot's next epoch says that they are reclaimed, or else lets them go on.
// No seat enters that epoch before it has acted on it, so one that remembers never hears from one that has forgotten.

// Vacant reports whether a group, with some state, is as good as one that was never written. It may depend on nothing else.
type Vacant func(rows kv.Walker, group ID, state []byte) (bool, error)

// Retire retires those of the lists' groups that are asleep and vacant here, and returns them once that is durable.
// It leaves out a slot that is under another epoch or ticket. Called again, it can only shorten the lists.
func (h *Host) Retire(ctx context.Context, offered []Retirement, vacant Vacant) (taken []Retirement, err error) {
	if err := h.loop.Do(ctx, func() error {
		h.flush()
		taken = h.offerRetirement(offered)
		return nil
	}); err != nil {
		return nil, err
	}
	checked, err := h.keepVacant(taken, vacant)
	if err != nil {
		return nil, err
	}
	err = h.loop.Await(ctx, func(w *loop.Waiter) {
		taken = h.offerRetirement(checked)
		for _, list := range taken {
			h.retired.Store(h.store.Batch(), list.Slot)
		}
		h.store.RequestPromise()
		h.thenAfterSync(func() { h.loop.Finish(w, nil) })
	}, nil)
	if err != nil {
		return nil, err
	}
	return taken, nil
}

func (h *Host) offerRetirement(offered []Retirement) (taken []Retirement) {
	for _, list := range offered {
		if list.Slot <= SystemSlot || list.Slot >= len(h.seats.Slots) {
			continue
		}
		s := h.seats.Slots[list.Slot]
		if !s.Serving || s.Epoch != list.Epoch || !s.DiskVerified() {
			continue
		}
		if list, ok := h.retired.Offer(list, func(id ID) bool {
			g, slot := h.groups.find(id)
			return g == nil && slot == s && !h.receiver.Holds(id)
		}); ok {
			taken = append(taken, list)
		}
	}
	return taken
}

// keepVacant runs off the loop. The groups are retired, so their rows stand still.
func (h *Host) keepVacant(lists []Retirement, vacant Vacant) (kept []Retirement, err error) {
	rows := h.config.Engine.Snapshot()
	defer rows.Close()
	for _, list := range lists {
		list.Groups = slices.DeleteFunc(slices.Clone(list.Groups), func(id ID) bool {
			record, _, failure := logstore.FindRecord(rows, id)
			is := failure == nil && record.Installing == 0
			if is {
				is, failure = vacant(rows, id, record.State)
			}
			err = errors.Join(err, failure)
			return !is
		})
		kept = append(kept, list)
	}
	return kept, err
}

// Retired returns the lists that wait for their slots' next epochs.
func (h *Host) Retired(ctx context.Context) ([]Retirement, error) {
	var lists []Retirement
	if err := h.loop.Do(ctx, func() error {
		lists = h.retired.Lists()
		return nil
	}); err != nil {
		return nil, err
	}
	return lists, nil
}

// endRetirements acts on the epochs of a layout that is about to be adopted. It is one
// batch, and needs no sync: the catalog that has the layout is on disk, and Start repeats it.
func (h *Host) endRetirements(layout Layout) {
	var reclaimed []Retirement
	for _, list := range h.retired.Lists() {
		switch {
		case list.Reclaimed(layout):
			reclaimed = append(reclaimed, list)
		case layout[list.Slot].Epoch != list.Epoch:
			h.retired.End(h.store.Batch(), list.Slot)
		}
	}
	if len(reclaimed) == 0 {
		return
	}
	h.flush()
	// A position in an answer that is still on its way would mean another entry in the group's next life.
	h.proposals.Renumber(h.retired.Has)
	for _, list := range reclaimed {
		for _, id := range list.Groups {
			h.dropRecord(id, list.Slot)
		}
		h.retired.End(h.store.Batch(), list.Slot)
		if h.source != nil { // A host that is starting has none yet.
			h.source.EndFeeds(list.Slot)
		}
		h.seats.Slots[list.Slot].Held.Reclaimed = list.Epoch
	}
	h.restartJournal()
	h.store.StageHoldings(h.seats)
	h.flush()
}

func (h *Host) dropRecord(id ID, slot int) {
	record, found, err := logstore.FindRecord(h.config.Engine, id)
	loop.Must(err)
	if found {
		h.watermarks.Change(id)
		h.store.DeleteGroup(slot, id, &record)
		h.Counters.Reclaimed.Add(1)
	}
	if g, _ := h.groups.find(id); g != nil {
		// Every seat was vacant, so this one has all that any read waits for.
		g.readers.Release(Position{Term: math.MaxUint64, Index: math.MaxUint64}, func(r *read.Read) { h.endRead(r, nil) })
		h.makeUnborn(g)
	}
}

// RaiseFloor has this node's leaders refuse, with ErrTooOld, the proposals that began before a time.
// Their outcomes may then be dropped before they expire. It is in force once SetLayout next returns.
func (h *Host) RaiseFloor(floor hlc.Timestamp) { hlc.Raise(&h.floor, floor) }

// Floor returns the highest floor so far. It is at or above that of every group reclaimed here, which the catalog in force may not be yet.
func (h *Host) Floor() hlc.Timestamp { return hlc.Timestamp(h.floor.Load()) }
