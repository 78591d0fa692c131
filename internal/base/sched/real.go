package sched

import (
	"context"
	"math/rand/v2"
	"runtime"
	"time"
)

var processStart = time.Now()

// Real is the Scheduler of a running node: goroutines and the machine's clock.
type Real struct{}

// Wall implements Scheduler.
func (Real) Wall() time.Time { return time.Now() }

// Now implements Scheduler.
func (Real) Now() time.Duration { return time.Since(processStart) }

// ToNext returns the time until the next multiple of period.
func (r Real) ToNext(period time.Duration) time.Duration { return ToNext(period, r.Now()) }

// Random implements Scheduler.
func (Real) Random() uint64 { return rand.Uint64() }

// Go implements Scheduler.
func (Real) Go(task func()) {
	go func() {
		growStack(false)
		task()
	}()
}

// growStack gives a new goroutine the stack that a call's task needs, in one step and while it
// has no frames to move. Doubling as it goes down would copy and adjust all of them each time.
//
//go:noinline
func growStack(touch bool) {
	if touch { // The room is set aside either way, and need not be cleared.
		var frame [10 << 10]byte
		runtime.KeepAlive(&frame)
	}
}

// Yield implements Scheduler.
func (Real) Yield() { runtime.Gosched() }

// NewSignal implements Scheduler.
func (Real) NewSignal() Signal { return make(channelSignal, 1) }

// Remaining implements Scheduler.
func (Real) Remaining(ctx context.Context) time.Duration {
	if deadline, set := ctx.Deadline(); set {
		return time.Until(deadline)
	}
	return Forever
}

// WithTimeout implements Scheduler.
func (Real) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == Forever {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}

type channelSignal chan struct{}

func (s channelSignal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s channelSignal) Wait(ctx context.Context, timeout time.Duration) error {
	select {
	case <-s:
		return nil
	default:
	}
	var expired <-chan time.Time
	if timeout != Forever {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-s:
		return nil
	case <-expired:
		return ErrTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}
