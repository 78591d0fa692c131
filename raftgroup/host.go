package raftgroup

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/sched"
)

// maxInboxBytes bounds the frames that wait for the loop. Past it they are dropped, and their senders retry.
const maxInboxBytes = 2 * peer.MaxFrame

// Host runs the groups of one node. Its exported methods are safe for concurrent use.
type Host struct {
	Config
	Counters Counters

	tasks *sched.Tasks
	wake  sched.Signal
	// shared is the layout, for readers outside the loop.
	shared atomic.Pointer[Layout]

	mu         sync.Mutex
	inbox      []func()
	inboxBytes int
	stopped    bool

	// Everything below belongs to the loop.
	now           time.Duration
	nextTick      time.Duration
	layout        Layout
	layoutVersion uint64
	seatSets      Layout
	slots         []*slot

	groups map[ID]*group
	awake  []*group // the same groups, in an order that replays
	// stirred are the groups that may have something to do in this round.
	stirred []*group
	// later is work that must not run inside a group's turn.
	later []func()
	// finished are the callers to wake once this round's writes are visible.
	finished []*waiter
	waiters  map[*waiter]struct{}
	nextID   uint64
	// seatScratch saves an allocation on every read.
	seatScratch [MaxSeats]Seat

	store     store
	journal   journal
	outboxes  outboxes
	spares    spares
	proposals proposals
	reads     reads
	transfers transfers
	// catchingUp counts the awake groups that are bringing a seat up to date.
	catchingUp int
	sweepSlot  int
	sweepAt    time.Duration
}

// storeFailure carries an error from the store or the state machine up to the
// loop, through raft if need be. Nothing can be done about one but to stop.
type storeFailure struct{ error }

func check(err error) {
	if err != nil {
		panic(storeFailure{err})
	}
}

// guard runs work, and returns the storeFailure that ends it, if any.
func guard(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case storeFailure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// Start recovers the groups that were unfinished when the node last stopped, and begins to serve.
func Start(c Config, layout Layout) (*Host, error) {
	h := &Host{
		Config: c, tasks: sched.NewTasks(c.Sched), wake: c.Sched.NewSignal(), now: c.Sched.Now(),
		groups: map[ID]*group{}, waiters: map[*waiter]struct{}{}, nextID: c.Sched.Random() >> 16,
	}
	h.proposals.byID, h.reads.byID = map[uint64]*Proposal{}, map[uint64]*read{}
	h.adopt(layout)
	if err := guard(func() {
		h.openStore()
		h.replayJournal()
		h.findDebts()
		h.resumeInstalls()
	}); err != nil {
		return nil, fmt.Errorf("recover the Raft groups: %w", err)
	}
	c.Endpoint.OnGroups(h.receive)
	snapshotCall.Serve(c.Endpoint, h.receiveChunk)
	censusCall.Serve(c.Endpoint, h.serveCensus)
	h.tasks.Go(h.run)
	h.tasks.Go(h.runSyncs)
	return h, nil
}

// Stop fails the work in progress with ErrStopped, and returns once the store is no longer in use.
func (h *Host) Stop() { h.tasks.Stop() }

func (h *Host) receive(from peer.NodeID, frame []byte) {
	h.mu.Lock()
	full := h.inboxBytes > maxInboxBytes
	if !full {
		h.inboxBytes += len(frame)
	}
	h.mu.Unlock()
	if !full {
		h.post(func() { h.readFrame(from, frame) })
	}
}

// post queues work for the loop, and reports whether the loop will take it.
func (h *Host) post(work func()) bool {
	h.mu.Lock()
	running := !h.stopped
	if running {
		h.inbox = append(h.inbox, work)
	}
	h.mu.Unlock()
	h.wake.Notify()
	return running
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
	w := &waiter{signal: h.Sched.NewSignal()}
	h.mu.Lock()
	if h.stopped {
		h.mu.Unlock()
		return ErrStopped
	}
	h.waiters[w] = struct{}{}
	h.inbox = append(h.inbox, func() { start(w) })
	h.mu.Unlock()
	h.wake.Notify()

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

func (h *Host) run(ctx context.Context) {
	err := guard(func() {
		var spare []func()
		for ctx.Err() == nil {
			h.mu.Lock()
			work := h.inbox
			h.inbox, h.inboxBytes = spare, 0
			h.mu.Unlock()
			h.round(work)
			clear(work)
			spare = work[:0]
			_ = h.wake.Wait(ctx, h.idleTime()) // However it ends, the next step is to look.
		}
	})
	h.mu.Lock()
	h.stopped = true
	for w := range h.waiters {
		w.err = ErrStopped
		w.signal.Notify()
	}
	h.mu.Unlock()
	if err != nil {
		h.Fail(err)
	}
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

	h.mu.Lock()
	for _, w := range h.finished {
		delete(h.waiters, w)
		w.signal.Notify()
	}
	h.mu.Unlock()
	clear(h.finished)
	h.finished = h.finished[:0]
}

// serveGroups gives a turn to every stirred group, and to those stirred meanwhile.
func (h *Host) serveGroups() {
	for len(h.stirred)+len(h.later) > 0 {
		for i := 0; i < len(h.stirred); i++ {
			g := h.stirred[i]
			h.serve(g)
			g.stirred, h.stirred[i] = false, nil
		}
		h.stirred = h.stirred[:0]
		later := h.later
		h.later = nil
		for _, do := range later {
			do()
		}
	}
}

func (h *Host) newID() uint64 {
	h.nextID++
	return h.nextID
}
