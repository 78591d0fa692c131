package placement_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// withHosts runs a story on three whole simulated nodes, since a move needs real logs.
func withHosts(t *testing.T, story func(*trial.Cluster) error) {
	t.Helper()
	w := sim.NewWorld(1)
	if err := w.Run(time.Hour, func(*sim.Process) error {
		c := trial.NewCluster(w, trial.Shape{Nodes: 3})
		if err := c.Heal(); err != nil {
			return err
		}
		return story(c)
	}); err != nil {
		t.Fatal(err)
	}
}

func TestALeavingNodesSeatsGoToItsSuccessor(t *testing.T) {
	for _, how := range []placement.Departure{placement.Drain, placement.Remove} {
		withHosts(t, func(c *trial.Cluster) error {
			ctx, cluster := context.Background(), c.Machines[0].Node.Cluster
			if _, err := cluster.Leave(ctx, trial.Name(2), placement.Drain, false); !dberr.Is(err, dberr.Precondition) {
				t.Errorf("with nowhere for the seats to go, leaving gave %v", err)
			}
			successor := c.Add()
			if err := c.Heal(); err != nil {
				return err
			}
			if how == placement.Remove {
				c.CutPower(2)
			}
			c.World.Sleep(5 * time.Second)
			if _, err := cluster.Leave(ctx, trial.Name(2), how, false); err != nil {
				return err
			}
			return c.Eventually(time.Minute, func() error {
				catalog, n := cluster.Catalog(), c.Machines[successor].Node
				for i := range catalog.Slots {
					if !n.Host.Holdings().Has(i) || catalog.Moving() > 0 {
						return fmt.Errorf("%s: slot %d is not yet the successor's, with %d moving", how, i, catalog.Moving())
					}
				}
				return nil
			})
		})
	}
}

func TestNoSlotShrinksUntilEverySeatHasCaughtUp(t *testing.T) {
	withHosts(t, func(c *trial.Cluster) error {
		const name = "missed"
		c.Network.Filter = func(f sim.Frame) bool { return f.To != 0 || !bytes.Contains(f.Data, []byte(name)) }
		key := &pb.Key{Path: []*pb.Key_PathElement{{Kind: "K", IdType: &pb.Key_PathElement_Name{Name: name}}}}
		if _, err := c.Client(1).Commit(context.Background(), &pb.CommitRequest{
			ProjectId: "p", Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: key}}}},
		}); err != nil {
			return err
		}
		if err := c.SetFactor(1, 1); err != nil {
			return err
		}
		c.World.Sleep(10 * time.Second)
		if !slices.ContainsFunc(c.Catalog().Slots, func(s raftgroup.Slot) bool { return len(s.Seats) == 3 }) {
			t.Error("every slot has lost a seat, though one lacks a write")
		}
		c.Network.Filter = nil
		return c.Eventually(time.Minute, c.Placed)
	})
}

func TestSurvivorsAreJudgedByTheirSeatsAndFoundANewCluster(t *testing.T) {
	withHosts(t, func(c *trial.Cluster) error {
		c.World.Sleep(time.Second)
		old := c.Catalog()
		var survivors []placement.Survivor
		for i, want := range []placement.Survival{placement.Doubtful, placement.Whole} {
			c.CutPower(i)
			survivors = append(survivors, placement.Survivor{Name: trial.Name(i), Store: c.Machines[i].Disk})
			wreck, err := placement.Examine(survivors)
			if err != nil {
				return err
			}
			if loss := wreck.Loss; loss.System != want || len(loss.Missing) != 2-i || loss.Lost > 0 {
				t.Errorf("with %d survivors the loss is %+v", i+1, loss)
			}
			stores := []kv.Engine{c.World.NewDisk(), c.World.NewDisk(), c.World.NewDisk()}
			if err := wreck.Refound(stores, 99, sched.Real{}); err != nil {
				return err
			}
			id, fresh, err := placement.Identity(stores[1], sched.Real{})
			if err != nil || fresh.Cluster == old.Cluster || fresh.IDFloor != 99 || fresh.SeatsOf(id) != len(old.Slots) {
				t.Errorf("the new cluster is %+v, with %v", fresh, err)
			}
		}
		return nil
	})
}
