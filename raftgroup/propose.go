package raftgroup

import (
	"cmp"
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Propose works on the proposals together, and returns when each has its Result or its Err.
func (h *Host) Propose(ctx context.Context, all ...*Proposal) {
	if len(all) == 0 {
		return
	}
	wait := calltrace.Begin(ctx)
	call := proposal.Call{Proposals: all}
	err := h.loop.Await(ctx, func(w *loop.Waiter) {
		var onEnd func(*Proposal)
		advance := func() {
			// Work that was called off before an erasure must not begin after it.
			for p := range call.Next(proposal.Window{Proposals: h.limits.CallGroups, Bytes: h.limits.CallBytes}, ctx.Err()) {
				h.beginProposal(p, onEnd)
			}
			if call.Done() {
				h.loop.Finish(w, nil)
			}
		}
		onEnd = func(p *Proposal) {
			if call.Ended(p) {
				h.later = append(h.later, advance)
			} else if call.Done() {
				h.loop.Finish(w, nil)
			}
		}
		advance()
	}, func(err error) {
		for _, p := range call.Abandon(err) {
			h.proposals.End(p, err)
		}
	})
	for _, p := range all {
		if err != nil && !p.Ended() {
			p.Err = err
		}
	}
	wait.End(stageOf(all, calltrace.Replication))
}

// stageOf names what held up some proposals that have ended, which is the usual stage if nothing did.
func stageOf(all []*Proposal, usual calltrace.Stage) calltrace.Stage {
	stage := usual
	for _, p := range all {
		if p.Blocked {
			return calltrace.Lock
		}
		if p.Delayed {
			stage = calltrace.Ceiling
		}
	}
	return stage
}

func (h *Host) beginProposal(p *Proposal, onEnd func(*Proposal)) {
	h.proposals.Begin(p, h.seats.Of(p.Group), h.now(), onEnd)
	h.route(p, proposal.LikelyLeader)
}

// route sends a proposal to a seat, which may be this one.
func (h *Host) route(p *Proposal, seat Seat) {
	s := p.Slot()
	if seat == proposal.LikelyLeader {
		seat = h.likelyLeader(p, s)
	}
	to, sub, ok := h.proposals.Route(p, seat, h.timing())
	switch {
	case !ok:
	case to == h.seats.Self():
		h.submit(h.groups.load(p.Group, s), to, sub)
	default:
		lane := frame.Submission.Lane()
		if h.windows.Large(len(sub.Command)) {
			lane = peer.Payloads // It needs no room in the window, since its commit was admitted by its size.
			p.SentUpTo(h.windows.Add(to, lane, len(sub.Command)))
		}
		o := h.outboxes.BeginOn(to, lane, frame.Submission)
		o.Bytes = sub.AppendWire(addressOf(p.Group, s).AppendWire(o.Bytes))
	}
}

func (h *Host) likelyLeader(p *Proposal, s *seating.Local) Seat {
	if !s.Serving || p.Unborn {
		return s.HomeSeat()
	}
	return cmp.Or(h.groups.load(p.Group, s).Lead, s.HomeSeat())
}

func (h *Host) onAnswer(from peer.NodeID, a *proposal.Answer) {
	if p, seat := h.proposals.OnAnswer(from, a, h.timing()); p != nil {
		h.route(p, seat)
	}
}

func (h *Host) onSubmission(from peer.NodeID, to frame.Address, sub proposal.Submission) {
	if s := h.seats.Of(to.Group); s.Accepts(to.Group, to.Epoch) {
		h.submit(h.groups.load(to.Group, s), from, sub)
	} else {
		h.answer(from, proposal.Answer{ID: sub.ID, Verdict: proposal.GaveUp})
	}
}

func (h *Host) submit(g *group, origin peer.NodeID, sub proposal.Submission) {
	if g.Installing != 0 && !sub.Insist && g.leaderUp() {
		// The group is not served until its install ends.
		h.answer(origin, proposal.Answer{ID: sub.ID, Verdict: proposal.Redirect, Lead: g.Lead})
	} else if g.queue.Add(origin, sub, g.Term, h.now()) {
		h.groups.schedule(g)
	}
}

// serveQueue appends the waiting submissions, sends them on to the leader, or
// stands for election. It reports whether it gave raft something to do.
func (h *Host) serveQueue(g *group) bool {
	if g.leads() {
		h.submitClaims(g)
	}
	switch {
	case !g.queue.HasWaiting():
		return false
	case g.leads():
		return !g.lull.Active() && g.slot.CanMakeProgress() && (h.resendToSilent(g) || h.admit(g))
	case g.leaderUp():
		g.queue.Redirect(g.Term, g.Lead, &h.scratch.replies)
		h.sendReplies(g)
	}
	return g.queue.HasWaiting() && h.campaign(g)
}

func (h *Host) admit(g *group) bool {
	appended, turnIn := g.queue.Admit(h.now(), leader{h, g}, &h.scratch.replies)
	h.sendReplies(g)
	if turnIn > 0 {
		h.nextTick = min(h.nextTick, h.now()+max(turnIn, time.Millisecond))
	}
	return appended
}

// leader implements proposal.Leader.
type leader struct {
	host  *Host
	group *group
}

func (l leader) NewGate() Gate {
	if l.group.Applied.Term != l.group.Term {
		return nil
	}
	return l.host.config.NewGate(l.group.State)
}

func (l leader) Stamp() hlc.Timestamp { return l.host.config.Clock.Now() }

func (l leader) Floor() hlc.Timestamp {
	if l.group.slot.Index == SystemSlot {
		return 0 // Its outcomes go only as they expire.
	}
	return l.host.Floor()
}

func (l leader) Log() (last Position, applied bool) { return l.group.Log.Last(), l.group.AllApplied() }

func (l leader) Append(data [][]byte) uint64 {
	first, err := l.host.attachNode(l.group).Propose(data)
	loop.Must(err)
	return first
}

// sendReplies sends what the group's queue has just decided.
func (h *Host) sendReplies(g *group) {
	for _, reply := range h.scratch.replies {
		switch reply.Verdict {
		case proposal.Queued:
			h.Counters.Hot.Note(string(g.ID), hotspot.Delayed, h.now())
		case proposal.OutOfTurns:
			h.Counters.Hot.Note(string(g.ID), hotspot.Refused, h.now())
		}
		h.answer(reply.To, reply.Answer)
	}
	clear(h.scratch.replies)
	h.scratch.replies = h.scratch.replies[:0]
}

func (h *Host) answer(to peer.NodeID, a proposal.Answer) {
	if to == h.seats.Self() {
		local := a // Only this one need be on the heap.
		h.later = append(h.later, func() { h.onAnswer(to, &local) })
		return
	}
	o := h.outboxes.Begin(to, frame.Answer)
	o.Bytes = a.AppendWire(o.Bytes)
}
