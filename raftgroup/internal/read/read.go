// Package read decides when a replica is fresh enough for a strong read. It reads no clock, and does no I/O.
//
// A read probes a majority of each group's seats for their last entry, and waits until this replica
// has applied the most advanced. Any committed entry is on a majority, so that one is no earlier.
// If the replica does not get there soon, the read proposes a no-op, and waits for that instead.
//
// One of those that answer must be the leader, which alone knows what it has stamped and not yet sent.
//
// A read at a time must also know that no entry stamped at or below it will commit later. So its
// probes raise a majority's clocks past the time.
package read

import (
	"cmp"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Read is one caller's wait for some groups.
type Read struct {
	// At is zero for a read of the latest state. While the time is being picked, it is the least that it can be.
	At     hlc.Timestamp
	Caller *loop.Waiter

	id     uint64
	dating dating
	// clocks are those heard while picking, this node's first.
	clocks []nodeClock

	groups     []Group
	unfinished int
	// unanswered counts the probes of the latest wave that are still out.
	unanswered, waves int
	// quorumAt is when every majority that the read needs was last up.
	retryAt, quorumAt time.Duration
	ended             bool
}

// dating says where a read's time is still to come from.
type dating uint8

const (
	dated dating = iota
	// picking takes it from the clocks of a majority of every slot.
	picking
	// awaiting takes it from FixTime.
	awaiting
)

type nodeClock struct {
	node  peer.NodeID
	clock hlc.Timestamp
}

// Group is a read's state in one of its groups.
type Group struct {
	ID   seating.GroupID
	Slot *seating.Local
	// NoOp is the latest proposal that the caller has made for the read, if any. Its position will be the target.
	NoOp *proposal.Proposal

	reports [seating.MaxSeats + 1]timedReport
	// target is what the replica must apply, once targeted.
	target             raftlog.Position
	targeted, finished bool
}

type timedReport struct {
	Report
	clock hlc.Timestamp
}

// counts reports whether a seat has answered, and late enough for a read at a time.
func (r *timedReport) counts(at hlc.Timestamp) bool { return r.Term != 0 && r.clock >= at }

// AwaitProposals has a new read also wait until it has applied the positions of some proposals, which the caller is to make.
func (r *Read) AwaitProposals(all []*proposal.Proposal) {
	for _, p := range all {
		r.groups = append(r.groups, Group{ID: p.Group, NoOp: p})
	}
	r.unfinished = len(r.groups)
}

// Ended reports whether the read has been removed.
func (r *Read) Ended() bool { return r.ended }

// Groups returns the read's groups.
func (r *Read) Groups() []Group { return r.groups }

// Finished reports whether the replica has applied all that the read needs of the group.
func (g *Group) Finished() bool { return g.finished }

// Committed returns the latest entry that any seat has reported as applied.
func (g *Group) Committed() (latest raftlog.Position) {
	for i := range g.reports {
		if applied := g.reports[i].Applied; latest.Before(applied) {
			latest = applied
		}
	}
	return latest
}

// probing reports whether the group's target is still to come from a probe.
func (g *Group) probing() bool { return !g.targeted && g.NoOp == nil }

// hasMajority reports whether this seat would make a majority with those that have answered.
func (g *Group) hasMajority(at hlc.Timestamp) bool {
	n := 1
	for seat := range g.Slot.Others {
		if g.reports[seat].counts(at) {
			n++
		}
	}
	return n >= g.Slot.Majority()
}

// anyAdrift reports whether an entry may exist that no seat has.
func (g *Group) anyAdrift() bool {
	return slices.ContainsFunc(g.reports[:], func(r timedReport) bool { return r.Adrift })
}

// highestReported returns the most advanced entry reported, who is said to lead the
// highest term, and whether that leader itself has reported.
func (g *Group) highestReported(at hlc.Timestamp) (last raftlog.Position, lead seating.Seat, leaderHeard bool) {
	var term uint64
	for i := range g.reports {
		r := &g.reports[i]
		if !r.counts(at) {
			continue
		}
		if last.Before(r.Last) {
			last = r.Last
		}
		if r.Term > term {
			term, lead, leaderHeard = r.Term, 0, false
		}
		if r.Term == term {
			lead, leaderHeard = max(lead, r.Lead), leaderHeard || r.Leads
		}
	}
	return last, lead, leaderHeard
}

// pickTime fixes the read's time, if enough clocks are in, at the lowest that will do:
//
//  1. It must follow every acknowledged commit, so it must be at least the clocks of a majority of every slot.
//  2. A majority of each group must confirm it, and an answer confirms no time above its own clock.
//  3. So the lower it is, the more of the same round's answers serve for both.
func (r *Read) pickTime(nodeSets seating.Layout) {
	slices.SortFunc(r.clocks, func(a, b nodeClock) int { return cmp.Compare(a.clock, b.clock) })
	for i, c := range r.clocks {
		if nodeSets.HasMajorities(func(node peer.NodeID) bool {
			return slices.ContainsFunc(r.clocks[:i+1], func(c nodeClock) bool { return c.node == node })
		}) {
			r.At, r.dating = c.clock, dated
			return
		}
	}
}

// Waiters are the reads that wait for one group to apply more. The zero value is empty.
type Waiters []waiter

type waiter struct {
	read  *Read
	group *Group
}

// Add makes a read wait until a group has applied a target, in place of any earlier one.
func (w *Waiters) Add(r *Read, g *Group, target raftlog.Position) {
	g.target = target
	if !g.targeted {
		g.targeted = true
		*w = append(*w, waiter{r, g})
	}
}

// Release lets go of the reads whose targets are applied, and passes on those that need nothing more.
func (w *Waiters) Release(applied raftlog.Position, complete func(*Read)) {
	*w = slices.DeleteFunc(*w, func(w waiter) bool {
		if applied.Before(w.group.target) {
			return false
		}
		w.group.finished = true
		w.read.unfinished--
		if w.read.unfinished == 0 {
			complete(w.read)
		}
		return true
	})
}

// Prune drops the reads that have ended.
func (w *Waiters) Prune() { *w = slices.DeleteFunc(*w, func(w waiter) bool { return w.read.ended }) }
