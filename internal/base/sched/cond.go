package sched

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Cond lets any number of tasks wait until something is true. Whoever may have
// made it true calls Broadcast afterwards. The zero value is ready for use.
type Cond struct {
	mu      sync.Mutex
	waiters []Signal
}

// Wait returns nil once ready reports true, or else ErrTimeout or the context's error.
// It calls ready at once and after each Broadcast, with no mutex held.
func (c *Cond) Wait(ctx context.Context, s Scheduler, timeout time.Duration, ready func() bool) error {
	signal := s.NewSignal()
	// The signal is listed before ready is called. Otherwise:
	//  1. ready reports false.
	//  2. Another task makes it true, and broadcasts to nobody.
	//  3. This task lists its signal, and waits for a change that is past.
	c.add(signal)
	defer c.remove(signal)
	start, left := s.Now(), timeout
	for !ready() {
		if err := signal.Wait(ctx, left); err != nil {
			return err
		}
		if timeout != Forever {
			left = max(timeout-(s.Now()-start), 0)
		}
	}
	return nil
}

// Broadcast has every waiter look again, in the order in which they came. It never blocks.
func (c *Cond) Broadcast() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, signal := range c.waiters {
		signal.Notify()
	}
}

func (c *Cond) add(signal Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters = append(c.waiters, signal)
}

func (c *Cond) remove(signal Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Waiters mostly leave in the order in which they came, and the first costs no copying.
	if c.waiters[0] == signal {
		c.waiters[0] = nil
		c.waiters = c.waiters[1:]
		return
	}
	c.waiters = slices.DeleteFunc(c.waiters, func(other Signal) bool { return other == signal })
}
