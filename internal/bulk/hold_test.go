package bulk_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

// The simulator lets hours pass. One node holds the snapshot, and another is read.
func TestHeldSnapshotOutlivesHistory(t *testing.T) {
	w, ctx := sim.NewWorld(1), context.Background()
	c := trial.NewCluster(w, trial.Shape{Nodes: 3})
	holder := func() *service.Service { return c.Machines[0].Node.Service }
	var at opsapi.Snapshot
	// pass moves every clock on, a few minutes at a time, and then lets the nodes collect.
	pass := func(d time.Duration, holding bool) error {
		const leap = 10 * opsapi.HoldEvery
		for ; d > 0; d -= leap {
			for _, m := range c.Machines {
				m.Process.Skew += leap
			}
			if w.Sleep(time.Second); holding {
				if err := holder().Hold(ctx, at.At); err != nil {
					return err
				}
			}
		}
		w.Sleep(time.Minute)
		return nil
	}
	read := func() (opsapi.Page, error) { return c.Machines[1].Node.Service.Scan(ctx, opsapi.Scan{At: at.At}) }

	ct.Check(t, w.Run(time.Hour, func(*sim.Process) (err error) {
		if err := c.Heal(); err != nil {
			return err
		}
		key := qt.Key(ct.Project, "A", 1)
		if _, err := c.Client(0).Commit(ctx, ct.Upserts(qt.Entity(key, nil))); err != nil {
			return err
		}
		if at, err = holder().Snapshot(ctx, opsapi.Selection{}); err != nil {
			return err
		}
		_, err = c.Client(0).Commit(ctx, ct.Upserts(qt.Entity(key, qt.Props{"changed": true})))
		if err := errors.Join(err, pass(3*time.Hour, true)); err != nil {
			return err
		}
		if page, err := read(); err != nil || len(page.Rows) != 1 || len(page.Rows[0].Properties) != 0 {
			return fmt.Errorf("after three hours the snapshot has %v, %w", page.Rows, err)
		}
		if err := pass(2*time.Hour, false); err != nil {
			return err
		}
		if page, err := read(); !errors.Is(err, opsapi.ErrSnapshotLost) {
			return fmt.Errorf("an abandoned snapshot still has %v, %w", page.Rows, err)
		}
		return nil
	}))
}

// Nodes 1 and 2 each catch up on one project by a copy, which has no past, and then node 0 dies.
func TestEachPageComesFromAReplicaWithItsPast(t *testing.T) {
	w, ctx, limits := sim.NewWorld(1), context.Background(), raftgroup.DefaultLimits()
	limits.PayloadBytes, limits.TailBytes = 0, 0
	c := trial.NewCluster(w, trial.Shape{Nodes: 3, Limits: limits})
	projects := map[int]string{1: "one", 2: "two"}
	put := func(node int, properties qt.Props) error {
		_, err := c.Client(0).Commit(ctx, ct.Upserts(qt.Entity(qt.Key(projects[node], "A", 1), properties)))
		return err
	}
	ct.Check(t, w.Run(time.Hour, func(*sim.Process) error {
		if err := errors.Join(c.Heal(), put(1, nil), put(2, nil)); err != nil {
			return err
		}
		snapshot, err := c.Machines[0].Node.Service.Snapshot(ctx, opsapi.Selection{})
		for node := 1; node <= 2; node++ {
			c.Crash(node)
			for n := range 3 {
				w.Sleep(2 * time.Second)
				err = errors.Join(err, put(node, qt.Props{"n": n}))
			}
			if err = errors.Join(err, c.Heal(), c.Settle()); err != nil || c.Machines[node].Node.Host.Counters.Installs.Load() == 0 {
				return errors.Join(err, fmt.Errorf("node %d should have copied a group", node))
			}
		}
		c.Crash(0)
		w.Sleep(2 * time.Second)
		for node := 1; node <= 2; node++ {
			page, err := c.Machines[node].Node.Service.Scan(ctx, opsapi.Scan{Selection: opsapi.Selection{Project: projects[node]}, At: snapshot.At})
			if err != nil || len(page.Rows) != 1 || len(page.Rows[0].Properties) != 0 {
				return fmt.Errorf("the snapshot of %s has %v, %w", projects[node], page.Rows, err)
			}
		}
		return nil
	}))
}
