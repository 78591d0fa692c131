package sim

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Process is one run of one program: a sched.Scheduler that can be killed or frozen.
type Process struct {
	// Skew is how far the process's wall clock is from the truth.
	Skew time.Duration

	world  *World
	tasks  []*task
	born   time.Duration
	thawAt time.Duration
	// busyUntil is the end of the rounds so far. A round runs in an instant, so its time is
	// charged afterwards: until then nothing but heartbeats comes or goes, and no sync begins.
	busyUntil time.Duration
	dead      bool
}

// NewProcess returns a process with no tasks.
func (w *World) NewProcess() *Process {
	p := &Process{world: w, born: w.now - time.Millisecond}
	w.processes = append(w.processes, p)
	return p
}

// Kill ends the process's tasks where they wait. None of them may call it.
func (p *Process) Kill() {
	tasks, caller := p.tasks, p.world.current
	p.dead, p.tasks = true, nil
	for _, t := range tasks {
		p.world.current = t
		t.stop()
	}
	p.world.current = caller
}

// Dead reports whether the process has been killed.
func (p *Process) Dead() bool { return p.dead }

// Freeze stops the process for a while. Zero thaws it, once it next would have woken.
func (p *Process) Freeze(d time.Duration) { p.thawAt = p.world.now + d }

// Wall implements sched.Scheduler.
func (p *Process) Wall() time.Time { return epoch.Add(p.world.now + p.Skew) }

// Now implements sched.Scheduler. Each process has an origin of its own.
func (p *Process) Now() time.Duration { return p.world.now - p.born }

// Random implements sched.Scheduler.
func (p *Process) Random() uint64 { return p.world.Rand.Uint64() }

// Go implements sched.Scheduler.
func (p *Process) Go(task func()) {
	if !p.dead {
		p.world.spawn(p, task)
	}
}

// Yield implements sched.Scheduler. Tasks that are ready already run in random order.
func (p *Process) Yield() {}

// Sleep makes the running task wait for d.
func (w *World) Sleep(d time.Duration) {
	_ = (&signal{world: w}).Wait(context.Background(), d) // It can only time out.
}

// NewSignal implements sched.Scheduler.
func (p *Process) NewSignal() sched.Signal { return &signal{world: p.world} }

type signal struct {
	world    *World
	notified bool
	waiter   *task
}

func (s *signal) Notify() {
	if !s.notified && s.waiter != nil {
		s.world.wakeSoon(s.waiter)
	}
	s.notified = true
}

func (s *signal) Wait(ctx context.Context, timeout time.Duration) error {
	w, t := s.world, s.world.current
	if t.process.dead {
		panic(errKilled)
	}
	if !s.notified && ctx.Err() == nil {
		t.ctx = contextOf(ctx)
		if t.ctx != nil && t.ctx.deadline != sched.Forever {
			timeout = min(timeout, t.ctx.deadline-w.now)
		}
		if timeout != sched.Forever {
			w.wakeAfter(t, max(timeout, 0)+time.Microsecond)
		}
		s.waiter = t
		t.ctx.addWaiters(1)
		if !t.yield(struct{}{}) {
			panic(errKilled)
		}
		t.ctx.addWaiters(-1)
		s.waiter, t.ctx = nil, nil
	}
	switch {
	case s.notified:
		s.notified = false
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return sched.ErrTimeout
}

// simContext ends by simulated time. It has no Done channel: simulated code waits only on signals.
type simContext struct {
	context.Context
	world    *World
	parent   *simContext
	deadline time.Duration
	canceled bool
	// waiters counts the tasks waiting under this context or one derived from it.
	waiters int
}

type contextKey struct{}

func contextOf(ctx context.Context) *simContext {
	c, _ := ctx.Value(contextKey{}).(*simContext)
	return c
}

func (c *simContext) addWaiters(n int) {
	for ; c != nil; c = c.parent {
		c.waiters += n
	}
}

func (c *simContext) Value(key any) any {
	if key == (contextKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// Deadline is by the wall clock of whichever process asks, as when a call carries the time that it has left.
func (c *simContext) Deadline() (time.Time, bool) {
	if c.deadline == sched.Forever {
		return time.Time{}, false
	}
	return c.world.current.process.Wall().Add(c.deadline - c.world.now), true
}

func (c *simContext) Err() error {
	switch {
	case c.world.now >= c.deadline:
		return context.DeadlineExceeded
	case c.canceled:
		return context.Canceled
	}
	return c.Context.Err()
}

// Remaining implements sched.Scheduler.
func (p *Process) Remaining(ctx context.Context) time.Duration {
	if c := contextOf(ctx); c != nil && c.deadline != sched.Forever {
		return c.deadline - p.world.now
	}
	return sched.Forever
}

// WithTimeout implements sched.Scheduler.
func (p *Process) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	w := p.world
	c := &simContext{Context: ctx, world: w, parent: contextOf(ctx), deadline: sched.Forever}
	if d != sched.Forever {
		c.deadline = w.now + d
	}
	if c.parent != nil {
		c.deadline = min(c.deadline, c.parent.deadline)
	}
	return c, func() {
		c.canceled = true
		if c.waiters == 0 {
			return
		}
		for _, p := range w.processes {
			for _, t := range p.tasks {
				if t.ctx != nil && t.ctx.Err() != nil {
					w.wakeSoon(t)
				}
			}
		}
	}
}
