package raftgroup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
)

// Confirm returns once this node's replica of each group has applied every
// entry that was committed before the call. It asks a majority of seats for
// their last entry, which wakes nothing and writes nothing. Only if the replica
// does not reach the highest answer soon does it settle the group through Raft.
func (h *Host) Confirm(ctx context.Context, groups ...ID) error {
	return h.runRead(ctx, &read{}, groups)
}

// ConfirmAt is Confirm for a snapshot: on return the replica has applied every
// entry that is, or ever will be, committed with a stamp at or below at.
// This node's clock must have reached at. With zero it is Confirm.
func (h *Host) ConfirmAt(ctx context.Context, at hlc.Timestamp, groups ...ID) error {
	return h.runRead(ctx, &read{at: at}, groups)
}

// Snapshot picks a time at or above the stamp of every entry, in any group, that
// was committed before the call, and does ConfirmAt for the groups named.
func (h *Host) Snapshot(ctx context.Context, groups ...ID) (hlc.Timestamp, error) {
	r := &read{picking: true}
	err := h.runRead(ctx, r, groups)
	return r.at, err
}

type read struct {
	id uint64
	// at is zero for a read of the latest state. While picking, it is the least that it can be.
	at      hlc.Timestamp
	picking bool
	clocks  []nodeClock

	groups     []readGroup
	unfinished int
	// unanswered counts the probes of the latest wave that are still out.
	unanswered, waves int
	retryAt, seenAt   time.Duration
	waiter            *waiter
	done              bool
}

type nodeClock struct {
	node  peer.NodeID
	clock hlc.Timestamp
}

type readGroup struct {
	id      ID
	slot    *slot
	reports [MaxSeats + 1]report
	// target is what the replica must apply, once aimed.
	target          Position
	aimed, finished bool
	barrier         *Proposal
}

// probing reports whether the group's target is still to come from a probe.
func (rg *readGroup) probing() bool { return !rg.aimed && rg.barrier == nil }

// reader is a read that waits for one of its groups to apply more.
type reader struct {
	read  *read
	group *readGroup
}

type reads struct {
	byID  map[uint64]*read
	order []*read
}

func (h *Host) runRead(ctx context.Context, r *read, groups []ID) error {
	r.groups, r.unfinished = make([]readGroup, len(groups)), len(groups)
	return h.await(ctx, func(w *waiter) {
		for i, id := range groups {
			r.groups[i].id, r.groups[i].slot = id, h.slotOf(id)
			if !r.groups[i].slot.active {
				h.finish(w, ErrNotHeld)
				return
			}
		}
		if h.starved(r) {
			h.finish(w, ErrNotHeld)
			return
		}
		if r.picking {
			r.at = h.Clock.Now()
			r.clocks = append(make([]nodeClock, 0, 3), nodeClock{h.Endpoint.ID(), r.at})
		}
		h.register(r, w)
		h.probe(r)
		h.judge(r)
	}, func(err error) { h.endRead(r, err) })
}

func (h *Host) register(r *read, w *waiter) {
	r.id, r.waiter, r.seenAt = h.newID(), w, h.now
	h.reads.byID[r.id], h.reads.order = r, append(h.reads.order, r)
}

func (h *Host) endRead(r *read, err error) {
	if r.done {
		return
	}
	r.done = true
	delete(h.reads.byID, r.id)
	for i := range r.groups {
		if barrier := r.groups[i].barrier; barrier != nil {
			h.endProposal(barrier, context.Canceled)
		}
	}
	if err != nil || r.at == 0 {
		h.finish(r.waiter, err)
		return
	}
	h.finishOnceConfirmed(r.waiter, r.at) // This seat is one of the majority, so its promise counts too.
}

// finishOnceConfirmed answers a caller once no crash can make this node stamp at or below t.
func (h *Host) finishOnceConfirmed(w *waiter, t hlc.Timestamp) {
	if h.confirmed(t) {
		h.finish(w, nil)
		return
	}
	gen := h.afterSync()
	gen.then = append(gen.then, func() { h.finish(w, nil) })
}

// pick fixes the snapshot's time at the lowest clock that a majority of every
// slot had not passed. Being lowest, it is one that the other answers confirm.
func (h *Host) pick(r *read) {
	slices.SortFunc(r.clocks, func(a, b nodeClock) int { return cmp.Compare(a.clock, b.clock) })
	for i, c := range r.clocks {
		if h.seatSets.HasMajorities(func(node peer.NodeID) bool {
			return slices.ContainsFunc(r.clocks[:i+1], func(c nodeClock) bool { return c.node == node })
		}) {
			r.at, r.picking = c.clock, false
			return
		}
	}
}

// judge takes a read as far as the answers so far allow.
func (h *Host) judge(r *read) {
	if r.picking {
		if h.pick(r); r.picking {
			return
		}
	}
	askAgain := false
	for i := range r.groups {
		if rg := &r.groups[i]; rg.probing() && (!rg.hasMajority(r.at) || !h.aim(r, rg)) {
			askAgain = true
		}
	}
	if r.unfinished == 0 {
		h.endRead(r, nil)
	} else if askAgain && r.unanswered == 0 && r.waves < 2 {
		h.probe(r)
	}
}

// aim sets a group's target from a majority's reports. It reports false if it needs more.
func (h *Host) aim(r *read, rg *readGroup) bool {
	record, last := h.peek(rg.id)
	rg.reports[rg.slot.seat] = reportOf(&record, last, rg.slot.seat, r.at)
	target, lead, led := weigh(rg.reports[:], r.at)
	if r.at != 0 && !led {
		// Only the leader of the highest term knows what it has stamped and not yet sent.
		if lead == 0 || rg.reports[lead].counts(r.at) || !h.upFor(rg.id, rg.slot, lead) {
			h.raiseBarrier(r, rg, false)
			return true
		}
		return false
	}
	if record.Installing == 0 && !record.Applied.Before(target) {
		rg.aimed, rg.finished = true, true
		r.unfinished--
		return true
	}
	g := h.load(rg.id, rg.slot)
	for _, report := range rg.reports {
		h.learn(g, report.applied)
	}
	h.waitFor(r, rg, target)
	return true
}

func (h *Host) waitFor(r *read, rg *readGroup, target Position) {
	g := h.load(rg.id, rg.slot)
	if rg.target = target; !rg.aimed {
		rg.aimed = true
		g.readers = append(g.readers, reader{r, rg})
	}
	h.releaseReaders(g)
}

func (h *Host) releaseReaders(g *group) {
	if len(g.readers) == 0 || g.Installing != 0 {
		return
	}
	g.readers = slices.DeleteFunc(g.readers, func(w reader) bool {
		if g.Applied.Before(w.group.target) {
			return false
		}
		w.group.finished = true
		if w.read.unfinished--; w.read.unfinished == 0 {
			h.endRead(w.read, nil)
		}
		return true
	})
}

// raiseBarrier settles a group through Raft. The barrier is proposed after the
// read began and stamped after its time, so it is always a good target.
func (h *Host) raiseBarrier(r *read, rg *readGroup, insist bool) {
	barrier := &Proposal{Group: rg.id, insist: insist}
	rg.barrier = barrier
	h.startProposal(barrier, func() {
		if barrier.Err == nil && !rg.finished {
			h.learn(h.load(rg.id, rg.slot), barrier.position)
			h.waitFor(r, rg, barrier.position)
		}
	})
}

// attendReads pushes the reads that have stalled, and refuses those that have no majority.
func (h *Host) attendReads() {
	// A replica that stays behind through this many waves may be out of the leader's reach.
	const patientWaves = 4
	h.reads.order = slices.DeleteFunc(h.reads.order, func(r *read) bool { return r.done })
	for _, r := range h.reads.order {
		if h.starved(r) || h.awaitsSnapshot(r) {
			h.endRead(r, ErrNotHeld)
			continue
		}
		if !h.readable(r) {
			if r.retryAt = h.now; h.now-r.seenAt > refuseAfter {
				h.endRead(r, ErrUnreachable)
			}
			continue
		}
		if r.seenAt = h.now; h.now < r.retryAt {
			continue
		}
		for i := range r.groups {
			rg := &r.groups[i]
			stuck := !r.picking && !rg.finished && (!rg.probing() || r.waves >= 2 && rg.hasMajority(r.at))
			if stuck && (rg.barrier == nil || rg.barrier.done) {
				h.raiseBarrier(r, rg, r.waves > patientWaves)
			}
		}
		h.probe(r)
	}
}

// awaitsSnapshot reports whether a read is held up by a snapshot, which may take minutes. Another replica can answer.
func (h *Host) awaitsSnapshot(r *read) bool {
	return r.waves > 2 && slices.ContainsFunc(r.groups, func(rg readGroup) bool { return !rg.finished && h.beingReplaced(rg.id) })
}

func (h *Host) readable(r *read) bool {
	if r.picking && !h.seatSets.HasMajorities(h.Endpoint.Up) {
		return false
	}
	for i := range r.groups {
		if rg := &r.groups[i]; !rg.finished && !h.quorate(rg.slot) {
			return false
		}
	}
	return true
}
