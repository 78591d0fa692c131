package workload

import (
	"context"
	"fmt"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// set inserts elements, each a new group that is never written again, and reads back
// both the latest and those long asleep.
func set(r *run) func(*client) {
	return func(c *client) {
		latest := int(r.tokens.Load())
		switch roll := r.intN(8); roll {
		case 0:
			c.read(r.key(latest - r.intN(min(latest, 2*r.Clients))))
		case 1:
			c.read(r.key(latest - r.intN(latest)))
		default:
			elements := make([]history.Entity, 1+r.intN(2)*r.intN(4))
			for i := range elements {
				n := r.token()
				elements[i] = history.Entity{Key: r.key(int(n)), Values: []int64{n}}
			}
			c.write(db.Insert, elements...)
		}
	}
}

// uniqueIDs takes IDs both ways, by asking for them and by inserting incomplete keys,
// for roots and under parents.
func uniqueIDs(r *run) func(*client) {
	parents := newPool(r, 2, 20)
	return func(c *client) {
		key := r.kind + "/"
		if r.intN(2) == 0 {
			key = fmt.Sprintf("%s/%s", r.key(parents.pick()), key)
		}
		if r.intN(2) == 0 {
			c.write(db.Insert, history.Entity{Key: key, Values: []int64{r.token()}})
			return
		}
		c.do(history.Allocate, func(ctx context.Context, op *history.Op) error {
			given, err := r.DB.Allocate(ctx, c.node, []string{key, key, key})
			for _, key := range given {
				op.Writes = append(op.Writes, history.Entity{Key: key})
			}
			return err
		})
	}
}
