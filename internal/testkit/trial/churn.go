package trial

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// churnMembers adds, drains, removes and wipes nodes until ctx ends. The crashes of torment then fall on every step of a move.
func (c *Cluster) churnMembers(ctx context.Context, s sched.Scheduler, report func(fault string, victim int)) {
	w, most := c.World, len(c.Machines)+2
	c.rejoin = true
	for sched.Sleep(ctx, s, w.Between(0, 1500*time.Millisecond)) == nil {
		victim := w.Rand.IntN(len(c.Machines))
		switch choice := w.Rand.IntN(4); {
		case choice == 0 && c.canLoseDisk():
			report("wipe", victim)
			c.Wipe(victim)
			c.Start(victim)
		case choice == 1 && len(c.Machines) > c.Shape.Factor:
			report("drain", victim)
			_ = c.Leave(w.Rand.IntN(len(c.Machines)), Name(victim), placement.Drain) // Under faults it may rightly be refused.
		case choice == 2 && len(c.Machines) > c.Shape.Factor:
			report("remove", victim)
			c.Crash(victim)
			if sched.Sleep(ctx, s, 400*time.Millisecond) == nil {
				_ = c.Leave(w.Rand.IntN(len(c.Machines)), Name(victim), placement.Remove) // And so may this.
			}
		case len(c.Machines) < most:
			report("join", len(c.Machines))
			c.Start(c.Add())
		}
	}
}

// replaceLeavers adds nodes, as an operator must after removing one that a drain was counting on.
func (c *Cluster) replaceLeavers() {
	catalog := c.Catalog()
	staying := slices.DeleteFunc(slices.Clone(catalog.Nodes), func(n placement.Node) bool { return n.Leaving || n.Dead || n.Replaced })
	for range catalog.Factor - len(staying) {
		c.Start(c.Add())
	}
}

// canLoseDisk reports whether every seat has a whole copy on some disk, so that one loss is within the cluster's promise.
func (c *Cluster) canLoseDisk() bool {
	catalog := c.Catalog()
	if catalog == nil || catalog.Tolerance() == 0 || c.mayKeepOneCopy || len(catalog.Absences) > 0 || slices.ContainsFunc(c.Machines, func(m *Machine) bool { return m.Node == nil }) {
		return false
	}
	for _, n := range catalog.Nodes {
		if !c.runs(n.ID) {
			return false
		}
	}
	return !slices.ContainsFunc(catalog.Slots, func(s raftgroup.Slot) bool { return s.Filling.Seat != 0 && s.Filling.From == 0 })
}
