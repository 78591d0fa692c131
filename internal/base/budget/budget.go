// Package budget bounds how much of something a node has in use at once: calls,
// bytes or groups. Work past the bound waits its turn briefly, or is refused.
package budget

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// Limit describes a Budget.
type Limit struct {
	Size int
	// Queue is how many takers may wait, each for at most Patience.
	Queue    int
	Patience time.Duration
}

// Budget serves its takers in order of arrival, so that small ones cannot starve a large one.
type Budget struct {
	limit   Limit
	sched   sched.Scheduler
	refusal error

	mu      sync.Mutex
	used    int
	waiting []*waiter
}

type waiter struct {
	amount int
	served sched.Signal
}

// New returns a budget of the things that what names, in the plural, for its refusals.
func New(s sched.Scheduler, what string, limit Limit) *Budget {
	return &Budget{limit: limit, sched: s, refusal: dberr.New(dberr.Exhausted,
		"this node is overloaded: it is at its limit of %d %s. Nothing was written; try again after a pause", limit.Size, what)}
}

// Take takes an amount, or the whole budget if that is less, and returns what must be given back.
// Its error is always of the kind Exhausted.
func (b *Budget) Take(ctx context.Context, amount int) (taken int, err error) {
	amount = min(amount, b.limit.Size)
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 && b.used+amount <= b.limit.Size {
		b.used += amount
		return amount, nil
	}
	if len(b.waiting) >= b.limit.Queue {
		return 0, b.refusal
	}
	defer calltrace.Begin(ctx).End(calltrace.Admission)
	w := &waiter{amount, b.sched.NewSignal()}
	b.waiting = append(b.waiting, w)
	b.mu.Unlock()
	_ = w.served.Wait(ctx, b.limit.Patience) // The queue says how it ended.
	b.mu.Lock()
	i := slices.Index(b.waiting, w)
	if i < 0 {
		return amount, nil
	}
	b.waiting = slices.Delete(b.waiting, i, i+1)
	b.serveLocked()
	return 0, b.refusal
}

// Give returns some or all of what was taken.
func (b *Budget) Give(amount int) {
	if amount == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= amount
	b.serveLocked()
}

func (b *Budget) serveLocked() {
	for len(b.waiting) > 0 && b.used+b.waiting[0].amount <= b.limit.Size {
		b.used += b.waiting[0].amount
		b.waiting[0].served.Notify()
		b.waiting = b.waiting[1:]
	}
}

// Load returns how much is taken, and how many takers wait.
func (b *Budget) Load() (used, waiting int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, len(b.waiting)
}
