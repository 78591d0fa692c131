package sched

import (
	"context"
	"sync"
	"time"
)

// Tasks is a set of background tasks that stop together.
type Tasks struct {
	sched  Scheduler
	ctx    context.Context
	cancel context.CancelFunc
	idle   Signal

	mu      sync.Mutex
	running int
	stopped bool
}

// NewTasks returns an empty set.
func NewTasks(s Scheduler) *Tasks {
	ctx, cancel := s.WithTimeout(context.Background(), Forever)
	return &Tasks{sched: s, ctx: ctx, cancel: cancel, idle: s.NewSignal()}
}

// Go starts a task whose context ends at Stop. After Stop it does nothing, and reports false.
func (t *Tasks) Go(task func(ctx context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped {
		return false
	}
	t.running++
	t.sched.Go(func() {
		task(t.ctx)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.running--
		if t.running == 0 && t.stopped {
			t.idle.Notify()
		}
	})
	return true
}

// ToNext returns the time from now to the next multiple of period. Timers that
// keep to those share their wakings, which are most of what an idle node costs.
func ToNext(period, now time.Duration) time.Duration { return period - now%period }

// Every runs step at each multiple of period, skipping those that it overruns, until Stop.
func (t *Tasks) Every(period time.Duration, step func(ctx context.Context)) {
	t.Go(func(ctx context.Context) {
		for Sleep(ctx, t.sched, ToNext(period, t.sched.Now())) == nil {
			step(ctx)
		}
	})
}

// Stop ends the tasks' context and waits for them to return. Only one caller may wait.
func (t *Tasks) Stop() {
	t.mu.Lock()
	t.stopped = true
	running := t.running
	t.mu.Unlock()
	t.cancel()
	if running > 0 {
		_ = t.idle.Wait(context.Background(), Forever) // Only a notification ends this wait.
	}
}

// Parallel runs work(0) to work(n-1) at once, and returns the first error by index.
func Parallel(s Scheduler, n int, work func(i int) error) error {
	if n == 1 {
		return work(0)
	}
	errs := make([]error, n)
	tasks := NewTasks(s)
	for i := range n {
		tasks.Go(func(context.Context) { errs[i] = work(i) })
	}
	tasks.Stop()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
