package raftgroup_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestAWriteThroughAnyNodeIsReadThroughAnySeat(t *testing.T) {
	simulate(t, func(c *cluster) {
		for i, want := range []string{"a", "a b", "a b c", "a b c d"} {
			c.add(everyNode[i], "g", want[len(want)-1:])
			c.expectRead("g", want, 3, 2, 1)
		}
		_, err := c.read(4, "g")
		expectError(err, raftgroup.ErrNotHeld)
	})
}

func TestAGroupSleepsAndWakesWithNoElection(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(2, "g", "a")
		c.awaitSleep("g")
		c.expectRead("g", "a", 1, 2, 3)
		expect(!c.inspect(1, "g").Awake, "a read woke the group")
		c.add(3, "g", "b")
		c.awaitSleep("g")
		for _, id := range c.layout[dataSlot].Seats {
			record, err := raftgroup.ReadRecord(c.nodes[id].disk, "g")
			expect(err == nil && record.Term == 1 && string(record.State) == "b", "node %d has %+v, %v", id, record, err)
		}
	})
}

func TestAnAcknowledgedWriteOutlivesItsLeader(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		c.crash(1)
		c.expectRead("g", "a", 2, 3)
		c.add(3, "g", "b")
		c.start(1)
		c.add(1, "g", "c")
		c.expectRead("g", "a b c", 1, 2, 3)
	})
}

func TestAnAcknowledgedWriteOutlivesAPowerCutOfEveryNode(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a b")
		c.crash(1, 2, 3)
		c.start(2, 3)
		c.expectRead("g", "a b", 2, 3)
	})
}

// A leader resumes its term after a crash, so it would put another entry at the same term and index.
func TestALeaderThatIsCutOffServesNothingAndLosesItsUncommittedEntry(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		c.strand("g", "lost")
		c.add(2, "g", "b")
		_, err := c.read(1, "g")
		expectError(err, raftgroup.ErrUnreachable)
		c.network.Heal()
		c.awaitHeartbeats()
		c.expectRead("g", "a b", 1, 2, 3)
	})
}

func TestASeatThatWasAwayCatchesUpUnasked(t *testing.T) {
	for name, leaderReturns := range map[string]bool{"from the leader": true, "from a follower": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				c.crash(3)
				c.add(1, "g", "a b")
				c.add(1, "h", "c")
				c.awaitSleep("g")
				c.awaitSleep("h")
				c.add(1, "later", "d") // Its sync covers all that the others stored as they went to sleep.
				c.crash(1, 2)
				c.start(2)
				expect(c.backlog(2, 3).Overdue == 2, "the backlog is %+v", c.backlog(2, 3))
				if leaderReturns {
					c.start(1)
				}
				c.start(3)
				c.awaitStored(3, "g", "a b")
				c.awaitStored(3, "h", "c")
				c.await("the debts to be cleared", func() bool { return c.backlog(2, 3) == raftgroup.Backlog{} })
				expect(c.nodes[3].Counters.Installs.Load() == 0, "the log was there, and yet the state was sent")
			})
		})
	}
}

func keepingNoLog() raftgroup.Limits {
	limits := raftgroup.DefaultLimits()
	limits.KeptBytes, limits.MessageBytes = 0, 1 // Each row is a chunk.
	return limits
}

func TestASeatThatIsBehindTheLogGetsTheState(t *testing.T) {
	for name, interrupted := range map[string]bool{"at one go": false, "across a power cut": true} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, keepingNoLog(), func(c *cluster) {
				const text = "a b c d e f g h"
				c.crash(3)
				c.add(1, "g", text)
				c.awaitSleep("g")
				c.nodes[3].disk.OnSync = func() { c.world.Sleep(100 * time.Millisecond) }
				c.start(3)
				c.await("the install to be under way", func() bool { return len(c.stored(3, "g")) > len("a") })
				expect(c.inspect(3, "g").Installing != 0, "the rows came from the log")
				if interrupted {
					c.crash(3)
					c.start(3)
				}
				c.awaitStored(3, "g", text)
				expect(string(c.inspect(3, "g").State) == "h", "the record is %+v", c.inspect(3, "g"))
				c.crash(2)
				c.add(3, "g", "i")
				c.expectRead("g", text+" i", 1, 3)
			})
		})
	}
}

func TestAPickedTimeDividesEarlierWritesFromLaterOnes(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.nodes[3].process.Skew = time.Minute
		c.add(1, "g", "a")
		var at hlc.Timestamp
		must(c.on(3, func(ctx context.Context, n *node) (err error) {
			at, err = n.PickReadTime(ctx, "g")
			return err
		}))
		expect(c.stored(3, "g") == "a", "the replica has %q", c.stored(3, "g"))
		c.crash(1, 2, 3) // The clock that was ahead is gone, and only the disks remember the time.
		c.start(1, 2)
		c.add(1, "g", "b")
		_, stamps := wordsOf(c.nodes[1].disk, "g")
		expect(stamps[0] <= at && at < stamps[1], "the time is %d, and the stamps %d", at, stamps)
	})
}

func TestAReadAtATimeWaitsForWhatTheLeaderHasStamped(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.nodes[1].disk.OnSync = func() { c.world.Sleep(50 * time.Millisecond) }
		c.begin(1, proposing("g", "a"))
		c.await("the entry", func() bool { return c.inspect(1, "g").Last.Index > 0 })
		at := c.nodes[1].clock.Now()
		must(c.on(2, func(ctx context.Context, n *node) error {
			n.clock.Observe(at)
			err := n.ReadBarrier(ctx, at, "g")
			expect(c.stored(2, "g") == "a", "the read returned %v without the entry", err)
			return err
		}))
	})
}

func TestAGlobalReadBarrierCoversGroupsThatTheNodeNeverHeardOf(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.crash(3)
		c.add(1, "asleep", "a")
		c.awaitSleep("asleep")
		// Node 3 comes back, and hears nothing of the groups until it has asked.
		deaf := true
		c.network.Filter = func(f sim.Frame) bool { return !deaf || f.To != 3 || f.Lane == peer.Heartbeats }
		c.start(3)
		c.add(1, "awake", "b")
		must(c.on(3, func(ctx context.Context, n *node) error {
			deaf = false
			at, err := n.GlobalReadBarrier(ctx, c.layout)
			text, stamps := wordsOf(n.disk, "awake")
			expect(c.stored(3, "asleep") == "a" && text == "b" && stamps[0] <= at, "the barrier returned %d, %v too soon", at, err)
			return err
		}))
	})
}

func TestAnUnappliedEntryHoldsBackTheSettledTime(t *testing.T) {
	simulate(t, func(c *cluster) {
		settled := func() (at hlc.Timestamp) {
			must(c.on(1, func(ctx context.Context, n *node) (err error) {
				must(n.Sync(ctx))
				at, err = n.Settled(ctx, func(at hlc.Timestamp) hlc.Timestamp { return at })
				return err
			}))
			return at
		}
		c.strand("g", "a")
		before := settled()
		c.network.Heal()
		c.awaitStored(1, "g", "a")
		_, stamps := wordsOf(c.nodes[1].disk, "g")
		expect(before <= stamps[0] && stamps[0] < settled(), "settled at %d and then %d, around the stamp %d", before, settled(), stamps[0])
	})
}

func TestASnapshotAtAnIndexHasNothingLater(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.add(1, "g", "a")
		next := c.inspect(1, "g").Applied.Index + 1
		var text string
		capture := c.begin(2, func(ctx context.Context, n *node) error {
			rows := n.SnapshotAt(ctx, "g", next)
			defer rows.Close()
			text, _ = wordsOf(rows, "g")
			return ctx.Err()
		})
		must(c.on(1, func(ctx context.Context, n *node) error {
			n.Propose(ctx, &raftgroup.Proposal{Group: "g", Command: []byte("b")}, &raftgroup.Proposal{Group: "g", Command: []byte("c")})
			return nil
		}))
		c.await("the snapshot", func() bool { return capture.returned })
		expect(capture.err == nil && text == "a b", "it has %q, %v", text, capture.err)
	})
}

func TestAProposalThatGetsNoTurnIsNotApplied(t *testing.T) {
	simulate(t, func(c *cluster) {
		first := &raftgroup.Proposal{Group: "g", Command: []byte("a"), Turn: raftgroup.WaitTurn}
		second := &raftgroup.Proposal{Group: "g", Command: []byte("b"), Turn: raftgroup.WaitTurn}
		must(c.on(2, func(ctx context.Context, n *node) error {
			n.Propose(ctx, first, second)
			return first.Err
		}))
		expectError(second.Err, raftgroup.ErrOutOfTurns)
		c.expectRead("g", "a", 1, 2, 3)
	})
}

func TestAStateMachinesErrorStopsTheHost(t *testing.T) {
	simulate(t, func(c *cluster) {
		expectError(c.on(1, proposing("g", "poison")), raftgroup.ErrStopped)
		c.await("the failure to be reported", func() bool { return c.nodes[1].failure != nil })
		c.crash(everyNode...)
		expectError(c.nodes[1].failure, errPoison)
		for _, n := range c.nodes {
			n.failure = nil
		}
	})
}

func TestReplicasAgreeAfterLossAndPowerCuts(t *testing.T) {
	tiny := raftgroup.Limits{Linger: 50 * time.Millisecond, JournalBytes: 64, TailBytes: 64, KeptBytes: 64, MessageBytes: 64, WindowBytes: 1024, CallGroups: 1, CallBytes: 64, CatchUpGroups: 1, SpareNodes: 1}
	simulateWith(t, tiny, func(c *cluster) {
		groups, want := []raftgroup.ID{"g", "h"}, []string{}
		c.network.Weather.Loss, c.network.Weather.Repeat, c.network.Weather.Straggle = 0.05, 0.05, 0.05
		for round := range 10 {
			victim := everyNode[c.world.Rand.IntN(3)]
			var writes []*call
			for i := range 3 {
				want = append(want, fmt.Sprint(round, "-", i))
				for _, group := range groups {
					writes = append(writes, c.begin(4, proposing(group, want[len(want)-1])))
				}
			}
			c.world.Sleep(c.world.Between(0, 5*time.Millisecond))
			c.crash(victim)
			for _, write := range writes {
				c.await("a write", func() bool { return write.returned })
				must(write.err)
			}
			c.start(victim)
		}
		c.network.Weather.Loss = 0
		for _, group := range groups {
			c.await("the same words, with the same stamps, on every seat", func() bool {
				_, first := wordsOf(c.nodes[1].disk, group)
				return !slices.ContainsFunc(c.layout[dataSlot].Seats, func(id peer.NodeID) bool {
					text, stamps := wordsOf(c.nodes[id].disk, group)
					return text != strings.Join(want, " ") || !slices.Equal(stamps, first)
				})
			})
		}
	})
}
