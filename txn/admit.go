package txn

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// fewGroups is the width up to which commits are bounded by the number of calls alone.
const fewGroups = 8

// groupLimit bounds what a request's size does not show: each group that it wakes costs
// memory, and too many at once wait so long that their messages are taken for lost and resent.
var groupLimit = budget.Limit{Size: 2048, Queue: 256, Patience: 20 * time.Second}

// smallCommit is the size up to which commits are bounded by the number of calls alone.
const smallCommit = 16 << 10

// byteLimit keeps what a node has asked of the cluster to a fraction of a second's work. More
// would only wait in the links and the loops, where it holds up small commits and looks lost.
var byteLimit = budget.Limit{Size: 2 << 20, Queue: 2048, Patience: 20 * time.Second}

// admission keeps writes within a node's disk and memory, and within what replication can carry.
type admission struct {
	// room is Config.Room.
	room          func(adds bool) error
	groups, bytes *budget.Budget
}

func newAdmission(s sched.Scheduler, room func(adds bool) error) *admission {
	return &admission{
		room:   room,
		groups: budget.New(s, "entity groups being written by batches", groupLimit),
		bytes:  budget.New(s, "bytes of large commits being replicated", byteLimit),
	}
}

// load is what a write asks of the budgets.
type load struct{ groups, bytes int }

// admitted is what a write has taken from them. The zero value is nothing.
type admitted struct {
	from *admission
	load
}

// release may be called again.
func (a *admitted) release() {
	if a.load != (load{}) {
		a.from.groups.Give(a.groups)
		a.from.bytes.Give(a.bytes)
		a.load = load{}
	}
}

// admit refuses a new commit for which there is no room on disk or in memory. What
// it takes must be released. A resent commit never comes here, so it gets its first outcome.
func (a *admission) admit(ctx context.Context, mutations []entity.Mutation) (admitted, error) {
	if len(mutations) == 0 {
		return admitted{}, nil
	}
	asked := load{groups: len(mutations)}
	if asked.groups > fewGroups {
		asked.groups = groupsAtMost(mutations)
	}
	for i := range mutations {
		asked.bytes += mutations[i].Size() + mutations[i].IndexBytes()
	}
	return a.admitWrite(ctx, asked, slices.ContainsFunc(mutations, func(m entity.Mutation) bool { return !m.Deletes() }))
}

// admitWrite is the gate for whatever a client stores. adds is false for a write that only deletes.
// All take groups before bytes, so no two can wait for each other.
func (a *admission) admitWrite(ctx context.Context, asked load, adds bool) (taken admitted, err error) {
	taken.from = a
	if a.room != nil {
		err = a.room(adds)
	}
	if err == nil && asked.groups > fewGroups {
		taken.groups, err = a.groups.Take(ctx, asked.groups)
	}
	if err == nil && asked.bytes > smallCommit {
		taken.bytes, err = a.bytes.Take(ctx, asked.bytes)
	}
	if err != nil {
		taken.release()
	}
	return taken, err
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
