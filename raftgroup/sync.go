package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
)

// syncer has the work that waits for the disk, while the loop goes on with other groups.
type syncer struct {
	// next waits for the next sync to begin, and running for the one under way.
	next, running afterSync
	due           sched.Signal
}

type afterSync struct {
	groups []*group
	frames frame.Outboxes
	then   []func()
}

// afterSync returns the work that will be done once everything staged so far is durable.
func (h *Host) afterSync() *afterSync {
	h.store.RequestSync()
	return &h.syncer.next
}

func (h *Host) releaseAfterSync(g *group) {
	h.store.RequestPromise()
	g.syncing = true
	h.syncer.next.groups = append(h.syncer.next.groups, g)
}

func (h *Host) thenAfterSync(do func()) {
	after := h.afterSync()
	after.then = append(after.then, do)
}

// beginSync follows a flush.
func (h *Host) beginSync() {
	if h.store.BeginSync() {
		h.syncer.running, h.syncer.next = h.syncer.next, afterSync{}
		h.syncer.due.Notify()
	}
}

func (h *Host) runSyncs(ctx context.Context) {
	for h.syncer.due.Wait(ctx, sched.Forever) == nil {
		h.Counters.Syncing.Begin()
		err := h.config.Engine.Sync()
		h.Counters.Syncing.End()
		h.loop.PostBrief(func() {
			loop.Must(err)
			h.endSync()
		})
	}
}

func (h *Host) endSync() {
	after := h.syncer.running
	h.syncer.running = afterSync{}
	h.Counters.Syncs.Add(1)
	if promises := h.store.EndSync(); promises != 0 {
		h.config.Endpoint.Witness.Synced(promises)
	}
	for _, g := range after.groups {
		g.syncing = false
		h.release(g)
		h.groups.schedule(g)
	}
	h.outboxes.Take(after.frames)
	for _, do := range after.then {
		do()
	}
}

// Sync returns once everything applied so far is durable.
func (h *Host) Sync(ctx context.Context) error {
	return h.loop.Await(ctx, func(w *loop.Waiter) { h.thenAfterSync(func() { h.loop.Finish(w, nil) }) }, nil)
}

// Absorb is Sync, and then waits until the store can take a large entry without holding up the loop.
func (h *Host) Absorb(ctx context.Context) error {
	if err := h.Sync(ctx); err != nil {
		return err
	}
	return kv.AwaitRoom(ctx, h.config.Engine)
}

// finishOnceConfirmed answers a caller once no crash can make this node stamp at or below t.
func (h *Host) finishOnceConfirmed(w *loop.Waiter, t hlc.Timestamp) {
	if h.store.Confirmed(t) {
		h.loop.Finish(w, nil)
	} else {
		h.thenAfterSync(func() { h.loop.Finish(w, nil) })
	}
}

// Settled returns a time below which this node has no unapplied entry and will
// stamp nothing. lower, which runs while no entry is being applied, may lower it.
func (h *Host) Settled(ctx context.Context, lower func(hlc.Timestamp) hlc.Timestamp) (settled hlc.Timestamp, err error) {
	// An idle node renews its bound only rarely, since that takes a sync.
	const idleRenewal = 30 * time.Second
	err = h.loop.Do(ctx, func() error {
		h.flush()
		now := h.config.Clock.Now()
		h.store.RenewBound(now.Add(-idleRenewal))
		settled = min(now, h.store.Bound())
		for _, g := range h.groups.awake {
			if g.Installing != 0 {
				settled = 0
			}
			for _, e := range g.Log.After(g.Applied.Index) {
				if stamp := e.Stamp(); stamp != 0 {
					settled = min(settled, stamp)
				}
			}
		}
		settled = lower(settled)
		return nil
	})
	return settled, err
}
