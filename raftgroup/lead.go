package raftgroup

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// submission is a proposal at the seat that was asked to lead it.
type submission struct {
	origin  peer.NodeID
	id      uint64
	command []byte
	turn    Turn
	insist  bool
	resent  bool

	// term is the group's when the submission arrived. Insisting ends with it.
	term    uint64
	expires time.Duration
	queued  bool
	index   uint64
}

type verdict uint8

const (
	verdictDone verdict = iota + 1
	// verdictQueued says that the submission is waiting for its turn.
	verdictQueued
	verdictNoTurn
	verdictRedirect
	// verdictRetry says that this seat has given up. Any entry that it appended may still commit.
	verdictRetry
)

type answer struct {
	id       uint64
	verdict  verdict
	lead     Seat
	position Position
	result   []byte
}

func (h *Host) answer(sub *submission, a answer) {
	a.id = sub.id
	if self := h.Endpoint.ID(); sub.origin == self {
		h.later = append(h.later, func() { h.takeAnswer(self, a) })
		return
	}
	o := h.outboxes.begin(sub.origin, peer.Calls, itemAnswer)
	b := append(wire.AppendUint(o.items, a.id), byte(a.verdict), byte(a.lead))
	o.items = wire.AppendBytes(appendPosition(b, a.position), a.result)
}

func (h *Host) onSubmission(from peer.NodeID, r *wire.Reader) {
	to := readAddress(r)
	sub := submission{origin: from, id: r.Uint(), turn: Turn(r.Uint()), insist: r.Bool(), resent: r.Bool(), command: r.Bytes()}
	if r.Err() != nil {
		return
	}
	if id := ID(to.group); h.heldSlot(id, to.epoch) != nil {
		h.submit(h.load(id, h.slotOf(id)), sub)
	} else {
		h.answer(&sub, answer{verdict: verdictRetry})
	}
}

func (h *Host) submit(g *group, sub submission) {
	if g.Installing != 0 && !sub.insist && h.leaderElsewhere(g) {
		// The group gets no turn until its install ends.
		h.answer(&sub, answer{verdict: verdictRedirect, lead: g.Lead})
		return
	}
	if sub.resent {
		same := func(other *submission) bool { return other.origin == sub.origin && other.id == sub.id }
		if i := slices.IndexFunc(g.waiting, same); i >= 0 {
			g.waiting[i].queued = false // Our word that it waits was lost.
			return
		}
		if slices.ContainsFunc(g.pending, same) {
			return
		}
	}
	sub.term, sub.expires = g.Term, h.now+Patience
	g.waiting = append(g.waiting, &sub)
	h.stir(g)
}

// serveWaiting appends the waiting submissions, sends them on to the leader, or
// stands for election. It reports whether it gave raft something to do.
func (h *Host) serveWaiting(g *group) bool {
	if len(g.waiting) == 0 {
		return false
	}
	if g.leads() {
		return h.able(g.slot) && (h.callRoll(g) || h.appendWaiting(g))
	}
	if h.leaderElsewhere(g) {
		g.waiting = slices.DeleteFunc(g.waiting, func(sub *submission) bool {
			redirect := !sub.insist || sub.term != g.Term
			if redirect {
				h.answer(sub, answer{verdict: verdictRedirect, lead: g.Lead})
			}
			return redirect
		})
	}
	return len(g.waiting) > 0 && h.campaign(g)
}

// appendWaiting stamps and appends in one step, so that a probe finds every
// entry stamped before it, and a log's stamps rise.
func (h *Host) appendWaiting(g *group) bool {
	var entries []*raftpb.Entry
	var admitted []*submission
	shut := false // Once one must wait, those behind it do too.
	g.waiting = slices.DeleteFunc(g.waiting, func(sub *submission) bool {
		if sub.turn == WaitTurn || sub.turn == TurnOnly {
			if shut = shut || !h.takeTurn(g); shut {
				if !sub.queued {
					sub.queued = true
					h.Counters.Hot.Note(string(g.id), hotspot.Delayed, h.now)
					h.answer(sub, answer{verdict: verdictQueued})
				}
				return false
			}
		}
		switch sub.turn {
		case TurnOnly:
			// The log does not show this turn yet, so the gate must outlast the command.
			g.holdUntil = h.now + 2*Patience
			h.answer(sub, answer{verdict: verdictDone})
		case ReturnTurn:
			if g.gate != nil {
				g.gate.Refund()
			}
			h.answer(sub, answer{verdict: verdictDone})
		default:
			entries, admitted = append(entries, &raftpb.Entry{Data: stamped(h.Clock.Now(), sub.command)}), append(admitted, sub)
		}
		return true
	})
	if len(entries) == 0 {
		return false
	}

	resuming := g.node == nil
	n, index := h.rouse(g), g.log.last().Index
	if resuming = resuming && !n.reused; resuming {
		index++ // A leader's first entry is an empty one.
	}
	check(n.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), Entries: entries}))
	if resuming {
		// Raft would wait for that entry to be acknowledged. This unpauses it, and claims nothing.
		for seat := range g.slot.others {
			n.stepLocal(raftpb.MsgHeartbeatResp, seat)
		}
	}
	for _, sub := range admitted {
		index++
		sub.index, sub.command = index, nil
	}
	g.pending = append(g.pending, admitted...)
	return true
}

func (h *Host) takeTurn(g *group) bool {
	if g.gate == nil {
		if g.Applied.Term != g.Term {
			return false // The state does not yet show what earlier leaders admitted.
		}
		g.gate = h.NewGate(g.State)
	}
	wait := g.gate.Take(h.now)
	if wait > 0 {
		h.nextTick = min(h.nextTick, h.now+max(wait, time.Millisecond))
	}
	return wait == 0
}

// answerPending answers the submission, if any, whose entry has just been applied.
// Every pending entry is of the present term, in which only this seat appends.
func (h *Host) answerPending(g *group, at Position, applied Applied) {
	if len(g.pending) == 0 || g.pending[0].index != at.Index {
		return
	}
	sub := g.pending[0]
	g.pending[0], g.pending = nil, g.pending[1:]
	if sub.turn == WaitTurn && !applied.Charged && g.gate != nil {
		g.gate.Refund()
	}
	h.answer(sub, answer{verdict: verdictDone, position: at, result: applied.Result})
}

func (h *Host) losePending(g *group) {
	for _, sub := range g.pending {
		h.answer(sub, answer{verdict: verdictRetry})
	}
	g.pending = nil
}

func (h *Host) expireWaiting(g *group) {
	g.waiting = slices.DeleteFunc(g.waiting, func(sub *submission) bool {
		switch {
		case h.now < sub.expires:
			return false
		case g.gate != nil && sub.queued:
			h.Counters.Hot.Note(string(g.id), hotspot.Refused, h.now)
			h.answer(sub, answer{verdict: verdictNoTurn})
		default:
			h.answer(sub, answer{verdict: verdictRetry})
		}
		return true
	})
}
