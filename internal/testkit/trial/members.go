package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// stopped does what `kindred serve` does when its node cannot go on.
func (c *Cluster) stopped(i int, p *sim.Process, err error) {
	removed := errors.Is(err, placement.ErrRemoved)
	oldCopy := errors.Is(err, placement.ErrOldCopy) && c.Machines[i].restored
	outdated := errors.Is(err, placement.ErrWrongLevel) && c.Shape.Upgrade != RolledBack
	if !removed && !oldCopy && !outdated {
		c.World.Fail(fmt.Errorf("node %d stopped: %w", i, err))
		return
	}
	c.World.After(0, func() {
		switch m := c.Machines[i]; {
		case m.Process != p || p.Dead():
		case outdated:
			c.Install(i, true)
			m.Refused = true
		case removed && !c.rejoin:
			c.Crash(i)
			m.Left = true
		default:
			m.Renewals, m.Joiner = m.Renewals+1, true
			c.Wipe(i)
			c.Start(i)
		}
	})
}

// Add adds a machine, whose node will join when it is started, and returns its number.
func (c *Cluster) Add() int {
	c.Machines = append(c.Machines, &Machine{Disk: c.World.NewDisk(), Joiner: true})
	return len(c.Machines) - 1
}

// Wipe stops a machine and gives it an empty disk.
func (c *Cluster) Wipe(i int) {
	c.Restore(i, c.World.NewDisk())
	c.Machines[i].restored = false
}

// Restore stops a machine and gives it another disk.
func (c *Cluster) Restore(i int, disk *sim.Disk) {
	c.Crash(i)
	m := c.Machines[i]
	disk.SyncTime = m.Disk.SyncTime
	m.Disk, m.Left, m.restored = disk, false, true
}

// Members returns the machines whose nodes have not left.
func (c *Cluster) Members() []*Machine {
	return slices.DeleteFunc(slices.Clone(c.Machines), func(m *Machine) bool { return m.Left })
}

// Catalog returns the newest catalog that any running node has, or nil.
func (c *Cluster) Catalog() (newest *placement.Catalog) {
	for _, m := range c.Machines {
		if m.Node == nil {
			continue
		}
		if own := m.Node.Cluster.Catalog(); own != nil && (newest == nil || own.Version > newest.Version) {
			newest = own
		}
	}
	return newest
}

// Leave asks one machine's node to drain or remove the node that has a name.
func (c *Cluster) Leave(through int, name string, how placement.Departure) error {
	return c.operate(through, func(ctx context.Context, n *node.Node) error {
		_, err := n.Cluster.Leave(ctx, name, how, false)
		return err
	})
}

// operate carries out an operator's call on a machine's node, which may die first.
func (c *Cluster) operate(through int, act func(context.Context, *node.Node) error) error {
	const limit = 5 * time.Second
	m := c.Machines[through]
	if m.Node == nil || m.Node.Cluster.Catalog() == nil {
		return dberr.New(dberr.Unavailable, "connection refused")
	}
	p, n, err := m.Process, m.Node, error(dberr.New(dberr.Unknown, "no answer"))
	answered := p.NewSignal()
	p.Go(func() {
		ctx, cancel := p.WithTimeout(context.Background(), limit)
		defer cancel()
		err = act(ctx, n)
		answered.Notify()
	})
	if errors.Is(answered.Wait(context.Background(), 2*limit), sched.ErrTimeout) {
		return dberr.New(dberr.Unknown, "no answer")
	}
	return err
}

// Name is a machine's peer address.
func Name(i int) string { return fmt.Sprint("machine-", i) }

func (c *Cluster) runs(id peer.NodeID) bool {
	return slices.ContainsFunc(c.Machines, func(m *Machine) bool { return m.Node != nil && m.Node.Endpoint.ID() == id })
}

// Placed says why not every seat is taken by the node on a machine that is there to stay, or returns nil.
func (c *Cluster) Placed() error {
	catalog := c.Catalog()
	if catalog == nil {
		return errors.New("no node has a catalog")
	}
	if moving := catalog.Moving(); moving > 0 {
		return fmt.Errorf("%d slots are moving: %+v in %+v", moving, catalog.Moves, catalog.Slots)
	}
	if resizing := catalog.Resizing(); resizing > 0 {
		return fmt.Errorf("%d slots have yet to reach factor %d: %+v on %+v", resizing, catalog.Factor, catalog.Slots, catalog.Nodes)
	}
	if catalog.WantsMoves(c.runs) || slices.ContainsFunc(catalog.Slots, func(s raftgroup.Slot) bool { return s.Elects }) {
		return fmt.Errorf("seats or homes are yet to be placed: %+v on %+v", catalog.Slots, catalog.Nodes)
	}
	seats := 0
	for i, m := range c.Machines {
		if m.Node == nil {
			continue
		}
		id := m.Node.Endpoint.ID()
		if own := m.Node.Cluster.Catalog(); own == nil || own.Version != catalog.Version {
			return fmt.Errorf("node %d lacks version %d of the catalog", i, catalog.Version)
		}
		if surplus := m.Node.Host.Holdings().Surplus(id, catalog.Slots, nil); len(surplus) > 0 {
			return fmt.Errorf("node %d has yet to drop slots %v", i, surplus)
		}
		if n := catalog.Node(id); n == nil {
			return fmt.Errorf("node %d is no member", i)
		} else if !n.Leaving {
			seats += catalog.SeatsOf(id)
		}
	}
	if want := len(catalog.Slots) * catalog.Factor; seats != want {
		return fmt.Errorf("%d of %d seats are on nodes that are running and staying: %+v", seats, want, catalog.Nodes)
	}
	return nil
}
