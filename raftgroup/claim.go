package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
)

// DemandCall carries a leader's demand to the node of a transaction that holds a claim. Whoever makes claims must serve it.
var DemandCall = peer.Method[Demand, Concession]{Name: "group.demand", Lane: peer.Calls}

// ClaimedReadBarrier is ReadBarrier, and at the same time makes some proposals of claims alone. It returns
// once this node has also applied whatever their leaders had appended when they granted them.
func (h *Host) ClaimedReadBarrier(ctx context.Context, at hlc.Timestamp, claims []*Proposal, groups ...ID) error {
	r := read.New(at, groups)
	r.AwaitProposals(claims)
	wait := calltrace.Begin(ctx)
	defer func() { wait.End(stageOf(claims, calltrace.ReadBarrier)) }()
	return h.runUntracedRead(ctx, r, func() {
		for i, p := range claims {
			rg := &r.Groups()[len(groups)+i]
			h.beginProposal(p, func(*Proposal) {
				if p.Err != nil {
					h.endRead(r, p.Err)
				} else {
					h.awaitApply(r, rg, p.Position(), p.Position())
				}
			})
		}
	})
}

// ClaimWaits lists who waits for whom in the groups that this node leads.
func (h *Host) ClaimWaits(ctx context.Context) (waits []ClaimWait, err error) {
	err = h.loop.Do(ctx, func() error {
		waits = h.claims.Waits(h.now())
		return nil
	})
	return waits, err
}

// submitClaims passes a leader's new submissions that have claims through the table.
func (h *Host) submitClaims(g *group) {
	submitted := false
	for sub := range g.queue.TakeClaimants() {
		submitted = true
		if !sub.Resent || !h.claims.Remind(g.ID, sub.Same) {
			h.claims.Submit(g.ID, sub.Claim, sub, h.now())
		}
	}
	if submitted {
		h.performClaims()
	}
}

// performClaims carries out what the table has decided.
func (h *Host) performClaims() {
	for _, d := range h.claims.Decisions {
		s, verdict := h.seats.Of(d.Group), proposal.GaveUp
		switch d.Verdict {
		case claim.Granted, claim.GrantedShared:
			if s.Serving {
				g := h.groups.load(d.Group, s)
				g.queue.AddGranted(d.Submission, d.Verdict == claim.GrantedShared, h.now())
				h.groups.schedule(g)
				continue
			}
		case claim.Waiting:
			verdict = proposal.ClaimWaiting
		case claim.Refused:
			verdict = proposal.ClaimRefused
		}
		h.answer(d.Submission.Origin, proposal.Answer{ID: d.Submission.ID, Verdict: verdict})
	}
	for _, ask := range h.claims.Asks {
		h.tasks.Go(func(ctx context.Context) { h.demand(ctx, ask) })
	}
	clear(h.claims.Decisions)
	h.claims.Decisions, h.claims.Asks = h.claims.Decisions[:0], h.claims.Asks[:0]
}

func (h *Host) demand(ctx context.Context, ask claim.Ask) {
	ctx, cancel := h.config.Sched.WithTimeout(ctx, 500*time.Millisecond+2*h.config.Endpoint.RoundTrip())
	defer cancel()
	concession, _ := DemandCall.Call(ctx, h.config.Endpoint, ask.Node, ask.Demand) // With no answer it keeps all, and is asked again.
	h.loop.Post(func() {
		h.claims.Concede(ask.Demand, concession, h.now())
		h.performClaims()
	})
}

func (h *Host) dismissClaims(id ID) {
	h.claims.Dismiss(id, h.now())
	h.performClaims()
}

func (h *Host) tickClaims() {
	h.claims.Tick(h.now())
	h.performClaims()
	h.Counters.Claims.store(h.claims.Totals)
}
