package txn

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// Vacancy returns the test for the groups whose records nobody can need any more.
func (h *History) Vacancy() replica.Vacancy {
	horizon := h.horizon()
	v := replica.Vacancy{Floor: horizon.All, ResolvedBelow: hlc.Timestamp(h.proposer.settled.Load())}
	for _, at := range horizon.Spared {
		v.Floor = min(v.Floor, at)
	}
	return v
}

// PurgeOutcomes has some groups drop their outcomes from before a floor, which every member must have.
// A transaction's stays until it is known to be resolved in all its groups.
func (h *History) PurgeOutcomes(ctx context.Context, groups []entity.Key, floor hlc.Timestamp) error {
	for some := range slices.Chunk(groups, groupLimit.Size/4) {
		parts := make([]*part, len(some))
		for i, group := range some {
			parts[i] = &part{group: group, command: replica.Command{Op: replica.OpTidy, At: floor}}
		}
		if h.proposer.propose(ctx, parts); firstError(parts) != nil {
			return firstError(parts)
		}
	}
	return nil
}
