package txn

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// fewGroups is the width up to which commits are bounded by the number of calls alone.
const fewGroups = 8

// groupLimit bounds what a request's size does not show: each group that it wakes costs
// memory, and too many at once wait so long that their messages are taken for lost and resent.
var groupLimit = budget.Limit{Size: 2048, Queue: 256, Patience: 20 * time.Second}

// admission keeps writes within a node's disk and memory.
type admission struct {
	// room is Config.Room.
	room   func(adds bool) error
	groups *budget.Budget
}

func (a *admission) release(taken int) { a.groups.Give(taken) }

// admit refuses a new commit for which there is no room on disk or in memory. What
// it takes must be released. A resent commit never comes here, so it gets its first outcome.
func (a *admission) admit(ctx context.Context, mutations []entity.Mutation) (taken int, err error) {
	if len(mutations) == 0 {
		return 0, nil
	}
	groups := len(mutations)
	if groups > fewGroups {
		groups = groupsAtMost(mutations)
	}
	return a.admitWrite(ctx, groups, slices.ContainsFunc(mutations, func(m entity.Mutation) bool { return !m.Deletes() }))
}

// admitWrite is the gate for whatever a client stores. adds is false for a write that only deletes.
func (a *admission) admitWrite(ctx context.Context, groups int, adds bool) (taken int, err error) {
	if a.room != nil {
		if err := a.room(adds); err != nil {
			return 0, err
		}
	}
	if groups <= fewGroups {
		return 0, nil
	}
	return a.groups.Take(ctx, groups)
}

// groupsAtMost counts a group again each time that the mutations return to it.
func groupsAtMost(mutations []entity.Mutation) (groups int) {
	var last entity.Key
	for _, m := range mutations {
		if root := m.Key.Root(); root != last || m.IncompleteRoot() {
			last, groups = root, groups+1
		}
	}
	return groups
}
