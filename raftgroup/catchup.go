package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// slotEpochs names some slots, in order, and the epoch that each must be under.
type slotEpochs struct {
	Slots  []int    `json:"Slots"`
	Epochs []uint64 `json:"Epochs"`
}

func sharedBy(layout Layout, slots []int, a, b peer.NodeID) (shared slotEpochs) {
	for _, i := range slots {
		if s := layout[i]; s.Active(a) && s.Active(b) {
			shared.Slots, shared.Epochs = append(shared.Slots, i), append(shared.Epochs, s.Epoch)
		}
	}
	return shared
}

func (e slotEpochs) has(s *seating.Local) bool {
	_, found := slices.BinarySearch(e.Slots, s.Index)
	return found
}

func (h *Host) serves(e slotEpochs) bool {
	for i, slot := range e.Slots {
		if s := h.seats.Slots[slot]; !s.Serving || s.Epoch != e.Epochs[i] || !s.DiskVerified() || h.doubts.Adrift(s) {
			return false
		}
	}
	return true
}

var lackingCall = peer.Method[slotEpochs, read.PollReply]{Name: "group.lacking", Lane: peer.Replication}

// CatchUp returns once this node has durably applied all that some nodes have of some slots, given in order, or
// later entries in its place. Those nodes are then under the layout's epochs, and this one's clock has passed theirs.
func (h *Host) CatchUp(ctx context.Context, under Layout, slots []int, with []peer.NodeID) error {
	c, self := &h.config, h.config.Endpoint.ID()
	replies := make([]read.PollReply, len(with))
	if err := sched.Parallel(c.Sched, len(with), func(i int) (err error) {
		if shared := sharedBy(under, slots, self, with[i]); with[i] != self && len(shared.Slots) > 0 {
			replies[i], err = lackingCall.Call(ctx, c.Endpoint, with[i], shared)
		}
		return err
	}); err != nil {
		return err
	}
	var listed []read.Unfinished
	for _, reply := range replies {
		listed = append(listed, reply.Groups...)
	}
	own, r := sharedBy(under, slots, self, self), read.New(0, nil)
	if err := h.loop.Await(ctx, func(w *loop.Waiter) {
		r.Caller = w
		if !h.serves(own) {
			h.loop.Finish(w, ErrLayoutChanged)
			return
		}
		h.awaitUnfinished(r, h.groups.ownUnfinished(own.has), listed)
	}, func(err error) { h.endRead(r, err) }); err != nil {
		return err
	}
	return h.Sync(ctx)
}

func (h *Host) serveLacking(ctx context.Context, from peer.NodeID, shared slotEpochs) (read.PollReply, error) {
	var listed []read.Unfinished
	if err := h.loop.Do(ctx, func() (err error) {
		if !h.serves(shared) {
			return ErrLayoutChanged
		}
		listed, err = h.groups.unfinishedFor(from, shared.has)
		return err
	}); err != nil {
		return read.PollReply{}, err
	}
	return read.PollReply{Groups: listed}, nil
}
