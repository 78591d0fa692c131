// Package sweep deletes entities in the background: those that a TTL policy has
// expired, and those of a bulk deletion. It also reclaims the records of the groups that are
// left empty, and sees purges through. docs/design/sweeps.md and reclaiming.md have the reasoning.
//
// Each deletion is an ordinary delete with the version that was seen as its base. So
// applying it consults no clock and no policy, a later write is spared, and two
// nodes that do the same work do no harm.
package sweep

import (
	"context"
	"log/slog"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Config is what the sweeps stand on.
type Config struct {
	Member      *placement.Member
	Coordinator *txn.Coordinator
	Service     *service.Service
	Replica     *replica.Replica
	Host        *raftgroup.Host
	Endpoint    *peer.Endpoint
	Sched       sched.Scheduler
	Clock       *hlc.Clock
	Log         *slog.Logger
	// Ahead may be nil.
	Ahead Ahead
	// Scrub removes from the node's files all that has been deleted from its store. It is nil for a store in memory.
	Scrub func(context.Context) error
}

// Sweeps are a node's share of the work. They are safe for concurrent use.
type Sweeps struct {
	TTL       *Expirer
	Deletions *Deleter
	Records   *Reclaimer
	Purges    *Purger

	tasks *sched.Tasks
}

// Start starts the sweeps, which cost nothing until the catalog gives them work.
func Start(c Config) *Sweeps {
	permits := newPermits(c)
	s := &Sweeps{TTL: newExpirer(c, permits), Deletions: &Deleter{config: c, permits: permits}, tasks: sched.NewTasks(c.Sched)}
	s.Records, s.Purges = &Reclaimer{config: c, retirer: startRetirer(c, s.tasks), checkedAt: c.Sched.Now()}, newPurger(c)
	purgeCall.Serve(c.Endpoint, purgee{c, s.Records}.serve)
	s.tasks.Go(func(ctx context.Context) { c.whileNeeded(ctx, whileWritable(hasPolicies), s.TTL.work) })
	s.tasks.Go(func(ctx context.Context) { c.whileNeeded(ctx, whileWritable(hasDeletions), s.Deletions.work) })
	s.tasks.Go(func(ctx context.Context) { c.whileNeeded(ctx, (*placement.Catalog).Purging, s.Purges.work) })
	s.tasks.Every(reclaimInterval, s.Records.work)
	return s
}

// Stop waits for the work to end.
func (s *Sweeps) Stop() { s.tasks.Stop() }

// interval is the pause after a sweep that has nothing more to do, or has failed.
const interval = time.Second

func whileWritable(needed func(*placement.Catalog) bool) func(*placement.Catalog) bool {
	return func(c *placement.Catalog) bool { return needed(c) && !c.ReadOnly && c.Restoring == "" }
}

// whileNeeded repeats work while the catalog calls for it, and otherwise waits for the catalog to change.
func (c Config) whileNeeded(ctx context.Context, needed func(*placement.Catalog) bool, work func(context.Context) error) {
	for ctx.Err() == nil {
		catalog := c.Member.Catalog()
		if !needed(catalog) {
			_ = c.Member.Await(ctx, catalog.Version+1) // It fails only as the node stops.
			continue
		}
		if err := work(ctx); err != nil && ctx.Err() == nil {
			c.Log.Debug("a sweep will be tried again", "error", err)
		}
		_ = sched.Sleep(ctx, c.Sched, sched.ToNext(interval, c.Sched.Now()))
	}
}

// firstLive reports whether this node is the first member that it finds up. Two may both think so.
func (c Config) firstLive(catalog *placement.Catalog) bool {
	live := c.Endpoint.Live(catalog.NodeIDs())
	return len(live) > 0 && live[0] == c.Endpoint.ID()
}

// batchSize is how many entities are deleted at once.
const batchSize = 256

// rest follows a batch that began at a time. Each of some sweepers rests so long
// that together they work for a fifth of the time, however slow the load makes them.
func (c Config) rest(ctx context.Context, began time.Duration, sweepers int) error {
	const share = 5
	return sched.Sleep(ctx, c.Sched, min((c.Sched.Now()-began)*time.Duration(share*sweepers-1), 2*interval))
}
