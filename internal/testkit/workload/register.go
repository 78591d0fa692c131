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
				return mutations(db.Put, t.op.Writes), t.get(key)
			})
		}
	}
}
