package trial

import (
	"context"
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/placement"
)

// zoneOf is the zone of a machine that a seed which reshapes its cluster has founded it with.
func zoneOf(machine int) string { return fmt.Sprint("zone-", machine%3) }

// reshape changes the replication factor and the leader zone until ctx ends, often before the last change is through.
func (c *Cluster) reshape(ctx context.Context, s sched.Scheduler, report func(fault string, victim int)) {
	w := c.World
	for sched.Sleep(ctx, s, w.Between(0, 1500*time.Millisecond)) == nil {
		through := w.Rand.IntN(len(c.Machines))
		if w.Chance(0.3) {
			report("leader zone", through)
			_ = c.SetLeaderZone(through, pick(w, "", zoneOf(0), zoneOf(1), zoneOf(2))) // Under faults it may rightly be refused.
			continue
		}
		factor := pick(w, 1, 3, 5)
		for len(c.Machines) < factor {
			report("join", len(c.Machines))
			c.Start(c.Add())
		}
		report(fmt.Sprint("factor ", factor), through)
		c.mayKeepOneCopy = c.mayKeepOneCopy || factor == 1
		_ = c.SetFactor(through, factor) // And so may this.
	}
}

// SetFactor asks one machine's node to change the replication factor.
func (c *Cluster) SetFactor(through, factor int) error {
	return c.update(through, func(catalog *placement.Catalog) error { return catalog.SetFactor(factor) })
}

// SetLeaderZone asks one machine's node to change the leader zone.
func (c *Cluster) SetLeaderZone(through int, zone string) error {
	return c.update(through, func(catalog *placement.Catalog) error { return catalog.SetLeaderZone(zone) })
}

func (c *Cluster) update(through int, change func(*placement.Catalog) error) error {
	return c.operate(through, func(ctx context.Context, n *node.Node) error {
		_, err := n.Cluster.Update(ctx, change)
		return err
	})
}
