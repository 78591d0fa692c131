package workload

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// resend commits transactions that are harmful to apply twice, and then sends them
// again or rolls them back through other nodes. Each writes a receipt under an
// allocated ID, which is its first write, and increments up to two counters.
func resend(r *run) func(*client) {
	counters := newPool(r, 6, 12)
	return func(c *client) {
		var keys []string
		for range [...]int{0, 1, 1, 1, 2}[r.intN(5)] {
			keys = append(keys, r.key(counters.pick()))
		}
		keys = slices.Compact(keys)
		receipt := history.Entity{Key: r.kind + "/", Tag: "receipt", Values: []int64{r.token()}}
		if len(keys) > 0 && r.intN(4) > 0 {
			receipt.Key = keys[0] + "/" + receipt.Key
		}
		c.transactEnding(history.Txn, func(t *txn) ([]db.Mutation, error) {
			t.op.Writes = []history.Entity{receipt}
			for _, key := range keys {
				t.op.Writes = append(t.op.Writes, history.Entity{Key: key, Values: []int64{1}})
			}
			// Applied twice under one ID, an insert refuses the whole commit, and a put lets the counters show it.
			verb := [...]db.Verb{db.Insert, db.Put}[r.intN(2)]
			changes := append(mutations(verb, t.op.Writes[:1]), mutations(db.Increment, t.op.Writes[1:])...)
			// Reading invites conflicts, so that some first outcomes are ABORTED.
			return changes, t.get(keys[:r.intN(len(keys)+1)]...)
		}, (*txn).commitAndRepeat)
	}
}

func (t *txn) commitAndRepeat() {
	send := func(node int, patience time.Duration) {
		_ = t.within(patience, func(ctx context.Context) error {
			t.commit(ctx, node, true)
			return nil
		})
	}
	// Giving up early leaves the first commit in flight, to race with what follows.
	if t.intN(2) == 0 {
		send(t.node, 250*time.Microsecond<<t.intN(8))
	} else {
		send(t.node, t.Timeout)
	}
	// An outcome still in doubt is the one most worth asking about again.
	for repeats := 0; repeats == 0 || repeats < 5 && (t.op.Outcome == history.Unknown || t.intN(3) == 0); repeats++ {
		if t.intN(4) == 0 {
			t.rollback(t.intN(t.Nodes))
			return
		}
		send(t.intN(t.Nodes), t.Timeout)
	}
}
