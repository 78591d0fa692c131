package txn

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/budget"
	"github.com/kindred-db/kindred/internal/entity"
)

// fewMutations is the size up to which commits are bounded by the number of calls alone.
const fewMutations = 8

// mutationLimit bounds memory that a request's size does not show: each mutation may wake a group.
var mutationLimit = budget.Limit{Size: 10_000, Queue: 256, Patience: 10 * time.Second}

// admit refuses a new commit for which there is no room on disk or in memory. What
// it holds goes back to c.mutations. A resent commit never comes here, so it gets its first outcome.
func (c *Coordinator) admit(ctx context.Context, mutations []entity.Mutation) (held int, err error) {
	if err := c.checkRoom(mutations); err != nil || len(mutations) <= fewMutations {
		return 0, err
	}
	return c.mutations.Take(ctx, len(mutations))
}

func (c *Coordinator) checkRoom(mutations []entity.Mutation) error {
	if c.Room == nil || len(mutations) == 0 {
		return nil
	}
	return c.Room(slices.ContainsFunc(mutations, func(m entity.Mutation) bool { return !m.Deletes() }))
}
