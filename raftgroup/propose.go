package raftgroup

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// Turn is what a proposal asks of the leader's Gate.
type Turn uint8

// The ways to meet the gate.
const (
	// NoTurn passes the gate by.
	NoTurn Turn = iota
	// WaitTurn appends the command once the gate admits it.
	WaitTurn
	// TurnOnly takes a turn for a command to come, and appends nothing.
	TurnOnly
	// ReturnTurn gives back what TurnOnly took.
	ReturnTurn
)

// Patience is how long a leader keeps a proposal waiting for its turn.
const Patience = 3 * time.Second

const (
	// refuseAfter is how long work waits for a majority before it is refused.
	refuseAfter = time.Second
	// abandonAfter is the same for a proposal that has left this node, whose outcome is worth more waiting.
	abandonAfter = 4 * time.Second
)

// Proposal is a command for a group. The host finds the leader, wherever it is,
// and retries until it hears the result, so the command may be applied many times.
type Proposal struct {
	Group ID
	// Command may be empty, for an entry that only settles the log.
	Command []byte
	Turn    Turn
	// Unborn hints that the group is new, which saves looking up its leader.
	Unborn bool

	// Result is from one application of the command, and valid if Err is nil.
	Result []byte
	Err    error
	// Sent is false only if the command can never be applied.
	Sent bool

	id       uint64
	slot     *slot
	position Position
	onDone   func()
	done     bool
	// target is the seat that was asked last, or 0 between attempts.
	target      Seat
	incarnation uint64
	// insist asks the target to stand for election unless it leads.
	insist          bool
	timeouts, hops  int
	retryAt, seenAt time.Duration // seenAt is when a majority was last up
}

type proposals struct {
	byID  map[uint64]*Proposal
	order []*Proposal
}

// Propose works on all the proposals at once, and returns when each has its Result or its Err.
func (h *Host) Propose(ctx context.Context, all ...*Proposal) {
	if len(all) == 0 {
		return
	}
	err := h.await(ctx, func(w *waiter) {
		if ctx.Err() != nil {
			h.finish(w, ctx.Err()) // Work that was called off before an erasure must not begin after it.
			return
		}
		left := len(all)
		onDone := func() {
			if left--; left == 0 {
				h.finish(w, nil)
			}
		}
		for _, p := range all {
			h.startProposal(p, onDone)
		}
	}, func(err error) {
		for _, p := range all {
			h.endProposal(p, err)
		}
	})
	for _, p := range all {
		if err != nil && !p.done {
			p.Err = err
		}
	}
}

func (h *Host) startProposal(p *Proposal, onDone func()) {
	p.id, p.slot, p.onDone, p.seenAt = h.newID(), h.slotOf(p.Group), onDone, h.now
	h.proposals.byID[p.id], h.proposals.order = p, append(h.proposals.order, p)
	h.dispatch(p, h.likelyLeader(p))
}

func (h *Host) endProposal(p *Proposal, err error) {
	if !p.done {
		p.done, p.Err = true, err
		delete(h.proposals.byID, p.id)
		p.onDone()
	}
}

func (h *Host) likelyLeader(p *Proposal) Seat {
	if !p.slot.active || p.Unborn {
		return Home
	}
	return max(h.load(p.Group, p.slot).Lead, Home)
}

// dispatch sends the proposal to a seat or, if that is down, to the next that is
// up. Every node picks the same one, so that they do not start rival elections.
func (h *Host) dispatch(p *Proposal, seat Seat) {
	s := p.slot
	if p.target, p.retryAt = 0, h.now; !h.quorate(s) {
		return
	}
	for range s.Seats {
		if h.upFor(p.Group, s, seat) {
			break
		}
		seat = seat%Seat(len(s.Seats)) + 1
	}
	node := s.Node(seat)
	sub := submission{origin: h.Endpoint.ID(), id: p.id, command: p.Command, turn: p.Turn, insist: p.insist, resent: p.Sent}
	p.target, p.incarnation, p.Sent = seat, h.Endpoint.Incarnation(node), true
	p.retryAt = h.now + h.retryTime(p.timeouts+1)
	if node == sub.origin {
		h.submit(h.load(p.Group, s), sub)
		return
	}
	o := h.outboxes.begin(node, peer.Calls, itemSubmission)
	b := append(wire.AppendUint(appendAddress(o.items, p.Group, s), sub.id), byte(sub.turn))
	o.items = wire.AppendBytes(wire.AppendBool(wire.AppendBool(b, sub.insist), sub.resent), sub.command)
}

func (h *Host) onAnswer(from peer.NodeID, r *wire.Reader) {
	a := answer{id: r.Uint(), verdict: verdict(r.Uint()), lead: Seat(r.Uint()), position: readPosition(r), result: bytes.Clone(r.Bytes())}
	if r.Err() == nil {
		h.takeAnswer(from, a)
	}
}

func (h *Host) takeAnswer(from peer.NodeID, a answer) {
	p := h.proposals.byID[a.id]
	if p == nil {
		return
	}
	if a.verdict == verdictDone {
		p.Result, p.position = a.result, a.position
		h.endProposal(p, nil)
		return
	}
	if p.target == 0 || p.slot.Node(p.target) != from {
		return
	}
	switch a.verdict {
	case verdictQueued:
		p.retryAt = h.now + Patience + h.retryTime(1)
	case verdictNoTurn:
		h.endProposal(p, ErrNoTurn)
	case verdictRedirect:
		// Seats can disagree for a moment on who leads, and we may not reach the one that does.
		if p.hops++; p.hops > 2*MaxSeats || !h.up(p.slot, a.lead) {
			p.insist, p.hops, a.lead = true, 0, p.target
		} else {
			p.insist = false
		}
		h.dispatch(p, a.lead)
	default:
		p.target, p.retryAt = 0, h.now
	}
}

// attendProposals retries the proposals that have gone unanswered.
func (h *Host) attendProposals() {
	h.proposals.order = slices.DeleteFunc(h.proposals.order, func(p *Proposal) bool { return p.done })
	for _, p := range h.proposals.order {
		if !h.quorate(p.slot) {
			if waited := h.now - p.seenAt; waited > abandonAfter || (waited > refuseAfter && !p.Sent) {
				h.endProposal(p, ErrUnreachable)
			}
			continue
		}
		p.seenAt = h.now
		switch {
		case p.target == 0:
			h.dispatch(p, h.likelyLeader(p))
		case !h.upFor(p.Group, p.slot, p.target) || h.Endpoint.Incarnation(p.slot.Node(p.target)) != p.incarnation:
			h.dispatch(p, p.target)
		case h.now >= p.retryAt:
			// A frame may be lost, or the leader slow. Only after long is it worth an election.
			const patientAttempts = 4
			seat := p.target
			if p.timeouts++; p.timeouts >= patientAttempts {
				seat, p.insist = seat%Seat(len(p.slot.Seats))+1, true
			}
			h.dispatch(p, seat)
		}
	}
}
