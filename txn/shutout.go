package txn

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// A node that does not answer may hold a stamped entry of a group that nobody
// else has heard of, and could commit it below a snapshot when it returns. So a
// snapshot goes on without a node only after three steps, each in the catalog:
//
//  1. The node is shut out under a new epoch. Nothing that it holds can commit now.
//  2. The others each apply all that any of them holds, and the absence is closed.
//     Whatever the node has that they lack was therefore never committed.
//  3. To return, the node drops its unapplied entries, and raises the epoch again.

func (c *Coordinator) shutOut(ctx context.Context, down []peer.NodeID) error {
	_, err := c.Cluster.Update(ctx, func(catalog *placement.Catalog) error { return catalog.ShutOut(down, c.Endpoint.Up) })
	if err == nil {
		c.Log.Warn("strong global reads go on without nodes that do not answer", "nodes", down)
	}
	return err
}

var settleCall = peer.Method[uint64, struct{}]{Name: "txn.settle", Lane: peer.Calls}

func (c *Coordinator) closeAbsences(ctx context.Context, under *placement.Catalog) error {
	nodes := under.Active()
	if err := sched.Parallel(c.Sched, len(nodes), func(i int) error {
		_, err := settleCall.Call(ctx, c.Endpoint, nodes[i], under.Version)
		return err
	}); err != nil {
		return err
	}
	_, err := c.Cluster.Update(ctx, func(catalog *placement.Catalog) error {
		// A seat that changed hands meanwhile was not among those that settled.
		if !catalog.Slots.Equal(under.Slots) {
			return placement.ErrUnchanged
		}
		return catalog.CloseAbsences(under.Absences)
	})
	return err
}

func (c *Coordinator) serveSettle(ctx context.Context, _ peer.NodeID, version uint64) (none struct{}, err error) {
	if err = c.Cluster.Await(ctx, version); err == nil {
		_, err = c.Host.ConfirmAll(ctx, c.Cluster.Catalog().Slots)
	}
	if err == nil {
		err = c.Host.Sync(ctx)
	}
	return none, err
}

// rejoin returns the upkeep that ends this node's own absence.
func (c *Coordinator) rejoin() func(context.Context) {
	// While some node cannot reach this one, it would only shut it out again.
	const patience, attemptTime = 2 * time.Second, 3 * time.Second
	var presentAt time.Duration
	return func(ctx context.Context) {
		catalog := c.Cluster.Catalog()
		if catalog == nil || catalog.AbsenceOf(c.Endpoint.ID()) == nil {
			presentAt = c.Sched.Now()
			return
		}
		absence, active := *catalog.AbsenceOf(c.Endpoint.ID()), catalog.Active()
		if len(c.Endpoint.Live(active)) < len(active) && c.Sched.Now()-presentAt < patience {
			return
		}
		ctx, cancel := c.Sched.WithTimeout(ctx, attemptTime+8*c.Endpoint.RoundTrip())
		defer cancel()
		var err error
		if absence.Closed {
			err = c.Host.DropUnapplied(ctx, catalog.Slots)
		}
		if err == nil {
			_, err = c.Cluster.Update(ctx, func(catalog *placement.Catalog) error { return catalog.Readmit(absence) })
		}
		if err != nil {
			c.Log.Debug("could not take this node's seats back yet", "error", err)
		}
	}
}
