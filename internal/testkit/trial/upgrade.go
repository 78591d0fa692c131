package trial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// The next release exists only here. Its level adds a command, which stops any node of this release that meets it.

// NextLevel is the level that the next release adds.
func NextLevel() peer.Level { return placement.SupportedLevels().Max + 1 }

// nextCommand goes before a command of this release, to make one of the next.
var nextCommand = []byte{0x7f}

type nextMachine struct{ raftgroup.StateMachine }

func (m nextMachine) Apply(w kv.Writer, group raftgroup.ID, state []byte, stamp hlc.Timestamp, command []byte, awaited bool) (raftgroup.Applied, error) {
	return m.StateMachine.Apply(w, group, state, stamp, bytes.TrimPrefix(command, nextCommand), awaited)
}

func runNextRelease(config *node.Config) {
	config.Self.Levels = peer.Levels{Min: placement.SupportedLevels().Min, Max: NextLevel()}
	config.WrapMachine = func(m raftgroup.StateMachine) raftgroup.StateMachine { return nextMachine{m} }
}

// Install restarts a machine on the next release, or on this one.
func (c *Cluster) Install(i int, next bool) {
	c.Crash(i)
	c.Machines[i].Next, c.Machines[i].Refused = next, false
	c.Start(i)
}

// ProposeNextCommand has a machine's node reserve an ID by the next release's command, whatever its level.
func (c *Cluster) ProposeNextCommand(through int) error {
	id := &pb.Key_PathElement_Id{Id: 1 + c.World.Rand.Int64N(8)}
	key := entity.Partition{Project: db.Project}.Key(&pb.Key_PathElement{Kind: "Next", IdType: id})
	command := replica.Command{Op: replica.OpReserve, Keys: []entity.Key{key}}
	return c.operate(through, func(ctx context.Context, n *node.Node) error {
		p := &raftgroup.Proposal{Group: raftgroup.ID(key), Command: slices.Concat(nextCommand, command.Encode())}
		n.Host.Propose(ctx, p)
		return p.Err
	})
}

// FinishUpgrade asks a machine's node to raise the cluster's level.
func (c *Cluster) FinishUpgrade(through int) error {
	return c.operate(through, func(ctx context.Context, n *node.Node) error {
		_, _, err := n.Member.RaiseLevel(ctx)
		return err
	})
}

// Upgrade is what an operator does about the next release during a seeded run.
type Upgrade uint8

// The courses of an upgrade.
const (
	NoUpgrade Upgrade = iota
	// RolledBack mixes the releases, never finishes, and ends with this one on every machine.
	RolledBack
	// Finished mixes the releases, tries to finish all along, and ends at the next level.
	Finished
)

// mixReleases moves machines between the releases until ctx ends.
func (c *Cluster) mixReleases(ctx context.Context, s sched.Scheduler, report func(fault string, victim int)) {
	w := c.World
	for sched.Sleep(ctx, s, w.Between(0, 500*time.Millisecond)) == nil {
		victim := w.Rand.IntN(len(c.Machines))
		if older := slices.IndexFunc(c.Machines, func(m *Machine) bool { return !m.Next }); older >= 0 && w.Chance(0.6) {
			victim = older
		}
		if next := !c.Machines[victim].Next; next || w.Chance(0.3) {
			report(fmt.Sprint("install next=", next), victim)
			c.Install(victim, next)
		}
	}
}

// keepFinishing tries to finish the upgrade until ctx ends. It must fail while any member runs this release.
func (c *Cluster) keepFinishing(ctx context.Context, s sched.Scheduler) {
	for sched.Sleep(ctx, s, c.World.Between(0, 300*time.Millisecond)) == nil {
		_ = c.FinishUpgrade(c.World.Rand.IntN(len(c.Machines)))
	}
}

// useNextLevel is the next release's new feature, which each of its nodes uses as soon as its own catalog allows.
func (c *Cluster) useNextLevel(ctx context.Context, s sched.Scheduler) {
	for sched.Sleep(ctx, s, c.World.Between(0, 50*time.Millisecond)) == nil {
		i := c.World.Rand.IntN(len(c.Machines))
		if n := c.Machines[i].Node; n != nil && c.Machines[i].Next {
			if catalog := n.Cluster.Catalog(); catalog != nil && catalog.Level >= NextLevel() && c.ProposeNextCommand(i) == nil {
				c.nextCommands++
			}
		}
	}
}

// concludeUpgrade brings a healed cluster to the end of its upgrade's course.
func (c *Cluster) concludeUpgrade() error {
	finish := c.Shape.Upgrade == Finished
	for i, m := range c.Machines {
		if m.Next != finish && !m.Left {
			c.Install(i, finish)
			if err := c.Heal(); err != nil {
				return err
			}
		}
	}
	if !finish {
		return nil
	}
	anyMachine := func() int { return c.World.Rand.IntN(len(c.Machines)) }
	if err := c.Eventually(time.Minute, func() error { return c.FinishUpgrade(anyMachine()) }); err != nil {
		return fmt.Errorf("the upgrade did not finish: %w", err)
	}
	if c.Catalog().Level != NextLevel() {
		return errors.New("the upgrade finished, and the level did not rise")
	}
	return c.Eventually(time.Minute, func() error { return c.ProposeNextCommand(anyMachine()) })
}
