package raftgroup

import (
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
)

// Counters say what a host has done since it started.
type Counters struct {
	// Awake is the number of groups in memory now.
	Awake atomic.Int64
	// Unsure is the number of seats that may not resume their terms now, since the node has crashed.
	Unsure atomic.Int64
	// Wakes counts the times that a group was given a raft node.
	Wakes atomic.Int64
	// Campaigns counts the times that a seat stood for election.
	Campaigns atomic.Int64
	// Leaderless counts the times that a read had to commit a no-op, because a node was down and not shut out.
	Leaderless atomic.Int64
	// Cuts counts the readers that this node has given a cut.
	Cuts  atomic.Int64
	Syncs atomic.Int64
	// Syncing is the sync under way, and Running the round of the loop.
	Syncing, Running Activity
	// Hot says which groups commits wait for, and lose in.
	Hot hotspot.Tally
	// Installs counts the state transfers received.
	Installs atomic.Int64
	// Copied counts the groups received for seats that this node was to fill.
	Copied atomic.Int64
	// Reclaimed counts the records of empty groups that were dropped.
	Reclaimed atomic.Int64
	Claims    ClaimCounters
}

// Activity lets any task see whether work that is done one piece at a time has moved on.
type Activity struct {
	// steps is odd while a piece is under way.
	steps atomic.Uint64
}

// Begin notes that a piece has begun.
func (a *Activity) Begin() { a.steps.Add(1) }

// End notes that it has ended.
func (a *Activity) End() { a.steps.Add(1) }

// Current returns a number that no other piece has, or zero between pieces.
func (a *Activity) Current() uint64 {
	steps := a.steps.Load()
	return steps % 2 * steps
}

// ClaimCounters are of the waits for claims in the groups that a host has led.
type ClaimCounters struct {
	// Waiting is the number of requests that wait now. Waits counts those that have ceased to, and Waited adds up their nanoseconds.
	Waiting, Waits, Waited atomic.Int64
	// Refusals counts the waits that ran out, and Yields the times that a holder gave way to an older transaction.
	Refusals, Yields atomic.Int64
}

func (c *ClaimCounters) store(t claim.Totals) {
	c.Waiting.Store(t.Waiting)
	c.Waits.Store(t.Waits)
	c.Waited.Store(int64(t.Waited))
	c.Refusals.Store(t.Refusals)
	c.Yields.Store(t.Yields)
}
