package raftgroup_test

import (
	"context"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

func (c *cluster) holdFor(id peer.NodeID, d time.Duration) (applied hlc.Timestamp) {
	must(c.on(id, func(ctx context.Context, n *node) (err error) {
		applied, err = n.HoldFor(ctx, d)
		return err
	}))
	return applied
}

// addAfter commits a word in a group that node 1 leads, and returns a time below its stamp.
func (c *cluster) addAfter(group raftgroup.ID, word string) hlc.Timestamp {
	before := c.nodes[1].clock.Now()
	c.add(1, group, word)
	return before
}

// A follower that showed the entry and crashed would leave no trace of that for the cut's second round.
func TestNoSeatAppliesWhatItsLeaderHoldsBack(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		c.holdFor(1, time.Second)
		write := c.begin(2, proposing("g", "b"))
		c.await("the followers to have the entry", func() bool { i := c.inspect(3, "g"); return i.Applied.Before(i.Last) && c.stored(3, "g") == "a" })
		read := c.begin(3, func(ctx context.Context, n *node) error { return n.ReadBarrier(ctx, 0, "g") })
		c.world.Sleep(700 * time.Millisecond)
		for _, id := range []peer.NodeID{1, 2, 3} {
			expect(c.stored(id, "g") == "a", "node %d has applied %q", id, c.stored(id, "g"))
		}
		c.holdFor(1, 0)
		c.world.Sleep(20 * time.Millisecond)
		expect(write.returned && read.returned, "closing the cut did not let the entry go")
		must(write.err)
		c.expectRead("g", "a b", 3)
	})
}

func TestAHoldEndsByItself(t *testing.T) {
	simulate(t, func(c *cluster) {
		for asked, want := range map[time.Duration]time.Duration{50 * time.Millisecond: 50 * time.Millisecond, time.Hour: time.Second} {
			c.holdFor(1, asked)
			began := c.world.Now()
			c.add(1, "g", "a")
			took := c.world.Now() - began
			expect(took > want*9/10 && took < want+20*time.Millisecond, "a hold for %v delayed a write by %v", asked, took)
		}
	})
}

// A shut-out, which a cut may be waiting for, is decided there.
func TestTheClustersOwnGroupsAreNeverHeldBack(t *testing.T) {
	simulate(t, func(c *cluster) {
		applied, began := c.holdFor(1, time.Second), c.world.Now()
		c.add(1, "\x00catalog", "a")
		expect(c.world.Now()-began < 100*time.Millisecond, "the write took %v", c.world.Now()-began)
		expect(c.holdFor(1, 0) == applied, "the write would spoil the cut")
	})
}

func TestARestartedNodeStillAnswersForWhatItApplied(t *testing.T) {
	simulate(t, func(c *cluster) {
		before := c.addAfter("g", "a")
		expect(c.holdFor(1, 0) > before, "the leader does not answer for its entry")
		c.crash(1)
		c.start(1)
		expect(c.holdFor(1, 0) > before, "the restart has lost the entry's stamp")
	})
}

func TestOthersAnswerForWhatADeadLeaderAloneApplied(t *testing.T) {
	simulate(t, func(c *cluster) {
		before := c.addAfter("g", "a")
		c.crash(1)
		c.giveHomeToNode4(0)
		var at hlc.Timestamp
		must(c.on(4, func(ctx context.Context, n *node) (err error) {
			at, err = n.Cut(ctx)
			return err
		}))
		expect(at > before, "the cut is below an acknowledged entry")
		for _, id := range moved {
			expect(c.holdFor(id, 0) > before, "node %d does not answer for the entry", id)
		}
	})
}
