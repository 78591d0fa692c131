package raftgroup_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

func (c *cluster) takeCensus(through peer.NodeID) (at hlc.Timestamp) {
	must(c.on(through, func(ctx context.Context, n *node) (err error) {
		at, err = n.CutWithCensus(ctx)
		return err
	}))
	return at
}

// passCensus returns what a node has of a group at the moment that its barrier ends.
func (c *cluster) passCensus(id peer.NodeID, at hlc.Timestamp, group raftgroup.ID) (text string, err error) {
	err = c.on(id, func(ctx context.Context, n *node) error {
		_, err := n.CensusBarrier(ctx, c.layout, at)
		text = c.stored(id, group)
		return err
	})
	return text, err
}

func TestACensusCoversGroupsThatTheNodeNeverHeardOf(t *testing.T) {
	simulate(t, func(c *cluster) {
		// A list names the group too, but comes from the node that takes the cut.
		c.network.Filter = func(f sim.Frame) bool { return f.From != 1 || f.To != 3 || !bytes.Contains(f.Data, []byte("unheard")) }
		c.add(1, "unheard", "a")
		at := c.takeCensus(2)
		expect(c.stored(3, "unheard") == "", "node 3 has the entry already")
		c.network.Filter = nil
		text, err := c.passCensus(3, at, "unheard")
		expect(err == nil && text == "a", "the barrier ended with %v, and the node has %q", err, text)
	})
}

func TestACensusServesNoLaterTimeAndNoOtherLayout(t *testing.T) {
	simulate(t, func(c *cluster) {
		at := c.takeCensus(2)
		_, err := c.passCensus(3, at, "g")
		must(err)
		_, err = c.passCensus(3, at+1, "g")
		expect(err != nil, "the census served a later time")
		c.place(c.layout[1])
		_, err = c.passCensus(3, at, "g")
		expect(err != nil, "the census outlived its layout")
	})
}

func TestACensusDoesNotServeANodeThatIsOwedGroupsAsleep(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.crash(3)
		c.add(1, "asleep", "a")
		c.awaitSleep("asleep")
		c.network.Filter = func(f sim.Frame) bool { return f.To != 3 || !bytes.Contains(f.Data, []byte("asleep")) }
		c.start(3)
		text, err := c.passCensus(3, c.takeCensus(2), "asleep")
		expect(err != nil, "the barrier passed, and the node has %q", text)
	})
}

// The leader knows that node 3 has the entry, so nobody lists it.
func TestACensusCoversWhatTheNodeHasAndHasNotApplied(t *testing.T) {
	simulate(t, func(c *cluster) {
		frames := 0
		c.network.Filter = func(f sim.Frame) bool {
			if f.To != 3 || !bytes.Contains(f.Data, []byte("unapplied")) {
				return true
			}
			frames++
			return frames == 1
		}
		c.add(1, "unapplied", "a")
		c.awaitStored(2, "unapplied", "a")
		c.await("node 3 to have the entry", func() bool { return c.inspect(3, "unapplied").Last.Index > 0 })
		at := c.takeCensus(2)
		expect(c.stored(3, "unapplied") == "", "node 3 has applied the entry already")
		c.network.Filter = nil
		text, err := c.passCensus(3, at, "unapplied")
		expect(err == nil && text == "a", "the barrier ended with %v, and the node has %q", err, text)
	})
}

// The last holder is not asked, and may yet hand over an entry that it alone has.
func TestACensusDoesNotServeWhileASeatChangesHands(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.place(raftgroup.Slot{Seats: moved, Filling: raftgroup.Filling{Seat: raftgroup.FirstSeat, From: 1, Since: c.version + 1}})
		c.awaitHeartbeats()
		_, err := c.passCensus(2, c.takeCensus(3), "g")
		expectError(err, raftgroup.ErrLayoutChanged)
	})
}

// After a power cut, the leader could stamp below a time that it had not confirmed.
func TestNoCensusIsHandedOutUntilEveryClockIsConfirmed(t *testing.T) {
	for name, taker := range map[string]peer.NodeID{"the leader takes it": 1, "another does": 2} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				c.world.Sleep(time.Second)
				c.nodes[1].disk.OnSync = func() { c.world.Sleep(time.Hour) }
				c.begin(taker, func(ctx context.Context, n *node) error {
					_, err := n.CutWithCensus(ctx)
					return err
				})
				c.world.Sleep(50 * time.Millisecond)
				_, err := c.passCensus(3, 0, "g")
				expect(err != nil, "node 3 has a census")
			})
		})
	}
}
