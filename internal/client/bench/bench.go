package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// DefaultPreload is the number of records that reads and transfers choose from.
const DefaultPreload = 20_000

// Bench is a loaded store. Its clients are spread evenly over the connections.
type Bench struct {
	stores    []Store
	preloaded int
	records   atomic.Uint64
	// rewritten counts the writes to idle groups, which take the records in turn.
	rewritten atomic.Uint64
	// increments counts those of the counter that were acknowledged, and leases those of jobs that were asked for.
	increments, leases atomic.Int64
	loadedAt           time.Time
}

// Load fills an empty store with the records that workloads read. If a write
// fails it still returns the Bench, to be cleared.
func Load(ctx context.Context, stores []Store, records int) (*Bench, error) {
	if len(stores) == 0 || records < maxGroups {
		return nil, fmt.Errorf("a benchmark needs a node and at least %d records", maxGroups)
	}
	b := &Bench{stores: stores, preloaded: records, loadedAt: time.Now()}
	err := b.each(ctx, (records+batchSize-1)/batchSize, 8, func(ctx context.Context, s Store, batch int) error {
		return b.insert(ctx, s, min(batchSize, records-batch*batchSize), bodySize)
	})
	if err != nil {
		return b, fmt.Errorf("load: %w", err)
	}
	return b, nil
}

// each runs a task for every index below count, some at a time, until one fails.
func (b *Bench) each(ctx context.Context, count, atOnce int, task func(context.Context, Store, int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < count && running.Err() == nil; i++ {
		group.Go(func() error { return task(running, b.stores[i%len(b.stores)], i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Use sends later runs through other connections to the same store.
func (b *Bench) Use(stores []Store) { b.stores = stores }

// Records is the number of records written so far.
func (b *Bench) Records() int { return int(b.records.Load()) }

// Result is one timed run of a workload.
type Result struct {
	// Operations counts what succeeded, by the workload's weight.
	Operations int
	// Conflicts counts transactions that lost, after any retries. They add to no other figure.
	Conflicts int
	// Refusals counts calls that were turned away for load, likewise.
	Refusals int
	// WritesBeside counts what the workload's Writers inserted meanwhile.
	WritesBeside int
	// Elapsed runs until the last call has returned.
	Elapsed time.Duration
	// P50 and P99 are the latencies of calls that succeeded.
	P50, P99 time.Duration
}

// PerSecond is the throughput.
func (r Result) PerSecond() float64 { return float64(r.Operations) / r.Elapsed.Seconds() }

// Run starts calls for the given time and waits for them. Any error ends it but a
// conflict, or a refusal that the workload expects.
func (b *Bench) Run(ctx context.Context, w Workload, duration time.Duration) (Result, error) {
	var timed, beside Result
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		timed, err = b.repeat(ctx, w, duration)
		return err
	})
	if w.Writers > 0 {
		group.Go(func() (err error) {
			beside, err = b.repeat(ctx, Workload{Clients: w.Writers, Weight: 1, call: insert(1, bodySize)}, duration)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, fmt.Errorf("%s: %w", w.Name, err)
	}
	timed.WritesBeside = beside.Operations
	return timed, nil
}

// client is one of a workload's callers.
type client struct {
	*Bench
	store Store
	// began is when the timed part of its call began. A call may move it on.
	began time.Time
}

func (b *Bench) repeat(ctx context.Context, w Workload, duration time.Duration) (Result, error) {
	byClient := make([][]time.Duration, w.Clients)
	var conflicts, refusals atomic.Int64
	began := time.Now()
	err := b.each(ctx, w.Clients, w.Clients, func(ctx context.Context, s Store, i int) error {
		for c := (client{b, s, time.Now()}); c.began.Sub(began) < duration && ctx.Err() == nil; {
			err := w.call(ctx, &c)
			end := time.Now()
			switch {
			case err == nil:
				byClient[i] = append(byClient[i], end.Sub(c.began))
			case errors.Is(err, ErrConflict):
				conflicts.Add(1)
			case w.overloads && status.Code(err) == codes.ResourceExhausted:
				refusals.Add(1)
			default:
				return err
			}
			c.began = end
		}
		return nil
	})
	elapsed := time.Since(began)
	if err != nil {
		return Result{}, err
	}
	latencies := slices.Concat(byClient...)
	if len(latencies) == 0 {
		return Result{}, fmt.Errorf("no call succeeded in %v", duration)
	}
	slices.Sort(latencies)
	return Result{
		Operations: len(latencies) * w.Weight,
		Conflicts:  int(conflicts.Load()),
		Refusals:   int(refusals.Load()),
		Elapsed:    elapsed,
		P50:        latencies[(len(latencies)-1)/2],
		P99:        latencies[(len(latencies)*99+99)/100-1],
	}, nil
}

// Audit reads every preloaded record, and fails unless the sum of balances has grown by exactly the acknowledged increments.
func (b *Bench) Audit(ctx context.Context) error {
	var surplus atomic.Int64
	err := b.each(ctx, b.preloaded, 128, func(ctx context.Context, s Store, i int) error {
		record, err := s.Get(ctx, recordID(uint64(i)))
		surplus.Add(record.Balance - openingBalance(uint64(i)))
		return err
	})
	if err != nil {
		return fmt.Errorf("audit: %w", err)
	}
	if off := surplus.Load() - b.increments.Load(); off != 0 {
		return fmt.Errorf("audit: the sum of balances is off by %d", off)
	}
	return nil
}
