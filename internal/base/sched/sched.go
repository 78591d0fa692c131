// Package sched is time, chance and concurrency as a node sees them. Code that
// starts tasks and waits only through a Scheduler reads as ordinary blocking Go,
// and yet replays exactly when the simulator supplies the Scheduler.
//
// Such code follows three rules: it holds no mutex while it waits, it uses no
// channel or go statement, and it lets no map's order decide anything.
package sched

import (
	"context"
	"errors"
	"time"
)

// Forever is a timeout that never passes.
const Forever time.Duration = 1<<63 - 1

// ErrTimeout is what Wait returns when its own timeout passes.
var ErrTimeout = errors.New("timed out")

// Scheduler runs one node's tasks.
type Scheduler interface {
	// Wall is the time of day. It may be wrong, and may jump either way.
	Wall() time.Time
	// Now is monotonic time since some fixed instant.
	Now() time.Duration
	// Random returns 64 random bits.
	Random() uint64
	// Go starts a task.
	Go(task func())
	// Yield lets the other tasks that are ready run first.
	Yield()
	NewSignal() Signal
	// WithTimeout is context.WithTimeout; with Forever, it is context.WithCancel.
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
	// Remaining is the time until a context's deadline, or Forever.
	Remaining(ctx context.Context) time.Duration
}

// Signal wakes one waiting task.
type Signal interface {
	// Notify ends the current Wait, or else the next one. It never blocks, and
	// several calls before a Wait count as one.
	Notify()
	// Wait returns nil once notified, or else ErrTimeout or the context's error.
	Wait(ctx context.Context, timeout time.Duration) error
}

// Sleep waits for d, or fails when ctx ends.
func Sleep(ctx context.Context, s Scheduler, d time.Duration) error {
	if err := s.NewSignal().Wait(ctx, d); !errors.Is(err, ErrTimeout) {
		return err
	}
	return nil
}

// Jitter returns a random duration from d up to twice d.
func Jitter(s Scheduler, d time.Duration) time.Duration {
	return d + time.Duration(s.Random()%uint64(d+1))
}
