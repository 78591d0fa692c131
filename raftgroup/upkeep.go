package raftgroup

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
)

const (
	// tickInterval is how often the host looks over its awake groups. They have no timers of their own.
	tickInterval = 20 * time.Millisecond
	// debtInterval is how often an otherwise idle host looks for a seat that has come back.
	debtInterval = 200 * time.Millisecond
	// spareTime is how long an idle host keeps its spare nodes.
	spareTime = 10 * time.Second
	// longestBackoff is how many times the wait for an answer may double.
	longestBackoff = 4
)

// retryTime is how long to wait for an answer after some failed attempts.
func (h *Host) retryTime(attempts int) time.Duration {
	return (150*time.Millisecond)<<min(max(attempts, 0), longestBackoff) + 2*h.Endpoint.RoundTrip()
}

// electionTime is how long an election should take: two round trips and two syncs.
func (h *Host) electionTime() time.Duration { return 50*time.Millisecond + 3*h.Endpoint.RoundTrip() }

// dueAt is when the next round is needed if no work comes.
func (h *Host) dueAt() time.Duration {
	wakeAt := h.nextTick
	switch {
	case len(h.awake)+len(h.proposals.order)+len(h.reads.order)+len(h.transfers.incoming) > 0:
	case h.owesAnyone():
		wakeAt += sched.ToNext(debtInterval, wakeAt)
	case h.spares.count > 0:
		wakeAt += spareTime
	default:
		wakeAt = sched.Forever
	}
	for _, o := range h.outboxes {
		if len(o.items) > 0 {
			wakeAt = min(wakeAt, o.sendBy)
		}
	}
	return wakeAt
}

func (h *Host) tick() {
	if h.now-h.spares.usedAt >= spareTime {
		h.spares = spares{}
	}
	h.nextTick = h.now + tickInterval
	h.attendProposals()
	h.attendReads()
	h.attendTransfers()
	h.sweepDebts()

	needed := h.journal.next
	h.awake = slices.DeleteFunc(h.awake, func(g *group) bool {
		if g.Installing == 0 && h.attend(g) {
			delete(h.groups, g.id)
			return true
		}
		if len(g.log.entries) > 0 {
			needed = min(needed, g.log.entries[0].row)
		}
		return false
	})
	h.journal.dropBefore(h.store.batch, needed)
	h.Counters.Awake.Store(int64(len(h.awake)))
	h.flush() // A group that has just gone to sleep may be loaded again at once.
}

// attend pushes a group whose work has stalled, and reports whether it can sleep.
func (h *Host) attend(g *group) (asleep bool) {
	h.expireWaiting(g)
	g.readers = slices.DeleteFunc(g.readers, func(r reader) bool { return r.read.done })
	if g.unannounced {
		h.announce(g)
	}
	// Raft may be dropped or prodded only when it has no Ready, taken or not.
	busy := g.syncing || g.stirred
	unsettled := h.unsettled(g)
	if unsettled && !busy {
		h.push(g)
	}
	if len(g.waiting) > 0 {
		h.stir(g)
	}
	h.trim(g)
	if busy || unsettled || len(g.waiting)+len(g.pending)+len(g.readers) > 0 || g.sending != 0 || h.now < g.holdUntil {
		return false
	}
	if len(g.log.entries) > 0 && h.now-g.activeAt < h.Limits.Linger+2*h.Endpoint.RoundTrip() {
		for seat := range g.slot.others {
			if g.seatApplied[seat] < g.Applied.Index && h.up(g.slot, seat) {
				return false // Its notice should come soon, and save us a debt.
			}
		}
	}
	h.recordDebts(g)
	h.endCatchUp(g)
	return true
}

// unsettled reports whether the group needs Raft to do more.
func (h *Host) unsettled(g *group) bool {
	if g.wanted = g.wanted && h.able(g.slot); g.wanted || !g.drained() {
		return true
	}
	if g.leads() && g.node != nil {
		for seat := range g.slot.others {
			if g.lacks(seat) && h.upFor(g.id, g.slot, seat) {
				return true
			}
		}
	}
	return false
}

// demand asks for the group to be settled soon, by this seat if no other leads it.
func (h *Host) demand(g *group) { g.wanted = true }

func (h *Host) push(g *group) {
	// A live leader gets this many reminders, some seconds in all, before a follower stands against it.
	const reminders = 4
	stalled := h.now-g.activeAt >= h.retryTime(g.attempts)
	switch {
	case !h.able(g.slot):
	case g.leads():
		if stalled || g.wanted || g.node == nil {
			h.resend(g, allSeats)
		}
	case g.wanted:
		h.campaign(g)
	case h.leaderElsewhere(g) && g.attempts < reminders:
		if stalled {
			g.activeAt, g.attempts = h.now, g.attempts+1
			h.outboxes.notify(g.id, g.slot, g.Lead, noticeStalled, g.Applied)
		}
	default:
		// Every seat stands in the end, since the first in line may have the shorter log.
		var ahead time.Duration
		for seat := range g.slot.others {
			if seat < g.slot.seat && h.up(g.slot, seat) {
				ahead++
			}
		}
		if g.campaignAt <= g.activeAt {
			g.campaignAt = h.now + ahead*h.electionTime()
		}
		h.campaign(g)
	}
}

// callRoll resends if a live seat has fallen silent, and reports whether it did. A busy
// group never stalls, since the other seats commit; and raft, with no heartbeat, would
// wait for ever for a reply that was lost.
func (h *Host) callRoll(g *group) bool {
	if h.now < g.rollCallAt {
		return false
	}
	var lacking seatSet
	for seat := range g.slot.others {
		if g.lacks(seat) && h.upFor(g.id, g.slot, seat) {
			lacking.add(seat)
		}
	}
	missing := g.silent & lacking
	if missing != 0 {
		g.rollCalls = min(g.rollCalls+1, longestBackoff)
		h.resend(g, missing)
	} else {
		g.rollCalls = 0
	}
	g.silent, g.rollCallAt = lacking, h.now+h.retryTime(int(g.rollCalls))
	return missing != 0
}

// resend makes a leader send again whatever some seats, if live, have not acknowledged.
func (h *Host) resend(g *group, to seatSet) {
	g.wanted, g.activeAt, g.attempts = g.wanted && to != allSeats, h.now, g.attempts+1
	if g.node != nil && g.node.reused {
		g.node = nil // It would ignore a follower that has less than it was assumed to.
	}
	if g.node == nil && !g.atRest() {
		h.rouse(g)
	}
	for seat := range g.slot.others {
		switch {
		case !to.has(seat) || !h.up(g.slot, seat):
		case g.lacks(seat):
			g.node.ReportUnreachable(uint64(seat))
			g.node.stepLocal(raftpb.MsgHeartbeatResp, seat)
		default:
			h.outboxes.notify(g.id, g.slot, seat, noticeCommitted, g.Applied)
		}
	}
	h.stir(g)
}

// campaign stands for election unless it is too soon, and reports whether it did.
func (h *Host) campaign(g *group) bool {
	if h.now < g.campaignAt || !h.able(g.slot) {
		return false
	}
	g.campaignAt = h.now + sched.Jitter(h.Sched, h.electionTime()<<min(g.campaigns, longestBackoff))
	g.campaigns++
	h.Counters.Campaigns.Add(1)
	check(h.rouse(g).Campaign())
	h.stir(g)
	return true
}

// Settled returns a time below which this node has no unapplied entry and will
// stamp nothing. lower, which runs while no entry is being applied, may lower it.
func (h *Host) Settled(ctx context.Context, lower func(hlc.Timestamp) hlc.Timestamp) (settled hlc.Timestamp, err error) {
	// An idle node renews its bound only rarely, since that takes a sync.
	const idleRenewal = 30 * time.Second
	err = h.onLoop(ctx, func() error {
		h.flush()
		now := h.Clock.Now()
		if now.Sub(h.store.stagedBound) > idleRenewal {
			h.afterSync()
		}
		settled = min(now, h.store.durableBound)
		for _, g := range h.awake {
			if g.Installing != 0 {
				settled = 0
			}
			for _, e := range g.log.after(g.Applied.Index) {
				if len(e.data) > 0 {
					settled = min(settled, stampOf(e.data))
				}
			}
		}
		settled = lower(settled)
		return nil
	})
	return settled, err
}
