package raftgroup

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// The loop is a role, not a task. Under load a task of its own plays it, and
// waits for work to gather. On a quiet node, whoever brings a little work runs
// the round too, since waking another task would take longer than the round.

const (
	// maxInboxBytes bounds the frames that wait for the loop. Past it they are dropped, and their senders retry.
	maxInboxBytes = 2 * peer.MaxFrame
	// A node is quiet while it has at most quietCallers waiting, and a frame of smallFrame is little work.
	quietCallers = 2
	smallFrame   = 2 << 10
)

var errPanicked = errors.New("the Raft groups' loop panicked; the log has the cause")

// inbox is the work that waits for the loop.
type inbox struct {
	mu          sync.Mutex
	work, spare []func()
	frameBytes  int
	waiters     map[*waiter]struct{}
	// running is set while someone is in a round.
	running bool
	// watched says that the loop's task is waiting for that round to end.
	watched bool
	// dueAt is when the next round is needed even with no work; wakeAt is when the loop's task will next look.
	dueAt, wakeAt time.Duration
	stopped       bool
	failure       error
	// arrivals counts the work that has come.
	arrivals uint64
}

// enqueue adds work, under the inbox's lock, which it releases. With little, the caller may run the round.
func (h *Host) enqueue(work func(), little bool) {
	in := &h.inbox
	in.work, in.arrivals = append(in.work, work), in.arrivals+1
	switch {
	case in.running: // Whoever is running looks at the inbox when it has done.
		in.mu.Unlock()
	case little && len(in.work) == 1 && len(in.waiters) <= quietCallers:
		h.runRound()
		lookAgain := len(in.work) > 0 || in.dueAt < in.wakeAt || in.stopped || in.watched
		in.watched = false
		in.mu.Unlock()
		if lookAgain {
			h.wake.Notify()
		}
	default:
		in.mu.Unlock()
		h.wake.Notify()
	}
}

// post queues work for the loop. A host that has stopped drops it.
func (h *Host) post(work func()) { h.postSized(work, 0, false) }

func (h *Host) postSized(work func(), frameBytes int, little bool) {
	in := &h.inbox
	in.mu.Lock()
	if in.stopped || (frameBytes > 0 && in.frameBytes > maxInboxBytes) {
		in.mu.Unlock()
		return
	}
	in.frameBytes += frameBytes
	h.enqueue(work, little)
}

func (h *Host) receive(from peer.NodeID, frame []byte) {
	h.postSized(func() { h.readFrame(from, frame) }, len(frame), len(frame) <= smallFrame)
}

// runRound is called with the inbox's lock, and lets go of it for the round.
func (h *Host) runRound() {
	in := &h.inbox
	work := in.work
	in.work, in.frameBytes, in.running = in.spare, 0, true
	in.mu.Unlock()
	returned := false
	defer func() {
		if !returned {
			h.halt()
		}
	}()
	err := guard(func() { h.round(work) })
	returned = true
	clear(work)
	dueAt := h.dueAt()

	in.mu.Lock()
	in.spare, in.running, in.dueAt = work[:0], false, dueAt
	if err != nil {
		in.stopped, in.failure = true, err
		return
	}
	for i, w := range h.finished {
		delete(in.waiters, w)
		w.signal.Notify()
		h.finished[i] = nil
	}
	h.finished = h.finished[:0]
}

// halt stops the host as a panic leaves a round. Whoever ran it may be a request's
// handler, which survives; the node would then seem alive, and never finish the round.
func (h *Host) halt() {
	in := &h.inbox
	in.mu.Lock()
	in.running, in.stopped, in.failure = false, true, errPanicked
	in.mu.Unlock()
	h.wake.Notify()
}

func (h *Host) round(work []func()) {
	h.now = h.Sched.Now()
	for _, do := range work {
		do()
	}
	h.serveGroups()
	if h.now >= h.nextTick {
		h.tick()
		h.serveGroups()
	}
	h.flush()
	h.startSync()
	h.sendFrames()
}

// run is the loop's task.
func (h *Host) run(ctx context.Context) {
	in := &h.inbox
	in.mu.Lock()
	for in.running = false; in.running || !in.stopped; in.mu.Lock() {
		now := h.Sched.Now()
		if in.stopped = in.stopped || ctx.Err() != nil; !in.stopped && !in.running && (len(in.work) > 0 || now >= in.dueAt) {
			h.runRound()
		}
		waitCtx, timeout := ctx, sched.Forever
		switch in.wakeAt = sched.Forever; {
		case in.running:
			waitCtx, in.watched = context.Background(), true
		case in.stopped || len(in.work) > 0:
			timeout = 0
		case in.dueAt != sched.Forever:
			in.wakeAt, timeout = in.dueAt, max(in.dueAt-h.Sched.Now(), time.Microsecond)
		}
		busy := len(in.waiters) > quietCallers
		in.mu.Unlock()
		if timeout > 0 {
			_ = h.wake.Wait(waitCtx, timeout) // However it ends, the next step is to look.
		}
		if busy {
			h.Sched.Yield() // One round, one sync and one frame will serve all who were about to ask.
		}
	}
	for w := range in.waiters {
		w.err = ErrStopped
		w.signal.Notify()
	}
	failure := in.failure
	in.mu.Unlock()
	if failure != nil {
		h.Fail(failure)
	}
}

// waiter is a caller blocked on the loop.
type waiter struct {
	signal sched.Signal
	err    error
	done   bool
}

// await runs start on the loop, and waits until the loop finishes the waiter.
// If ctx ends first, abandon runs on the loop, which then lets go of the caller's data.
func (h *Host) await(ctx context.Context, start func(*waiter), abandon func(error)) error {
	w, in := &waiter{signal: h.Sched.NewSignal()}, &h.inbox
	in.mu.Lock()
	if in.stopped {
		in.mu.Unlock()
		return ErrStopped
	}
	in.waiters[w] = struct{}{}
	h.enqueue(func() { start(w) }, true)

	if err := w.signal.Wait(ctx, sched.Forever); err != nil {
		h.post(func() {
			if !w.done {
				abandon(err)
				h.finish(w, err)
			}
		})
		_ = w.signal.Wait(context.Background(), sched.Forever) // The loop answers every waiter, even as it stops.
	}
	return w.err
}

func (h *Host) finish(w *waiter, err error) {
	if !w.done {
		w.done, w.err = true, err
		h.finished = append(h.finished, w)
	}
}

// onLoop runs work on the loop, and returns once its writes are visible.
func (h *Host) onLoop(ctx context.Context, work func() error) error {
	return h.await(ctx, func(w *waiter) { h.finish(w, work()) }, func(error) {})
}

// Exclusively runs work while no entry is being applied. It sees every earlier
// write in the store, and what it stages is visible on return. It must be brief.
func (h *Host) Exclusively(ctx context.Context, work func(w kv.Writer) error) error {
	return h.onLoop(ctx, func() error {
		h.flush()
		defer h.flush()
		return work(h.store.batch)
	})
}
