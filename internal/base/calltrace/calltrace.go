// Package calltrace notes where a client's call waits, and how its query ran.
// Nothing is decided by a trace, and a context without one reads no clock, so the core still replays.
package calltrace

import (
	"context"
	"sync"
	"time"
)

// Stage is something that a call can wait for.
type Stage uint8

// The stages. docs/monitoring.md says what each means.
const (
	Admission Stage = iota
	Replication
	Ceiling
	ReadBarrier
	Lock
	Peer
	stages
)

func (s Stage) String() string {
	return [stages]string{"admission", "replication", "ceiling", "read_barrier", "lock", "peer"}[s]
}

// Plan describes a query's run by names and counts, and never by a value.
type Plan struct {
	Indexes                         []string
	IndexEntries, Entities, Results int64
}

// Trace is one call's. It is safe for concurrent use.
type Trace struct {
	// OnWait, if set before the call runs, is told of each wait as it ends.
	OnWait func(stage Stage, from, to time.Time)

	mu     sync.Mutex
	waited [stages]time.Duration
	// countedTo is where the latest wait in each stage ended, so that parallel ones count once.
	countedTo [stages]time.Time
	plan      func() Plan
}

type key struct{}

// Start returns the context's trace, giving it one if it has none.
func Start(ctx context.Context) (context.Context, *Trace) {
	if t := Of(ctx); t != nil {
		return ctx, t
	}
	t := new(Trace)
	return context.WithValue(ctx, key{}, t), t
}

// Of returns the context's trace, or nil.
func Of(ctx context.Context) *Trace {
	t, _ := ctx.Value(key{}).(*Trace)
	return t
}

// Wait is a wait that has begun.
type Wait struct {
	trace *Trace
	from  time.Time
}

// Begin is for the line: defer calltrace.Begin(ctx).End(stage).
func Begin(ctx context.Context) Wait {
	if t := Of(ctx); t != nil {
		return Wait{t, time.Now()}
	}
	return Wait{}
}

// End adds the wait to a stage.
func (w Wait) End(stage Stage) {
	t := w.trace
	if t == nil {
		return
	}
	t.mu.Lock()
	now := time.Now()
	t.waited[stage] += min(now.Sub(w.from), now.Sub(t.countedTo[stage]))
	t.countedTo[stage] = now
	t.mu.Unlock()
	if t.OnWait != nil {
		t.OnWait(stage, w.from, now)
	}
}

// Waits yields the time spent in each stage that had any.
func (t *Trace) Waits(yield func(Stage, time.Duration) bool) {
	t.mu.Lock()
	waited := t.waited
	t.mu.Unlock()
	for stage, d := range waited {
		if d > 0 && !yield(Stage(stage), d) {
			return
		}
	}
}

// SetPlan says how to describe the call's query, which few calls are asked to.
func (t *Trace) SetPlan(describe func() Plan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.plan = describe
}

// Plan describes the call's query, if it has begun one.
func (t *Trace) Plan() (Plan, bool) {
	t.mu.Lock()
	describe := t.plan
	t.mu.Unlock()
	if describe == nil {
		return Plan{}, false
	}
	return describe(), true
}
