// Package txn turns clients' commits and reads into work for Raft groups: it
// allocates IDs, keeps the ceiling, takes snapshots, and commits across groups.
//
// Two rules shape it. A command may be applied any number of times, late, by a
// leader that we have given up on; so only a result that a group has recorded is
// believed, and to say "nothing was written" we first have the group record that.
// And no outcome depends on the coordinator: any node can finish any commit.
package txn

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Config is what a Coordinator stands on.
type Config struct {
	Host     *raftgroup.Host
	Replica  *replica.Replica
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Clock    *hlc.Clock
	Log      *slog.Logger
	Cluster  *placement.Cluster
	// Settings serves even before Cluster has published its first catalog.
	Settings func() placement.Settings
	// ScatterRoots gives a new root any ID. Otherwise it gets one whose group this node will lead, which saves a hop.
	ScatterRoots bool
	// Room, if set, refuses a commit when disks are short of space. One that only deletes adds nothing.
	Room func(adds bool) error
}

// Coordinator serves the clients of one node. It is safe for concurrent use.
type Coordinator struct {
	Config
	writing *budget.Budget
	tasks   *sched.Tasks
	ids     allocator
	open    transactions
	census  censuses
	// started is later than the beginning of any transaction in an earlier run of the node.
	started hlc.Timestamp
	// settled is the cluster's latest known replica.Command.ResolvedBelow.
	settled atomic.Int64
}

// Start returns a coordinator whose upkeep is running.
func Start(config Config) *Coordinator {
	c := &Coordinator{Config: config, tasks: sched.NewTasks(config.Sched), started: config.Clock.Now()}
	c.writing = budget.New(c.Sched, "entity groups being written by batches", groupLimit)
	c.open.byName, c.open.committing = map[name]*Transaction{}, map[replica.CommitID]struct{}{}
	workingCall.Serve(c.Endpoint, c.serveWorking)
	abortedCall.Serve(c.Endpoint, c.serveAborted)
	noteAbortsCall.Serve(c.Endpoint, c.serveNoteAborts)
	loadCall.Serve(c.Endpoint, c.serveLoad)
	settleCall.Serve(c.Endpoint, c.serveSettle)
	c.startUpkeep()
	return c
}

// Stop aborts the open transactions, and waits for the coordinator's background work to end.
func (c *Coordinator) Stop() {
	c.handOverAborts()
	c.tasks.Stop()
}

// awaitClock returns once the clock is fit to date a commit or judge a time.
func (c *Coordinator) awaitClock(ctx context.Context) (err error) {
	if c.Clock.IgnoresWall() {
		_, err = c.Host.Snapshot(ctx) // It waits for peers, or says that there are none.
	}
	return err
}

// Holds reports whether this node has a replica of a group that takes part in it.
func (c *Coordinator) Holds(root entity.Key) bool {
	return c.Host.Layout().Of(raftgroup.ID(root)).Active(c.Endpoint.ID())
}

// Holders returns the live nodes that have a replica of a group, its home first.
func (c *Coordinator) Holders(root entity.Key) []peer.NodeID {
	slot := c.Host.Layout().Of(raftgroup.ID(root))
	return slices.DeleteFunc(c.Endpoint.Live(slot.Seats), slot.Awaits)
}
