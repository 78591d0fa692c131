package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
	"github.com/kindred-db/kindred/raftgroup"
)

// hotGroup is written without pause, through the faults and past their end. Much of
// recovery waits for a group to stall or to sleep, and this one does neither.
type hotGroup struct {
	*Cluster
	writer *sched.Tasks
	// commits counts the acknowledged writes.
	commits int
	// resting stops the writes for a while.
	resting bool
}

const hotKind, hotName = "Hot", "only"

var hotRoot = entity.Partition{Project: db.Project}.Key(&pb.Key_PathElement{Kind: hotKind, IdType: &pb.Key_PathElement_Name{Name: hotName}})

func (c *Cluster) startHotGroup(s sched.Scheduler) *hotGroup {
	g := &hotGroup{Cluster: c, writer: sched.NewTasks(s)}
	write := []db.Mutation{{Verb: db.Increment, Entity: history.Entity{Key: hotKind + "/" + hotName, Values: []int64{1}}}}
	g.writer.Go(func(ctx context.Context) {
		for sched.Sleep(ctx, s, c.World.Between(20*time.Millisecond, 60*time.Millisecond)) == nil {
			if g.resting {
				continue
			}
			call, cancel := s.WithTimeout(ctx, 500*time.Millisecond)
			if _, err := db.Direct(c.Client).Write(call, c.World.Rand.IntN(len(c.Machines)), write); err == nil {
				g.commits++
			}
			cancel()
		}
	})
	return g
}

// converge demands of a healed cluster that a write succeeds, and reaches every replica while more follow.
func (g *hotGroup) converge() error {
	const patience = 20 * time.Second
	defer g.writer.Stop()
	before := g.commits
	if err := g.Eventually(patience, func() error {
		if g.commits == before {
			return errors.New("the hot group takes no write")
		}
		return nil
	}); err != nil {
		return err
	}
	var furthest uint64
	if err := g.eachReplica(func(_ int, applied uint64) error {
		furthest = max(furthest, applied)
		return nil
	}); err != nil {
		return err
	}
	if furthest == 0 {
		return errors.New("no replica has applied the hot group's write")
	}
	return g.Eventually(patience, func() error {
		return g.eachReplica(func(machine int, applied uint64) error {
			if applied < furthest {
				return fmt.Errorf("node %d stays at entry %d of the hot group, whose entry %d was applied %v ago", machine, applied, furthest, patience)
			}
			return nil
		})
	})
}

func (g *hotGroup) eachReplica(visit func(machine int, applied uint64) error) error {
	for i, m := range g.Machines {
		if m.Node == nil || !m.Node.Coordinator.Reader.Holds(hotRoot) {
			continue
		}
		record, err := raftgroup.ReadRecord(m.Disk, raftgroup.ID(hotRoot))
		if err == nil {
			err = visit(i, record.Applied.Index)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
