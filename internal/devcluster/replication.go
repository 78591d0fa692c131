package devcluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Hold stops replication to a node: of the groups that some keys are in or, given
// none, of a project or of everything. The other nodes go on committing, and serve
// that node's strong reads. Its eventual reads see its replica as it is now.
func (c *Cluster) Hold(ctx context.Context, i int, project string, keys ...entity.Key) error {
	return c.change(ctx, []int{i}, func() error {
		if c.config.Factor < 3 {
			return dberr.New(dberr.Precondition, "replication can be held only in a cluster that keeps three copies or more")
		}
		id := c.members[i].id
		if current := c.hazards.hold.Load(); current != nil && current.node != id {
			return dberr.New(dberr.Precondition, "replication to another node is held; release that first")
		}
		if err := c.CatchUp(ctx, project); err != nil {
			return err
		}
		c.hazards.setHeld(id, spansOf(project, keys)...)
		return nil
	})
}

// Release undoes Hold for the groups so named, and returns once the replica has caught up on them.
func (c *Cluster) Release(ctx context.Context, project string, keys ...entity.Key) error {
	if err := checkProject(project); err != nil {
		return err
	}
	return c.change(ctx, nil, func() error {
		c.hazards.setHeld(0, spansOf(project, keys)...)
		return c.CatchUp(ctx, project)
	})
}

func spansOf(project string, keys []entity.Key) []raftgroup.Span {
	if len(keys) == 0 {
		return []raftgroup.Span{node.SpanOf(project)}
	}
	spans := make([]raftgroup.Span, len(keys))
	for i, key := range keys {
		spans[i] = raftgroup.Span(key.Root())
	}
	return spans
}

// CatchUp returns once every commit so far in a project or, for "", in any, is applied and
// resolved on every replica that can have it: one that is running, connected and not held.
func (c *Cluster) CatchUp(ctx context.Context, project string) error {
	if err := checkProject(project); err != nil {
		return err
	}
	nodes := c.majority()
	if len(nodes) == 0 {
		return nil
	}
	groups, err := c.uneven(ctx, nodes, node.SpanOf(project))
	if err != nil {
		return err
	}
	// Replicas would converge by themselves. An empty entry only has the leader see to it now.
	const atOnce = 1024
	for some := range slices.Chunk(groups, atOnce) {
		nudges := make([]*raftgroup.Proposal, len(some))
		for i, group := range some {
			nudges[i] = &raftgroup.Proposal{Group: raftgroup.ID(group)}
		}
		nodes[len(nodes)-1].Host.Propose(ctx, nudges...)
		if err := c.spread(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// uneven lists the groups that have a lock or an entry in progress, or whose replicas on some nodes differ.
func (c *Cluster) uneven(ctx context.Context, nodes []*node.Node, span raftgroup.Span) ([]entity.Key, error) {
	found := map[entity.Key]struct{}{}
	for _, n := range nodes {
		unapplied, err := n.Host.Unapplied(ctx)
		if err != nil {
			return nil, err
		}
		for _, l := range n.Replica.Locks() {
			unapplied = append(unapplied, raftgroup.ID(l.Group))
		}
		for _, group := range unapplied {
			if span.Has(group) {
				found[entity.Key(group)] = struct{}{}
			}
		}
	}
	for _, n := range nodes {
		start, end := span.Bounds(nil)
		if err := raftgroup.ScanGroups(n.Engine, raftgroup.ID(start), raftgroup.ID(end), func(g raftgroup.StoredGroup) error {
			even, err := c.even(nodes, entity.Key(g.ID))
			if !even {
				found[entity.Key(g.ID)] = struct{}{}
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Keys(found)), nil
}

func (c *Cluster) even(nodes []*node.Node, group entity.Key) (bool, error) {
	var applied raftgroup.Position
	for _, n := range nodes {
		if !c.replicates(n, group) {
			continue
		}
		record, err := raftgroup.ReadRecord(n.Engine, raftgroup.ID(group))
		if err != nil || (applied.Term != 0 && record.Applied != applied) {
			return false, err
		}
		applied = record.Applied
	}
	return true, nil
}

func (c *Cluster) replicates(n *node.Node, group entity.Key) bool {
	return n.Coordinator.Reader.Holds(group) && !c.hazards.withheld(n.Endpoint.ID(), raftgroup.ID(group))
}

// spread is CatchUp for some groups. A strong read on each replica is all that it takes.
func (c *Cluster) spread(ctx context.Context, groups []entity.Key) error {
	nodes := c.majority()
	return sched.Parallel(sched.Real{}, len(nodes), func(i int) error {
		n := nodes[i]
		for {
			own := slices.DeleteFunc(slices.Clone(groups), func(group entity.Key) bool { return !c.replicates(n, group) })
			err := n.Coordinator.Reader.Read(ctx, txn.Consistency{}, own, func(*replica.View) error { return nil })
			if !errors.Is(err, raftgroup.ErrNotHeld) || ctx.Err() != nil { // One of them may have been held just now.
				return err
			}
		}
	})
}
