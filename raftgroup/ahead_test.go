package raftgroup_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

// doubted is the group in which node 1, the home, loses an entry. Its name can be told in a frame.
const doubted raftgroup.ID = "the-doubted-group"

// mentionsDoubted picks the group's appends, votes, notices and probes.
func mentionsDoubted(f sim.Frame) bool {
	return f.Lane == peer.Replication && bytes.Contains(f.Data, []byte(doubted))
}

// hush loses those, so that Raft cannot mend the group meanwhile.
func (c *cluster) hush() { c.network.Filter = func(f sim.Frame) bool { return !mentionsDoubted(f) } }

// loseEntry has node 1 send the word "lost", and lose it in a power cut. It returns the appends, which
// are still on their way, by the node that they are for. The group is left hushed.
func (c *cluster) loseEntry() map[peer.NodeID]sim.Frame { return c.loseEntryAfter(func() {}) }

// loseEntryAfter takes a last step first, of which node 1 loses whatever it does not sync.
func (c *cluster) loseEntryAfter(step func()) map[peer.NodeID]sim.Frame {
	c.add(1, "other", "x") // A node's first write waits for its warning to be stored.
	c.awaitSleep(doubted)
	step()
	appends := map[peer.NodeID]sim.Frame{}
	c.network.Filter = func(f sim.Frame) bool {
		if mentionsDoubted(f) {
			appends[peer.NodeID(f.To)] = f
		}
		return !mentionsDoubted(f)
	}
	c.nodes[1].disk.OnSync = func() { c.world.Sleep(time.Hour) }
	c.begin(1, proposing(doubted, "lost"))
	c.await("the appends to leave", func() bool { return len(appends) == 2 })
	c.crash(1)
	c.hush()
	return appends
}

// deliver returns once a node has stored an append.
func (c *cluster) deliver(f sim.Frame) {
	f.Deliver()
	must(c.on(peer.NodeID(f.To), func(ctx context.Context, n *node) error { return n.Sync(ctx) }))
}

// endEpoch does what the catalog does for a node that is adrift.
func (c *cluster) endEpoch() {
	c.place(c.layout[dataSlot])
	c.awaitHeartbeats()
}

func (c *cluster) sure(id peer.NodeID) bool { return c.nodes[id].Counters.Unsure.Load() == 0 }

func (c *cluster) awaitSure(id peer.NodeID) {
	c.await(fmt.Sprintf("node %d to be sure", id), func() bool { return c.sure(id) })
}

func (c *cluster) stopCleanly(id peer.NodeID) {
	must(c.on(id, func(_ context.Context, n *node) error {
		n.Stop()
		return n.disk.Sync()
	}))
	c.crash(id)
}

// offerRival has the home put another word where the lost one was, if it will. It gives any inquiry time to end first.
func (c *cluster) offerRival(home peer.NodeID) *call {
	c.world.Sleep(100 * time.Millisecond)
	write := c.begin(home, proposing(doubted, "rival"))
	c.world.Sleep(20 * time.Millisecond)
	return write
}

// expectAgreement mends the network, and requires that the seats end with one log, which has the rival.
func (c *cluster) expectAgreement(rival *call) {
	c.network.Filter = nil
	c.network.Heal()
	c.awaitHeartbeats()
	seats := c.layout[dataSlot].Seats
	c.await("the rival to end", func() bool { return rival.returned })
	c.add(seats[0], doubted, "end")
	want, err := c.read(seats[0], doubted)
	must(err)
	expect(rival.err != nil || bytes.Contains([]byte(want), []byte("rival")), "the acknowledged word is not in %q", want)
	c.expectRead(doubted, want, seats...)
}

// bornOrNot tells a story of a group's first entry, and of a later one.
func bornOrNot(t *testing.T, story func(*cluster)) {
	t.Helper()
	t.Run("at birth", func(t *testing.T) { simulate(t, story) })
	t.Run("after sleep", func(t *testing.T) {
		simulate(t, func(c *cluster) {
			c.add(1, doubted, "a")
			story(c)
		})
	})
}

func TestFollowersSyncWhileTheLeaderDoesAndNothingAppliesBeforeItHas(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		c.awaitSleep("g")
		stuck := true
		c.nodes[1].disk.OnSync = func() { c.await("the disk to be let go", func() bool { return !stuck }) }
		write := c.begin(1, proposing("g", "b"))
		c.world.Sleep(50 * time.Millisecond)
		for _, id := range c.layout[dataSlot].Seats {
			i := c.inspect(id, "g")
			expect(i.Applied.Before(i.Last) && c.stored(id, "g") == "a", "node %d has %q and %+v", id, c.stored(id, "g"), i)
		}
		expect(!write.returned, "the write returned %v", write.err)
		stuck = false
		c.await("the write", func() bool { return write.returned })
		must(write.err)
	})
}

func TestNothingIsSentAheadBeforeTheWarningIsDurable(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.nodes[1].disk.OnSync = func() { c.world.Sleep(time.Hour) }
		c.begin(1, proposing("g", "unsynced"))
		c.world.Sleep(100 * time.Millisecond)
		c.crash(1)
		c.start(1)
		c.add(1, "g", "b")
		c.expectRead("g", "b", 1, 2, 3)
	})
}

func TestALostEntryOnAnyOneSeatIsFound(t *testing.T) {
	for _, witness := range []peer.NodeID{2, 3} {
		t.Run(fmt.Sprint("on node ", witness), func(t *testing.T) {
			bornOrNot(t, func(c *cluster) {
				c.deliver(c.loseEntry()[witness])
				c.start(1)
				c.endEpoch()
				c.awaitSure(1)
				c.expectAgreement(c.offerRival(1))
			})
		})
	}
}

func TestALostEntryThatTheOthersCommittedIsFound(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		c.deliver(c.loseEntry()[2])
		c.network.Filter = nil
		c.add(2, doubted, "b")
		c.awaitSleep(doubted)
		c.hush()
		c.start(1)
		c.endEpoch()
		c.awaitSure(1)
		c.expectAgreement(c.offerRival(1))
	})
}

func TestAnInquiryReadsEveryPageOfDebts(t *testing.T) {
	limits := raftgroup.DefaultLimits()
	limits.CatchUpGroups = 2
	simulateWith(t, limits, func(c *cluster) {
		c.deliver(c.loseEntry()[2])
		c.network.Filter = nil
		for _, id := range []raftgroup.ID{"a", "b", "c", "d", doubted} {
			c.add(2, id, "b")
			c.awaitSleep(id)
		}
		c.hush()
		c.start(1)
		c.endEpoch()
		c.awaitSure(1)
		c.expectAgreement(c.offerRival(1))
	})
}

func TestAWitnessThatCrashesBetweenPagesBeginsAgain(t *testing.T) {
	limits := raftgroup.DefaultLimits()
	limits.CatchUpGroups = 1
	simulateWith(t, limits, func(c *cluster) {
		c.deliver(c.loseEntry()[2])
		c.add(2, "a", "b")
		c.awaitSleep("a")
		c.network.Filter = nil
		c.add(2, doubted, "b")
		c.nodes[2].disk.OnSync = func() { c.world.Sleep(time.Hour) }
		c.awaitSleep(doubted)
		c.crash(3) // Node 2 is left as the only witness.
		c.absent = []peer.NodeID{3}
		c.place(raftgroup.Slot{Seats: c.layout[dataSlot].Seats, Out: c.absent})

		// The power cut takes the group from the debts, on the second page, back to the journal, on the first.
		questions := 0
		c.network.Filter = func(f sim.Frame) bool {
			if f.To == 2 && bytes.Contains(f.Data, []byte("group.inquire")) {
				questions++
				return questions != 2
			}
			return !mentionsDoubted(f)
		}
		c.start(1)
		c.endEpoch()
		c.await("the second question", func() bool { return questions == 2 })
		c.crash(2)
		c.start(2)
		c.awaitSure(1)
		i := c.inspect(1, doubted)
		expect(!i.LedBy(raftgroup.FirstSeat), "node 1 would fill the lost entry's position again: %+v", i)
	})
}

func TestALostEntryThatArrivesLateDoesNoHarm(t *testing.T) {
	for name, epochEnds := range map[string]bool{"in its epoch": false, "after its epoch": true} {
		t.Run(name, func(t *testing.T) {
			bornOrNot(t, func(c *cluster) {
				late := c.loseEntry()[2]
				c.start(1)
				if epochEnds {
					c.endEpoch()
				}
				rival := c.offerRival(1)
				c.deliver(late)
				c.expectAgreement(rival)
			})
		})
	}
}

func TestACrashThatUndoesAReclaimingLeavesTheSeatAdrift(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		late := c.loseEntryAfter(func() { c.reclaim("other") })[2]
		c.start(1)
		rival := c.offerRival(1)
		c.deliver(late)
		c.expectAgreement(rival)
	})
}

// reclaim has every seat forget a group. None syncs that.
func (c *cluster) reclaim(group raftgroup.ID) {
	c.awaitSleep(group)
	slot := c.layout[dataSlot]
	offered := []raftgroup.Retirement{{Slot: dataSlot, Epoch: slot.Epoch, Ticket: 1, Groups: []raftgroup.ID{group}}}
	for _, id := range slot.Seats {
		must(c.on(id, func(ctx context.Context, n *node) error {
			_, err := n.Retire(ctx, offered, func(kv.Walker, raftgroup.ID, []byte) (bool, error) { return true, nil })
			return err
		}))
	}
	slot.Reclaimed = slot.Epoch
	c.place(slot)
	c.awaitHeartbeats()
}

func TestAnUnsureSeatStaysSoAfterACleanStop(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		c.deliver(c.loseEntry()[2])
		c.start(1)
		c.stopCleanly(1)
		c.start(1)
		c.expectAgreement(c.offerRival(1))
	})
}

func TestAnUnsureSeatStaysSoWhenItIsHandedOver(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		c.deliver(c.loseEntry()[2])
		c.start(1)
		c.giveHomeToNode4(1)
		c.awaitSure(4)
		c.expectAgreement(c.offerRival(4))
	})
}

func TestASeatSendsNothingAheadUntilItsTakingIsDurable(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, doubted, "a")
		c.awaitSleep(doubted)
		c.place(raftgroup.Slot{Seats: moved, Filling: raftgroup.Filling{Seat: raftgroup.FirstSeat, From: 1, Since: c.version + 1}})
		c.awaitHeartbeats()
		c.nodes[4].disk.OnSync = func() { c.world.Sleep(time.Hour) }
		must(c.on(4, func(ctx context.Context, n *node) error { return n.Copier.HandOver(ctx, c.layout, 1, homeSeat) }))
		sent := false
		c.network.Filter = func(f sim.Frame) bool {
			sent = sent || mentionsDoubted(f)
			return true
		}
		c.begin(4, proposing(doubted, "b"))
		c.await("the entry", func() bool { return c.inspect(4, doubted).Last.Index > 1 })
		c.world.Sleep(10 * time.Millisecond)
		expect(!sent, "a crash would have the seat handed over again, with no doubt about this entry")
	})
}

func TestWhileASeatIsAwayTheUnsureHoldElections(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		c.deliver(c.loseEntry()[3])
		c.crash(3)
		c.start(1)
		c.endEpoch()
		rival := c.offerRival(1)
		c.add(1, "new", "x")
		term := c.inspect(1, "new").Term
		c.start(3)
		c.expectAgreement(rival)
		expect(term > 1, "a birth had no election")
		c.awaitSure(1)
	})
}

func TestAnInquiryDoesWithoutASeatOnlyOnceItsAbsenceIsClosed(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		c.deliver(c.loseEntry()[3])
		c.crash(3)
		c.start(1)
		seats := c.layout[dataSlot].Seats
		c.place(raftgroup.Slot{Seats: seats, Out: []peer.NodeID{3}})
		c.world.Sleep(time.Second)
		expect(!c.sure(1), "the seat could still return with the entry")

		c.absent = []peer.NodeID{3}
		c.endEpoch()
		c.awaitSure(1)
		rival := c.offerRival(1)
		c.start(3)
		must(c.on(3, func(ctx context.Context, n *node) error { return n.DropUnapplied(ctx, c.layout) }))
		c.absent = nil
		c.place(raftgroup.Slot{Seats: seats})
		c.expectAgreement(rival)
	})
}

func TestALostEntryCannotCommitBehindARead(t *testing.T) {
	bornOrNot(t, func(c *cluster) {
		late := c.loseEntry()[2]
		c.network.Filter = nil
		c.start(1)
		before, err := c.read(3, doubted)
		must(err)
		c.deliver(late)
		c.crash(1)
		c.expectRead(doubted, before, 2, 3)
	})
}

func TestALostEntryCannotCommitBehindAReadOfAllGroups(t *testing.T) {
	simulate(t, func(c *cluster) {
		late := c.loseEntry()[2]
		c.network.Filter = nil
		c.start(1)
		poll := func(ctx context.Context, n *node) error {
			_, err := n.GlobalReadBarrier(ctx, c.layout)
			return err
		}
		expectError(c.on(1, poll), raftgroup.ErrLayoutChanged)
		expectError(c.on(3, poll), raftgroup.ErrLayoutChanged)
		at := c.takeCensus(2)
		for _, id := range c.layout[dataSlot].Seats {
			_, err := c.passCensus(id, at, doubted)
			expect(err != nil, "node %d took a census for whole", id)
		}
		c.endEpoch()
		must(c.on(3, poll))
		c.deliver(late)
		c.crash(1)
		c.expectRead(doubted, "", 2, 3)
	})
}

func TestTermsAreResumedAfterACleanStopOrAnInquiry(t *testing.T) {
	for name, restart := range map[string]func(*cluster){
		"a clean stop": func(c *cluster) {
			c.stopCleanly(1)
			c.start(1)
		},
		"an inquiry": func(c *cluster) {
			c.crash(1)
			c.start(1)
			c.endEpoch()
			c.awaitSure(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				c.add(1, "g", "a")
				c.awaitSleep("g")
				c.add(1, "later", "x") // Its sync covers the end of g's journal.
				restart(c)
				for _, id := range []raftgroup.ID{"g", "new"} {
					i := c.inspect(1, id)
					expect(i.LedBy(raftgroup.FirstSeat), "the term of %q is given up: %+v", id, i)
					c.add(1, id, "b")
					expect(c.inspect(1, id).Term == 1, "%q had an election", id)
				}
			})
		})
	}
}
