package workload

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

const accountsInBranch = 20

// bank moves money among the accounts of a branch, three at a time, and audits whole
// branches. An account is a root entity that holds its balance and a count of its
// transfers; an absent one holds nothing, so every branch sums to zero. The history
// has the amounts added to both.
func bank(r *run) func(*client) {
	branches := newPool(r, 2, 60)
	return func(c *client) {
		branch := r.key(branches.pick())
		accounts := make([]string, accountsInBranch)
		for i := range accounts {
			accounts[i] = fmt.Sprintf("%s.%d", branch, i)
		}
		if r.intN(4) == 0 {
			c.transact(history.Snapshot, func(t *txn) ([]db.Mutation, error) {
				return nil, t.get(choose(r, accounts, len(accounts))...)
			})
			return
		}
		c.transact(history.Txn, func(t *txn) ([]db.Mutation, error) {
			if err := t.get(choose(r, accounts, 3)...); err != nil {
				return nil, err
			}
			a, b := int64(1+r.intN(100)), int64(1+r.intN(100))
			var updated []history.Entity
			for i, amount := range []int64{-a - b, a, b} {
				old := t.op.Reads[i]
				t.op.Writes = append(t.op.Writes, history.Entity{Key: old.Key, Values: []int64{amount, 1}})
				updated = append(updated, history.Entity{Key: old.Key, Values: []int64{old.Value(0) + amount, old.Value(1) + 1}})
			}
			return mutations(db.Put, updated), nil
		})
	}
}
