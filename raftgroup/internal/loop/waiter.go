package loop

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// ErrStopped means that the loop has stopped.
var ErrStopped = dberr.Sentinel(dberr.Unavailable, "raftgroup.stopped", "this node is stopping; try another node")

// Waiter is a caller blocked on the loop.
type Waiter struct {
	signal sched.Signal
	err    error
	done   bool
}

// Await runs start on the loop, and waits until some round finishes the waiter. If ctx ends
// first, abandon, which may be nil, runs on the loop and must let go of the caller's data.
func (l *Loop) Await(ctx context.Context, start func(*Waiter), abandon func(error)) error {
	w := &Waiter{signal: l.sched.NewSignal()}
	l.mu.Lock()
	if l.stopped {
		l.mu.Unlock()
		return ErrStopped
	}
	l.waiters[w] = struct{}{}
	l.enqueueAndUnlock(func() { start(w) }, true)

	if err := w.signal.Wait(ctx, sched.Forever); err != nil {
		l.Post(func() {
			if !w.done && abandon != nil {
				abandon(err)
			}
			l.Finish(w, err)
		})
		_ = w.signal.Wait(context.Background(), sched.Forever) // The loop answers every waiter, even as it stops.
	}
	return w.err
}

// Finish runs on the loop, and answers a waiter at the end of the round. Only the first answer counts.
func (l *Loop) Finish(w *Waiter, err error) {
	if !w.done {
		w.done, w.err = true, err
		l.finished = append(l.finished, w)
	}
}

// Do runs work on the loop, and returns once its round has ended.
func (l *Loop) Do(ctx context.Context, work func() error) error {
	return l.Await(ctx, func(w *Waiter) { l.Finish(w, work()) }, nil)
}
