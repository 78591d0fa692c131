package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// finish records that every node can commit again, then what each replica holds and
// what strong reads say. Replicas get until Settle to agree, and to lose what has expired; the last try is recorded.
func (r *run) finish() {
	for node := range r.Nodes {
		op, _ := r.clientAt(node).perform(history.Progress, r.Settle, func(context.Context, *history.Op) error { return r.awaitCommit(node) })
		r.add(op)
	}
	// Scans wake no group, so replicas must converge unprompted before any strong read is made.
	var ops []history.Op
	r.retry(func() bool {
		if ops = r.scanReplicas(); !agree(ops) || slices.ContainsFunc(ops[0].Reads, history.Entity.HasExpired) {
			return false
		}
		ops = append(ops, r.readEverything(ops))
		return agree(ops)
	})
	if len(ops) == r.Nodes {
		ops = append(ops, r.readEverything(ops))
	}
	r.add(ops...)
}

// clientAt returns a client for the run's own operations.
func (r *run) clientAt(node int) *client { return &client{run: r, id: r.Clients + node, node: node} }

// retry calls try until it returns true or Settle has passed.
func (r *run) retry(try func() bool) {
	deadline := r.sched.Now() + r.Settle
	for wait := 50 * time.Millisecond; !try() && r.sched.Now() < deadline && r.ctx.Err() == nil; wait = min(2*wait, time.Second) {
		r.sleep(wait)
	}
}

func (r *run) awaitCommit(node int) (err error) {
	proof := history.Entity{Key: fmt.Sprintf("%sProgress/%d", r.kind, node), Values: []int64{r.token()}}
	r.retry(func() bool {
		err = r.within(r.Timeout, func(ctx context.Context) error {
			_, err := r.DB.Write(ctx, node, []db.Mutation{{Entity: proof}})
			return err
		})
		return err == nil
	})
	return err
}

func (r *run) scanReplicas() []history.Op {
	scans := make([]history.Op, r.Nodes)
	for node := range scans {
		scans[node], _ = r.clientAt(node).perform(history.FinalScan, r.Settle/2, func(ctx context.Context, op *history.Op) (err error) {
			op.Reads, err = r.DB.Query(ctx, node, db.Query{Kind: r.kind, Eventual: true})
			return err
		})
	}
	return scans
}

func (r *run) readEverything(scans []history.Op) history.Op {
	keys := map[string]bool{}
	for _, op := range r.history.Ops {
		for _, e := range op.Writes {
			if !incomplete(e.Key) && op.Kind != history.Allocate {
				keys[e.Key] = true
			}
		}
	}
	for _, scan := range scans {
		for _, e := range scan.Reads {
			keys[e.Key] = true
		}
	}
	c := r.clientAt(r.intN(r.Nodes))
	op, _ := c.perform(history.FinalRead, r.Settle/2, func(ctx context.Context, op *history.Op) error {
		for batch := range slices.Chunk(slices.Sorted(maps.Keys(keys)), 500) {
			entities, err := r.DB.Get(ctx, c.node, batch)
			if err != nil {
				return err
			}
			op.Reads = append(op.Reads, entities...)
		}
		return nil
	})
	return op
}

func agree(ops []history.Op) bool {
	return !slices.ContainsFunc(ops, func(op history.Op) bool {
		return op.Outcome != history.OK || len(history.Differences(ops[0].Reads, op.Reads)) > 0
	})
}
