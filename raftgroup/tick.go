package raftgroup

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

const (
	// tickInterval is how often the host looks over its awake groups. They have no timers of their own.
	tickInterval = 20 * time.Millisecond
	// debtInterval is how often an otherwise idle host looks for a seat that has come back.
	debtInterval = 200 * time.Millisecond
)

// tickDueAt is when the next tick is needed. An idle host needs none.
func (h *Host) tickDueAt() time.Duration {
	switch {
	case len(h.groups.awake) > 0 || h.proposals.Busy() || h.reads.Busy() || h.cuts.Busy() || h.relay.Busy() || h.claims.AnyWaiting() || h.receiver.Busy():
		return h.nextTick
	case h.groups.sweeper.OwesAnyone():
		return h.nextTick + sched.ToNext(debtInterval, h.nextTick)
	case h.nodes.Idle() > 0:
		return h.nextTick + rawnode.IdleTime
	case h.claims.AnyHeld():
		return h.nextTick + claim.SweepInterval
	}
	return sched.Forever
}

func (h *Host) tick() {
	t := h.timing()
	h.nextTick = t.Now + tickInterval
	h.nodes.Expire(t.Now)
	for p, seat := range h.proposals.Tick(t) {
		h.route(p, seat)
	}
	for r, actions := range h.reads.Tick(t.Now, h.beingReplaced) {
		h.performRead(r, actions)
	}
	h.relay.Tick(t)
	h.cuts.Tick(t, h.cutReaderGone)
	h.tickClaims()
	h.receiver.Expire(t.Now)
	if h.groups.sweeper.Due(t.Now) {
		h.flush()
		h.groups.sweeper.Sweep(t, h.seats.Slots, h.askAboutDebts)
	}

	journalEnd, unapplied := h.store.JournalEnd(), h.groups.unappliedBytes()
	h.groups.remove(func(g *group) bool { return g.Installing == 0 && h.tickGroup(g, t, unapplied) })
	h.groups.trimJournal(journalEnd)
	h.Counters.Awake.Store(int64(len(h.groups.awake)))
	h.flush() // A group that has just gone to sleep may be loaded again at once.
}

// tickGroup retries a group's work if it has stalled, and reports whether the group is ready to sleep.
func (h *Host) tickGroup(g *group, t progress.Timing, unapplied uint64) (asleep bool) {
	g.queue.Expire(t.Now, &h.scratch.replies)
	h.sendReplies(g)
	g.readers.Prune()
	if g.unannounced {
		h.announce(g)
	}
	if g.retry.CatchUpRequested() && !g.slot.CanMakeProgress() {
		g.retry.CancelCatchUp()
	}
	// Raft may be dropped or prodded only when it has no Ready, taken or not.
	busy, needsRaft := g.syncing || g.scheduled || g.held || h.retired.Has(g.ID), g.needsRaft()
	if needsRaft && !busy {
		h.retryStalled(g, t)
	}
	quiet := !busy && !needsRaft && len(g.readers) == 0 && g.peers.Transferring() == 0
	abdicated := h.steerHome(g, t, quiet)
	if g.queue.HasWaiting() {
		h.groups.schedule(g)
	}
	h.groups.trim(g, unapplied)
	if !quiet || abdicated || !g.queue.Idle(t.Now) || h.lingers(g, t) {
		return false
	}
	h.groups.recordDebts(g)
	return true
}

// lingers reports whether a live seat's notice should come soon, and save the group a debt.
func (h *Host) lingers(g *group, t progress.Timing) bool {
	if len(g.Log.Entries) == 0 || g.retry.QuietFor(t.Now) >= h.limits.Linger+2*t.RoundTrip {
		return false
	}
	for seat := range g.slot.Others {
		if g.peers.Applied(seat) < g.Applied.Index && g.reaches(seat) {
			return true
		}
	}
	return false
}

func (h *Host) retryStalled(g *group, t progress.Timing) {
	queued := h.queuedFor(g)
	if queued != 0 {
		g.queue.Reassure(t.Now, &h.scratch.replies)
		h.sendReplies(g)
	}
	if lagging := g.lagging(); g.leads() && g.node != nil && lagging != 0 && lagging&^queued == 0 {
		g.retry.Postpone(t.Now) // The wait for an answer starts once the appends have arrived.
		return
	}
	switch g.retry.Next(t, g.retryStatus()) {
	case progress.Resend:
		h.resend(g, seating.AllSeats&^queued)
	case progress.RemindLeader:
		h.notify(g, g.Lead, progress.Stalled)
	case progress.Campaign:
		h.campaign(g)
	}
}

// resendToSilent resends to the live seats that have fallen silent in a busy group, and reports whether there were any.
func (h *Host) resendToSilent(g *group) bool {
	if !g.retry.SilenceCheckDue(h.now()) {
		return false
	}
	silent := g.retry.CheckSilence(h.timing(), g.lagging()&^h.queuedFor(g))
	if silent != 0 {
		h.resend(g, silent)
	}
	return silent != 0
}

// resend makes a leader send again whatever some seats, if live, have not acknowledged.
func (h *Host) resend(g *group, to seating.SeatSet) {
	if g.node != nil && g.node.Reused() {
		g.node = nil
	}
	if !g.atRest() {
		h.attachNode(g)
	}
	for seat := range g.slot.Others {
		switch {
		case !to.Has(seat) || !g.reaches(seat):
		case g.lacks(seat):
			loop.Must(g.node.Resend(seat))
		default:
			h.notify(g, seat, progress.Committed)
		}
	}
	h.groups.schedule(g)
}

// campaign stands for election unless it is too soon, and reports whether it did.
func (h *Host) campaign(g *group) bool {
	if !g.retry.MayCampaign(h.now()) || !g.slot.CanMakeProgress() {
		return false
	}
	g.retry.Campaigned(h.timing(), func(d time.Duration) time.Duration { return sched.Jitter(h.config.Sched, d) })
	h.Counters.Campaigns.Add(1)
	if g.Lead != 0 && g.slot.Own != g.slot.HomeSeat() {
		h.unsettledUntil = h.now() + settlingTime
	}
	loop.Must(h.attachNode(g).Campaign())
	h.groups.schedule(g)
	return true
}
