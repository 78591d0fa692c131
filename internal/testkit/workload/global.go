package workload

import (
	"context"
	"fmt"
	"strconv"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// global rewrites, retags and deletes entities, some in transactions that abort, and
// watches them through eventual global queries. Every property of a version holds
// the same new number, so a mixture of two versions matches no write.
func global(r *run) func(*client) {
	shelves := newPool(r, 2, 40)
	return func(c *client) {
		s := pickShelf(r, shelves)
		tag := func() string { return fmt.Sprintf("%s.%d", s.tag, r.intN(2)) }
		version := func(key string) history.Entity {
			n := r.token()
			return history.Entity{Key: key, Tag: tag(), Values: []int64{n, n, n}}
		}
		keys := choose(r, s.keys, 2)
		switch roll := r.intN(16); {
		case roll < 8:
			c.do(history.Query, func(ctx context.Context, op *history.Op) (err error) {
				op.Tag = tag()
				op.Reads, err = r.DB.Query(ctx, c.node, db.Query{Kind: r.kind, Tag: op.Tag, Eventual: true})
				return err
			})
		case roll < 9:
			c.write(db.Put, history.Entity{Key: keys[0]})
		case roll < 12:
			c.write(db.Put, version(keys[0]))
		default:
			c.transact(history.Txn, func(t *txn) ([]db.Mutation, error) {
				t.op.Writes = []history.Entity{version(keys[0]), version(keys[1])}
				return mutations(db.Put, t.op.Writes), t.get(keys...)
			})
		}
	}
}

// predicate claims a name if a query finds no claim to it. Rival claims are in
// different groups, so only the query's own conflict check keeps them apart.
func predicate(r *run) func(*client) {
	names := newPool(r, 1, 4)
	return func(c *client) {
		name := strconv.Itoa(names.pick())
		c.transact(history.Txn, func(t *txn) (_ []db.Mutation, err error) {
			if t.op.Reads, err = t.tx.Query(t.ctx, c.via(), db.Query{Kind: r.kind, Tag: name}); err != nil {
				return nil, err
			}
			t.op.Tag = name
			if len(t.op.Reads) == 0 {
				n := r.token()
				t.op.Writes = []history.Entity{{Key: r.key(int(n)), Tag: name, Values: []int64{n}}}
			}
			return mutations(db.Insert, t.op.Writes), nil
		})
	}
}
