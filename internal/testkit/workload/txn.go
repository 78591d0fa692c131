package workload

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// txn is a transaction that notes its calls in an operation.
type txn struct {
	*client
	ctx context.Context
	tx  db.Txn
	op  *history.Op
	// err is the first error of a commit, and stands unless a later one succeeds.
	err error
}

// transact records a transaction of kind Txn or Snapshot. Its body reads, and returns what to commit.
func (c *client) transact(kind history.Kind, body func(*txn) ([]db.Mutation, error)) {
	c.transactEnding(kind, body, (*txn).commitOrRollBack)
}

func (c *client) transactEnding(kind history.Kind, body func(*txn) ([]db.Mutation, error), end func(*txn)) {
	c.do(kind, func(ctx context.Context, op *history.Op) error {
		tx, err := c.DB.Begin(ctx, c.node, kind == history.Snapshot)
		if err != nil {
			return err
		}
		t := &txn{client: c, ctx: ctx, tx: tx, op: op}
		changes, err := body(t)
		if err == nil {
			err = tx.Buffer(changes)
		}
		if err != nil || len(changes) == 0 {
			_ = tx.Rollback(ctx, c.node) // No commit was sent, so this only tidies up.
			return err
		}
		op.Outcome = history.Unknown
		end(t)
		if len(op.Attempts) == 1 {
			op.Attempts = nil
		}
		if op.Outcome == history.OK {
			return nil
		}
		return t.err
	})
}

// get reads keys in two calls, if there are several, to see that both share a snapshot.
func (t *txn) get(keys ...string) error {
	half := (len(keys) + 1) / 2
	for _, part := range [][]string{keys[:half], keys[half:]} {
		if len(part) == 0 {
			continue
		}
		entities, err := t.tx.Get(t.ctx, t.via(), part)
		if err != nil {
			return err
		}
		t.op.Reads = append(t.op.Reads, entities...)
	}
	return nil
}

// await waits for other clients to bring something about, but leaves the transaction time to go on if they do not.
func (t *txn) await(happened func() bool) {
	for !happened() && t.elapsed() < t.op.Invoke+t.Timeout*3/4 && t.ctx.Err() == nil {
		t.sleep(t.Pause / 2)
	}
}

// commitOrRollBack ends the transaction as the official client does.
func (t *txn) commitOrRollBack() {
	t.commit(t.ctx, t.via(), false)
	if t.op.Outcome != history.OK {
		t.rollback(t.via())
	}
}

func (t *txn) commit(ctx context.Context, node int, loseReply bool) {
	receipt, err := t.tx.Commit(ctx, node, loseReply)
	attempt := history.Attempt{Node: node, Outcome: history.OK, Reply: receipt.Summary}
	if err != nil {
		attempt.Outcome, attempt.Reply = history.Unknown, describe(err)
		// No workload inserts a key that exists, unless its own commit has applied already.
		if dberr.Is(err, dberr.Aborted) || dberr.Is(err, dberr.Exists) {
			attempt.Outcome = history.Failed
		}
		if t.err == nil {
			t.err = err
		}
	}
	complete(t.op.Writes, receipt.Allocated)
	t.note(attempt)
}

func (t *txn) rollback(node int) {
	attempt := history.Attempt{Rollback: true, Node: node, Outcome: history.Failed, Reply: "rolled back"}
	if err := t.within(t.Timeout, func(ctx context.Context) error { return t.tx.Rollback(ctx, node) }); err != nil {
		attempt.Outcome, attempt.Reply = history.Unknown, describe(err)
	}
	t.note(attempt)
}

// note takes the first definite answer as the outcome. The checker sees that the others agree.
func (t *txn) note(attempt history.Attempt) {
	t.op.Attempts = append(t.op.Attempts, attempt)
	if t.op.Outcome == history.Unknown {
		t.op.Outcome = attempt.Outcome
	}
}
