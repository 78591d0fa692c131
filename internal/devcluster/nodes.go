package devcluster

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/placement"
)

var (
	errStarting   = dberr.New(dberr.Unavailable, "the cluster is starting")
	errClosed     = dberr.New(dberr.Unavailable, "the cluster is closed")
	errNoMajority = dberr.New(dberr.Precondition, "no majority of the nodes is running and connected; restart or heal some first")
)

// The sides of a partition.
const (
	mainSide = iota
	farSide
	// ownSide, plus a node's number, is a side that holds that node alone.
	ownSide
)

// CheckNode fails unless the cluster has a node of that number.
func (c *Cluster) CheckNode(i int) error {
	if i < 0 || i >= len(c.members) {
		return dberr.Invalidf("there is no node %d; the nodes are 0 to %d", i, len(c.members)-1)
	}
	return nil
}

// change runs one change to the cluster, about some of its nodes, and waits for every node to notice it.
func (c *Cluster) change(ctx context.Context, nodes []int, do func() error) error {
	for _, i := range nodes {
		if err := c.CheckNode(i); err != nil {
			return err
		}
	}
	select {
	case c.control <- struct{}{}:
		defer func() { <-c.control }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.closed {
		return errClosed
	}
	if err := do(); err != nil {
		return err
	}
	return c.converge(ctx)
}

// Stop stops a node, which keeps its data, and returns once the others find it down.
func (c *Cluster) Stop(ctx context.Context, i int) error {
	return c.change(ctx, []int{i}, func() error { return c.halt(i) })
}

// Restart starts a node again, stopping it first if it runs.
func (c *Cluster) Restart(ctx context.Context, i int) error {
	return c.change(ctx, []int{i}, func() error {
		if err := c.halt(i); err != nil {
			return err
		}
		if err := c.launch(i); err != nil {
			return err
		}
		return c.freshen(ctx)
	})
}

// Partition cuts the nodes given off from the rest, in place of any earlier partition. Clients reach both sides.
func (c *Cluster) Partition(ctx context.Context, nodes ...int) error {
	return c.change(ctx, nodes, func() error {
		c.divide(nodes)
		return c.freshen(ctx)
	})
}

// freshen keeps the promise of Config.Fresh for nodes that have been away.
func (c *Cluster) freshen(ctx context.Context) error {
	if err := c.converge(ctx); err != nil || !c.config.Fresh {
		return err
	}
	return c.CatchUp(ctx, "")
}

// Heal ends a partition.
func (c *Cluster) Heal(ctx context.Context) error { return c.Partition(ctx) }

func (c *Cluster) divide(isolated []int) {
	for i, m := range c.members {
		side := int64(mainSide)
		if slices.Contains(isolated, i) {
			side = farSide
		}
		m.side.Store(side)
	}
	c.shapeAll()
}

func (c *Cluster) shapeAll() {
	for _, m := range c.members {
		if r := m.run.Load(); r != nil {
			c.shape(m, r)
		}
	}
}

// shape delays a node's links, and cuts those to the other sides of a partition.
func (c *Cluster) shape(m *member, r *run) {
	for _, other := range c.members {
		link := shaped.Fault{Delay: time.Duration(max(m.delay.Load(), other.delay.Load()))}
		if !m.linked(other) {
			link = shaped.Cut
		}
		r.network.Set(shaped.To, other.id, link)
	}
}

func (m *member) linked(other *member) bool { return m.side.Load() == other.side.Load() }

func (m *member) reaches(other *member) bool {
	return other.run.Load() != nil && m.linked(other)
}

// majority returns the running nodes that can reach a majority of all.
func (c *Cluster) majority() (nodes []*node.Node) {
	for _, m := range c.members {
		reached := 0
		for _, other := range c.members {
			if m.reaches(other) {
				reached++
			}
		}
		if r := m.run.Load(); r != nil && reached > len(c.members)/2 {
			nodes = append(nodes, r.Node)
		}
	}
	return nodes
}

// converge waits until each running node knows whom it can reach, and shares a catalog with them.
func (c *Cluster) converge(ctx context.Context) error {
	// What is awaited mostly takes microseconds, far less than the shortest sleep.
	const eager = 200
	for try := 0; !c.converged(); try++ {
		if try < eager {
			runtime.Gosched()
		} else if len(c.failed) > 0 {
			return dberr.New(dberr.Internal, "a node has failed")
		} else if err := sched.Sleep(ctx, sched.Real{}, 200*time.Microsecond); err != nil {
			return fmt.Errorf("wait for the nodes to agree: %w", err)
		}
	}
	return nil
}

func (c *Cluster) converged() bool {
	for _, m := range c.members {
		r := m.run.Load()
		if r == nil {
			continue
		}
		catalog := r.Node.Cluster.Catalog()
		if catalog == nil || (catalog.AbsenceOf(m.id) != nil && slices.Contains(c.majority(), r.Node)) {
			return false
		}
		for _, other := range c.members {
			switch {
			case other == m || catalog.Node(other.id) == nil:
			case m.reaches(other):
				if !r.Node.Endpoint.UpToDate(other.id, catalog.Version) {
					return false
				}
			case r.Node.Endpoint.Up(other.id):
				return false
			}
		}
	}
	return true
}

// Configure changes the cluster's settings, and returns once they are in force.
func (c *Cluster) Configure(ctx context.Context, edit func(*placement.Settings)) error {
	return c.change(ctx, nil, func() error {
		nodes := c.majority()
		if len(nodes) == 0 {
			return errNoMajority
		}
		// Even with nothing to change, this brings out a catalog that a crash left only in its group.
		_, err := nodes[0].Cluster.Update(ctx, func(catalog *placement.Catalog) error {
			settings := catalog.Settings
			edit(&settings)
			if settings == catalog.Settings {
				return placement.ErrUnchanged
			}
			if err := settings.Validate(); err != nil {
				return dberr.Invalidf("%v", err)
			}
			catalog.ChangeSettings(settings, nodes[0].Clock.Now())
			return nil
		})
		return err
	})
}

// SetCeiling sets the commits a second that a group sustains, and its burst. A rate of zero lifts the ceiling.
func (c *Cluster) SetCeiling(ctx context.Context, rate float64, burst int) error {
	return c.Configure(ctx, func(s *placement.Settings) { s.CommitRate, s.CommitBurst = rate, burst })
}
