package raftgroup_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

var (
	homeSeat = []raftgroup.Place{{Slot: dataSlot, Seat: raftgroup.FirstSeat}}
	// moved are the data slot's seats once node 4 has the home's.
	moved = []peer.NodeID{4, 2, 3}
)

// giveHomeToNode4 has node 4 take the seat from a holder, or rebuild it if that is 0.
func (c *cluster) giveHomeToNode4(from peer.NodeID) {
	c.place(raftgroup.Slot{Seats: moved, Filling: raftgroup.Filling{Seat: raftgroup.FirstSeat, From: from, Since: c.version + 1}})
	must(c.on(4, func(ctx context.Context, n *node) error {
		if from == 0 {
			must(n.Copier.Rebuild(ctx, c.layout, homeSeat))
		} else {
			must(n.Copier.HandOver(ctx, c.layout, from, homeSeat))
		}
		return n.Copier.Announce(ctx, c.layout, homeSeat)
	}))
	c.place(raftgroup.Slot{Seats: moved, Elects: c.nodes[4].Holdings().Elects(dataSlot)})
}

func TestAHandedOverSeatGoesOnWhereItsHolderLeftOff(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a b")
		must(c.on(4, func(ctx context.Context, n *node) error {
			_, err := n.Copier.Copy(ctx, c.layout, 1, homeSeat)
			return err
		}))
		expect(!c.nodes[4].Holdings().HasGroup("g"), "a copy alone seats the node")
		c.add(1, "g", "c")
		c.add(1, "new", "x")
		c.giveHomeToNode4(1)
		expect(c.stored(4, "g") == "a b c" && c.stored(4, "new") == "x", "the changes since the copy are missing")
		i := c.inspect(4, "g")
		expect(i.Term == 1 && i.LedBy(raftgroup.FirstSeat), "the seat no longer leads: %+v", i)
		c.crash(1, 2)
		c.add(3, "g", "d")
		c.expectRead("g", "a b c d", 4, 3)
	})
}

func TestAHandOverBringsTheUnappliedLog(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.strand("unborn", "a")
		c.network.Filter = func(f sim.Frame) bool { return f.From != 1 || f.Lane != peer.Replication }
		c.network.Heal()
		c.awaitHeartbeats()
		c.giveHomeToNode4(1)
		c.awaitStored(2, "unborn", "a")
	})
}

func TestARebuiltSeatHasWhatAnyOtherHas(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.crash(2)
		c.add(1, "g", "a")
		c.crash(1)
		c.start(2)
		c.giveHomeToNode4(0)
		c.crash(3)
		c.expectRead("g", "a", 4, 2)
		c.add(4, "g", "b")
		c.expectRead("g", "a b", 4, 2)
		expect(c.inspect(4, "g").Term > 1, "the seat resumed a term in which its last holder may have sent anything")
	})
}

func TestASeatIsNotRebuiltFromAMinority(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.crash(1, 2)
		c.await("node 2 to be missed", func() bool { return !c.nodes[4].endpoint.Up(2) })
		c.place(raftgroup.Slot{Seats: moved, Filling: raftgroup.Filling{Seat: raftgroup.FirstSeat, Since: c.version + 1}})
		expectError(c.on(4, func(ctx context.Context, n *node) error { return n.Copier.Rebuild(ctx, c.layout, homeSeat) }), raftgroup.ErrUnreachable)
		expect(!c.nodes[4].Holdings().Has(dataSlot), "the seat is taken")
	})
}

func TestADroppedSlotLeavesNothingToComeBack(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a b")
		c.giveHomeToNode4(1)
		must(c.on(1, func(ctx context.Context, n *node) error {
			must(n.Copier.Drop(ctx, n.Holdings().Surplus(1, c.layout, nil), func() bool { return false }))
			return n.Sync(ctx)
		}))
		c.crash(1)
		c.start(1)
		n := c.nodes[1]
		must(raftgroup.ScanGroups(n.disk, "", "", func(g raftgroup.StoredGroup) error { return fmt.Errorf("group %q is left", g.ID) }))
		seats, err := raftgroup.SeatsTaken(n.disk, len(c.layout))
		expect(err == nil && slices.Equal(seats, []raftgroup.Seat{raftgroup.FirstSeat, 0}), "the seats taken are %v, %v", seats, err)
		expect(c.stored(1, "g") == "" && n.Holdings().Surplus(1, c.layout, nil) == nil, "rows are left")
	})
}

func TestEntriesDroppedWhileShutOutNeverCommit(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		c.strand("g", "dropped")
		before, seats := c.layout, c.layout[dataSlot].Seats
		c.place(raftgroup.Slot{Seats: seats, Out: []peer.NodeID{1}})
		must(c.on(1, func(ctx context.Context, n *node) error {
			expectError(n.DropUnapplied(ctx, before), raftgroup.ErrLayoutChanged)
			groups, err := n.Unapplied(ctx)
			expect(slices.Equal(groups, []raftgroup.ID{"g"}), "the unapplied groups are %q, %v", groups, err)
			return n.DropUnapplied(ctx, c.layout)
		}))
		c.crash(1)
		c.network.Heal()
		c.place(raftgroup.Slot{Seats: seats})
		c.start(1)
		c.add(1, "g", "b")
		c.expectRead("g", "a b", 1, 2, 3)
		expect(c.inspect(1, "g").Term > 1, "new entries took the dropped ones' positions")
	})
}

func TestErasedGroupsAreBornAgainEvenOnANodeThatWasAway(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "gone", "a")
		c.awaitSleep("gone")
		c.crash(3)
		c.add(1, "gone", "b")
		c.add(1, "stays", "c")
		c.erasure = &raftgroup.Erasure{Epoch: c.version + 1, Span: "go"}
		c.place(c.layout[dataSlot])
		c.start(3)
		c.expectRead("gone", "", 1, 2, 3)
		c.add(2, "gone", "d")
		c.crash(1)
		c.start(1) // It must not erase again.
		c.expectRead("gone", "d", 1, 2, 3)
		c.expectRead("stays", "c", 1, 2, 3)
	})
}

func TestSalvageTakesTheBestOfEachGroup(t *testing.T) {
	for void, want := range map[bool]string{false: "a unapplied", true: "a"} {
		simulate(t, func(c *cluster) {
			c.add(1, "g", "a")
			c.add(1, "omitted", "x")
			c.strand("g", "unapplied")
			c.add(2, "h", "b c")
			c.crash(everyNode...)

			var remains []raftgroup.Remains
			for _, id := range []peer.NodeID{1, 2} {
				remains = append(remains, raftgroup.Remains{Reader: c.nodes[id].disk, Void: func(int) bool { return void && id == 1 }})
			}
			salvaged := kv.NewMemory()
			salvage := raftgroup.Salvage{Engine: salvaged, Machine: words{}, Clock: hlc.New(c.world.NewProcess()), Layout: c.layout, Omit: "omitted"}
			groups, err := salvage.Run(remains)
			expect(err == nil && groups == 2, "salvaged %d groups, %v", groups, err)

			for _, id := range everyNode {
				n := &node{id: id, disk: c.world.NewDisk()}
				batch := n.disk.NewBatch()
				must(kv.Scan(salvaged, nil, func(key, value []byte) error {
					batch.Set(key, value)
					return nil
				}))
				must(batch.Commit())
				c.nodes[id] = n
			}
			c.network.Heal()
			c.start(everyNode...)
			c.add(3, "h", "d")
			c.expectRead("g", want, 1, 2, 3)
			c.expectRead("h", "b c d", 1, 2, 3)
			c.expectRead("omitted", "", 1)
		})
	}
}
