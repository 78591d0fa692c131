// Package loop runs work from any task one round at a time, so that the work needs no locks.
//
// The loop is a role, not a task. Under load a task of its own plays it, and
// waits for work to gather. On a quiet node, whoever brings a little work runs
// the round too, since waking another task would take longer than the round.
package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

const (
	// maxFrameBytes bounds the frames that wait for the loop. Past it they are dropped, and their senders retry.
	maxFrameBytes = 2 * peer.MaxFrame
	// A node is quiet while it has at most quietCallers waiting, and a frame of smallFrame is little work.
	quietCallers = 2
	smallFrame   = 2 << 10
)

var errPanicked = errors.New("the Raft groups' loop panicked; the log has the cause")

// Round does some work, and returns when the next round is needed even if no more comes, or sched.Forever.
type Round func(work []func()) (dueAt time.Duration)

// Loop is safe for concurrent use, but for Finish.
type Loop struct {
	sched sched.Scheduler
	round Round
	wake  sched.Signal
	// finished are the callers to wake at the end of this round. They belong to whoever runs it.
	finished []*Waiter

	mu          sync.Mutex
	work, spare []func()
	frameBytes  int
	waiters     map[*Waiter]struct{}
	arrivals    uint64
	// running is set while someone is in a round. watched says that Run is waiting for that to end.
	running, watched bool
	// dueAt is when the next round is needed even with no work; wakeAt is when Run will next look.
	dueAt, wakeAt time.Duration
	stopped       bool
	failure       error
}

// New returns a loop that gathers work, and does none until Run.
func New(s sched.Scheduler, round Round) *Loop {
	return &Loop{sched: s, round: round, wake: s.NewSignal(), waiters: map[*Waiter]struct{}{}, running: true}
}

// Post queues work. A loop that has stopped drops it.
func (l *Loop) Post(work func()) { l.post(work, 0, false) }

// PostBrief is Post for work so short that the caller may do the round.
func (l *Loop) PostBrief(work func()) { l.post(work, 0, true) }

// PostFrame is Post for the reading of a frame of some size, which is dropped if too many wait.
func (l *Loop) PostFrame(work func(), size int) { l.post(work, size, size <= smallFrame) }

func (l *Loop) post(work func(), frameBytes int, brief bool) {
	l.mu.Lock()
	if l.stopped || (frameBytes > 0 && l.frameBytes > maxFrameBytes) {
		l.mu.Unlock()
		return
	}
	l.frameBytes += frameBytes
	l.enqueueAndUnlock(work, brief)
}

func (l *Loop) enqueueAndUnlock(work func(), brief bool) {
	l.work = append(l.work, work)
	l.arrivals++
	wake := false
	switch {
	case l.running: // Whoever is running looks at the queue when it has done.
	case brief && len(l.work) == 1 && len(l.waiters) <= quietCallers:
		l.runRound()
		wake = len(l.work) > 0 || l.dueAt < l.wakeAt || l.stopped || l.watched
		l.watched = false
	default:
		wake = true
	}
	l.mu.Unlock()
	if wake {
		l.wake.Notify()
	}
}

// Arrivals counts the work that has come.
func (l *Loop) Arrivals() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrivals
}

// runRound is called with the lock, and lets go of it for the round.
func (l *Loop) runRound() {
	work := l.work
	l.work, l.frameBytes, l.running = l.spare, 0, true
	l.mu.Unlock()
	returned := false
	defer func() {
		if !returned {
			l.halt()
		}
	}()
	var dueAt time.Duration
	err := Catch(func() { dueAt = l.round(work) })
	returned = true
	clear(work)

	l.mu.Lock()
	l.spare, l.running, l.dueAt = work[:0], false, dueAt
	if err != nil {
		l.stopped, l.failure = true, err
		return
	}
	for _, w := range l.finished {
		delete(l.waiters, w)
		w.signal.Notify()
	}
	clear(l.finished)
	l.finished = l.finished[:0]
}

// halt stops the loop as a panic leaves a round. Whoever ran it may be a request's
// handler, which survives; the node would then seem alive, and never finish the round.
func (l *Loop) halt() {
	l.mu.Lock()
	l.running, l.stopped, l.failure = false, true, errPanicked
	l.mu.Unlock()
	l.wake.Notify()
}

// Run is the loop's own task. It returns once ctx ends or a round fails, with no round running and every waiter answered.
func (l *Loop) Run(ctx context.Context) error {
	l.mu.Lock()
	l.running = false
	for l.running || !l.stopped {
		if ctx.Err() != nil {
			l.stopped = true
		}
		if !l.stopped && !l.running && (len(l.work) > 0 || l.sched.Now() >= l.dueAt) {
			l.runRound()
		}
		l.pause(ctx)
	}
	defer l.mu.Unlock()
	for w := range l.waiters {
		w.err = ErrStopped
		w.signal.Notify()
	}
	return l.failure
}

// pause lets go of the lock until there may be something for Run to do.
func (l *Loop) pause(ctx context.Context) {
	timeout := sched.Forever
	l.wakeAt = sched.Forever
	switch {
	case l.running:
		ctx, l.watched = context.Background(), true // Even a loop that is stopping waits for the round.
	case l.stopped || len(l.work) > 0:
		timeout = 0
	case l.dueAt != sched.Forever:
		l.wakeAt, timeout = l.dueAt, max(l.dueAt-l.sched.Now(), time.Microsecond)
	}
	busy := len(l.waiters) > quietCallers
	l.mu.Unlock()
	defer l.mu.Lock()
	if timeout > 0 {
		_ = l.wake.Wait(ctx, timeout) // However it ends, the next step is to look.
	}
	if busy {
		l.sched.Yield() // One round, one sync and one frame will serve all who were about to ask.
	}
}
