package txn

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

func (c *Coordinator) startUpkeep() {
	c.tasks.Go(c.leaseEarly)
	c.tasks.Every(100*time.Millisecond, c.recoverLocks)
	c.tasks.Every(100*time.Millisecond, c.rejoin())
	c.tasks.Every(time.Second, func(ctx context.Context) {
		c.open.expire(c.Sched.Now())
		c.shareSettled(ctx)
	})
	c.tasks.Every(5*time.Second, func(context.Context) {
		if err := c.Replica.FoldUsage(); err != nil {
			c.Log.Warn("could not update the statistics", "error", err)
		}
	})
	c.tasks.Every(time.Minute, func(ctx context.Context) {
		err := c.Replica.Collect(c.horizon())
		if err == nil {
			err = c.tidy(ctx)
		}
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("could not collect old versions and outcomes", "error", err)
		}
	})
}

// shareSettled tells peers below what time this node has no lock, and works out
// the same for the cluster. Every prepare of a committed transaction is on a
// majority, so any majority's word will do, however old, if it was given for the same seats.
func (c *Coordinator) shareSettled(ctx context.Context) {
	held := c.Host.Holdings()
	own, err := c.Host.Settled(ctx, func(settled hlc.Timestamp) hlc.Timestamp {
		for _, l := range c.heldLocks() {
			settled = min(settled, l.Stamp)
		}
		return settled
	})
	if err != nil || held != c.Host.Holdings() {
		return
	}
	version := held.Layout.Version()
	c.Endpoint.UpdateVitals(func(v *peer.Vitals) { v.Settled, v.SettledUnder = own, version })

	catalog, cluster := c.Cluster.Catalog(), own
	if catalog == nil || !catalog.Slots.Equal(held.Layout) {
		return
	}
	var times []hlc.Timestamp
	for _, slot := range catalog.Slots {
		times = times[:0]
		for _, node := range slot.Seats {
			vitals := c.Endpoint.Vitals(node)
			if vitals.SettledUnder != version || slot.Awaits(node) {
				vitals.Settled = 0
			}
			times = append(times, vitals.Settled)
		}
		slices.Sort(times)
		cluster = min(cluster, times[len(times)-slot.Majority()])
	}
	c.settled.Store(int64(cluster))
}

// tidy has idle groups drop the outcomes that their last commits left behind.
func (c *Coordinator) tidy(ctx context.Context) error {
	const atOnce = 256
	for after := entity.Key(""); ; {
		groups, next, err := c.Replica.Untidy(after, c.Clock.Now(), hlc.Timestamp(c.settled.Load()), atOnce)
		if err != nil {
			return err
		}
		var parts []*part
		for _, group := range groups {
			if holders := c.Holders(group); len(holders) > 0 && holders[0] == c.Endpoint.ID() {
				parts = append(parts, &part{group: group, command: replica.Command{Op: replica.OpTidy}})
			}
		}
		c.propose(ctx, parts)
		if after = next; firstError(parts) != nil || next == "" {
			return nil // Groups that cannot be reached now are found again next time.
		}
	}
}
