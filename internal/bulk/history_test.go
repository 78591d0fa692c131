package bulk_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/timespan"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

// The simulator lets a week pass. A revert that has pinned its time may be begun again for a while after that.
func TestAWeekOfHistoryIsKeptAndThenCollected(t *testing.T) {
	const week = 7 * timespan.Day
	w, ctx := sim.NewWorld(1), context.Background()
	c := trial.NewCluster(w, trial.Shape{Nodes: 3, Settings: placement.Settings{History: placement.Retention(week)}})
	pass := func(d time.Duration) {
		for _, m := range c.Machines {
			m.Skew += d
			m.Process.Skew = m.Skew
		}
		w.Sleep(time.Minute + time.Second)
	}
	write := func(properties qt.Props) error {
		_, err := c.Client(0).Commit(ctx, ct.Upserts(qt.Entity(qt.Key("p", "A", 1), properties)))
		return err
	}
	ct.Check(t, w.Run(time.Hour, func(*sim.Process) error {
		if err := errors.Join(c.Heal(), write(nil)); err != nil {
			return err
		}
		n := c.Machines[1].Node
		good, err := n.Service.Snapshot(ctx, opsapi.Selection{})
		if err = errors.Join(err, write(qt.Props{"wrong": true})); err != nil {
			return err
		}
		revert := opsapi.Revert{To: good.At}
		pass(week - 10*time.Minute)
		if err := errors.Join(n.Service.CheckRevert(ctx, revert), n.Service.PinHistory(ctx, "", good.At)); err != nil {
			return err
		}
		pass(45 * time.Minute)
		revert.From = n.Clock.Now()
		page, err := n.Service.PlanRevert(ctx, revert)
		if err = errors.Join(err, n.Service.CheckRevert(ctx, revert)); err != nil || len(page.Steps) != 1 {
			return fmt.Errorf("with a pin, the plan is %v, %w", page.Steps, err)
		}
		pass(time.Hour)
		if err := n.Service.CheckRevert(ctx, revert); err == nil || !strings.Contains(err.Error(), "too old: with --history 7d") {
			return fmt.Errorf("after the pin has lapsed, a revert gives %w", err)
		}
		return kv.Scan(c.Machines[1].Disk, kv.History.Key(""), func(row, _ []byte) error {
			if strings.Contains(string(row), entity.ProjectPrefix("p")) {
				return fmt.Errorf("the replaced version %q is still on disk", row)
			}
			return nil
		})
	}))
}
