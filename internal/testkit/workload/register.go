package workload

import (
	"context"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// registers reads, overwrites and swaps single values, each in a group of its own.
func registers(r *run) func(*client) {
	registers := newPool(r, 3, 24)
	return func(c *client) {
		key := r.key(registers.pick())
		switch roll := r.intN(10); {
		case roll < 4:
			c.read(key)
		case roll < 5:
			c.do(history.Read, func(ctx context.Context, op *history.Op) error {
				found, err := r.DB.Query(ctx, c.node, db.Query{Kind: r.kind, Ancestor: key})
				if err == nil {
					op.Reads = fill([]string{key}, found)
				}
				return err
			})
		case roll < 8:
			// Clients resend a put whose reply is lost. No server can tell the copy
			// from a new put, so each is an operation of its own.
			value := history.Entity{Key: key, Values: []int64{r.token()}}
			if c.write(db.Put, value).Outcome == history.Unknown {
				(&client{run: r, id: c.id, node: r.intN(r.Nodes)}).write(db.Put, value)
			}
		default:
			c.transact(history.Txn, func(t *txn) ([]db.Mutation, error) {
				t.op.Writes = []history.Entity{{Key: key, Values: []int64{r.token()}}}
				err := t.get(key)
				if err == nil && r.intN(8) == 0 {
					c.interfere(key)
				}
				return mutations(db.Put, t.op.Writes), err
			})
		}
	}
}

// interfere writes what the client's own open transaction has read. Without locks that dooms the
// transaction. With them the write waits in vain, and its ABORTED promises that it never applies.
func (c *client) interfere(key string) {
	impatient := *c
	impatient.timeout = c.Timeout / 8
	impatient.write(db.Put, history.Entity{Key: key, Values: []int64{c.token()}})
}
