package raftgroup_test

import (
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// heardWatermarks returns what node 2 has of every node, once they have all had time to speak.
func (c *cluster) heardWatermarks() (marks []peer.Watermark) {
	c.world.Sleep(2 * peer.HeartbeatInterval)
	for _, id := range everyNode {
		marks = append(marks, c.nodes[2].endpoint.Vitals(id).Watermark)
	}
	return marks
}

func TestAWatermarkOutlivesReadsAndOtherGroupsWrites(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		c.awaitSleep("g")
		c.world.Sleep(2 * peer.HeartbeatInterval)
		marks := c.nodes[4].Watermarks([]raftgroup.ID{"g", "unborn"})
		c.add(1, "other", "b")
		c.expectRead("g", "a", 1, 2, 3)
		for _, id := range c.layout[dataSlot].Seats {
			expect(c.nodes[id].UnchangedSince(marks, "g") && c.nodes[id].UnchangedSince(marks, "unborn"), "node %d finds a change since %v", id, marks)
		}
	})
}

func TestEveryChangeToAReplicaPassesTheWatermarksBeforeIt(t *testing.T) {
	for name, story := range map[string]struct {
		on     peer.NodeID
		change func(*cluster)
		want   string
	}{
		"an entry": {3, func(c *cluster) { c.add(1, "g", "b") }, "a b"},
		"a transfer": {3, func(c *cluster) {
			c.isolate(3)
			c.add(1, "g", "b c")
			c.awaitSleep("g")
			c.network.Heal()
			c.awaitStored(3, "g", "a b c")
			expect(c.nodes[3].Counters.Installs.Load() == 1, "the entries came in a log")
		}, "a b c"},
		"a restart": {3, func(c *cluster) {
			c.add(1, "g", "b")
			c.awaitSleep("g")
			c.crash(3)
			c.start(3)
		}, "a b"},
		"a new seat": {4, func(c *cluster) { c.giveHomeToNode4(1) }, "a"},
		"an erasure": {3, func(c *cluster) {
			c.erasure = &raftgroup.Erasure{Epoch: c.version + 1, Span: "g"}
			c.place(c.layout[dataSlot])
		}, ""},
		"reclaiming": {3, func(c *cluster) { c.reclaim("g") }, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, keepingNoLog(), func(c *cluster) {
				c.add(1, "g", "a")
				c.awaitSleep("g")
				marks := c.heardWatermarks()
				expect(c.nodes[story.on].UnchangedSince(marks, "g"), "%v are passed already", marks)
				story.change(c)
				c.expectRead("g", story.want, story.on)
				expect(!c.nodes[story.on].UnchangedSince(marks, "g"), "the change went unnoticed")
				expect(c.nodes[story.on].UnchangedSince(c.heardWatermarks(), "g"), "no later watermark covers the change")
			})
		})
	}
}
