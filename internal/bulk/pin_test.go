package bulk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

// The simulator lets hours pass. One node pins the snapshot, and another is read.
func TestPinnedSnapshotOutlivesHistory(t *testing.T) {
	t.Run("cluster", func(t *testing.T) { pinForHours(t, "") })
	t.Run("project", func(t *testing.T) { pinForHours(t, "b") })
}

func pinForHours(t *testing.T, pinned string) {
	w, ctx, projects := sim.NewWorld(1), context.Background(), []string{"a", "b", "c"}
	c := trial.NewCluster(w, trial.Shape{Nodes: 3})
	pinner := func() *service.Service { return c.Machines[0].Node.Service }
	var at opsapi.Snapshot
	// pass moves every clock on, a few minutes at a time, and then lets the nodes collect.
	pass := func(d time.Duration, pinning bool) error {
		const leap = 10 * opsapi.PinEvery
		for ; d > 0; d -= leap {
			for _, m := range c.Machines {
				m.Skew += leap
				m.Process.Skew = m.Skew
			}
			w.Sleep(time.Second)
			if pinning {
				if err := pinner().PinHistory(ctx, pinned, at.At); err != nil {
					return err
				}
			}
		}
		w.Sleep(time.Minute)
		return nil
	}
	write := func(properties qt.Props) (err error) {
		for _, project := range projects {
			_, failure := c.Client(0).Commit(ctx, ct.Upserts(qt.Entity(qt.Key(project, "A", 1), properties)))
			err = errors.Join(err, failure)
		}
		return err
	}
	// expect requires that just the projects named can still be read, and have a replaced version on disk.
	expect := func(kept ...string) error {
		for _, project := range append([]string{""}, projects...) {
			page, err := c.Machines[1].Node.Service.Scan(ctx, opsapi.Scan{Selection: opsapi.Selection{Project: project}, At: at.At})
			if slices.Contains(kept, project) || len(kept) == len(projects) {
				if err != nil || len(page.Rows) == 0 || len(page.Rows[0].Properties) != 0 {
					return fmt.Errorf("the snapshot of %q has %v, %w", project, page.Rows, err)
				}
			} else if !errors.Is(err, opsapi.ErrSnapshotLost) {
				return fmt.Errorf("the snapshot of %q is not pinned, and still has %v, %w", project, page.Rows, err)
			}
		}
		versions := 0
		err := kv.Scan(c.Machines[1].Disk, kv.History.Key(""), func(key, _ []byte) error {
			if slices.ContainsFunc(projects, func(project string) bool { return bytes.HasPrefix(key[5:], []byte(entity.ProjectPrefix(project))) }) {
				versions++
			}
			return nil
		})
		if versions != len(kept) {
			return fmt.Errorf("%d replaced versions are on disk, want those of %v", versions, kept)
		}
		return err
	}

	ct.Check(t, w.Run(time.Hour, func(*sim.Process) (err error) {
		if err := errors.Join(c.Heal(), write(nil)); err != nil {
			return err
		}
		if at, err = pinner().Snapshot(ctx, opsapi.Selection{Project: pinned}); err != nil {
			return err
		}
		kept := projects
		if pinned != "" {
			kept = []string{pinned}
		}
		if err := errors.Join(write(qt.Props{"changed": true}), pass(3*time.Hour, true), expect(kept...)); err != nil {
			return err
		}
		c.CutPower(1)
		return errors.Join(c.Heal(), expect(kept...), pass(2*time.Hour, false), expect())
	}))
}

// Nodes 1 and 2 each catch up on one project by a copy, which has no past, and then node 0 dies.
func TestEachPageComesFromAReplicaWithItsPast(t *testing.T) {
	w, ctx, limits := sim.NewWorld(1), context.Background(), raftgroup.DefaultLimits()
	limits.KeptBytes, limits.TailBytes = 0, 0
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
