package raftgroup

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
)

// ReadBarrier returns once this node's replica of each group has applied every entry that was
// committed before the call. Given a time, which this node's clock must have reached, the replica
// has also applied every entry that ever will be committed with a stamp at or below that.
func (h *Host) ReadBarrier(ctx context.Context, at hlc.Timestamp, groups ...ID) error {
	return h.runRead(ctx, read.New(at, groups), nil)
}

// PickReadTime picks a time at or above the stamp of every entry, in any group, that
// was committed before the call, and does ReadBarrier at it for the groups named.
func (h *Host) PickReadTime(ctx context.Context, groups ...ID) (hlc.Timestamp, error) {
	r := read.New(0, groups)
	err := h.runRead(ctx, r, func() { h.reads.PickTime(r, h.config.Clock.Now()) })
	return r.At, err
}

// runRead calls begun, if it is given, on the loop once the read has been taken on.
func (h *Host) runRead(ctx context.Context, r *read.Read, begun func()) error {
	defer calltrace.Begin(ctx).End(calltrace.ReadBarrier)
	return h.runUntracedRead(ctx, r, begun)
}

func (h *Host) runUntracedRead(ctx context.Context, r *read.Read, begun func()) error {
	return h.loop.Await(ctx, func(w *loop.Waiter) {
		r.Caller = w
		if err := h.reads.Begin(r, h.now()); err != nil {
			h.loop.Finish(w, err)
			return
		}
		if begun != nil {
			begun()
		}
		if !r.Ended() {
			h.sendProbes(r)
			h.performRead(r, h.reads.Advance(r))
		}
	}, func(err error) { h.endRead(r, err) })
}

func (h *Host) performRead(r *read.Read, actions []read.Action) {
	for _, a := range actions {
		switch a.Kind {
		case read.SendProbes:
			h.sendProbes(r)
		case read.AwaitApply:
			h.awaitApply(r, a.Group, a.Group.Committed(), a.Target)
		case read.ProposeNoOp:
			if a.Leaderless {
				h.Counters.Leaderless.Add(1)
			}
			h.proposeNoOp(r, a.Group, a.Insist)
		case read.End:
			h.endRead(r, a.Err)
		}
	}
}

func (h *Host) sendProbes(r *read.Read) {
	wave := h.reads.NextWave(r, h.timing())
	for i := range wave {
		o := h.outboxes.Begin(wave[i].To, frame.Probe)
		o.Bytes = wave[i].AppendWire(o.Bytes)
	}
}

// awaitApply has a read wait until a group has applied a target. committed is an entry known to be so, if any.
func (h *Host) awaitApply(r *read.Read, rg *read.Group, committed, target Position) {
	g := h.groups.load(rg.ID, rg.Slot)
	h.groups.learnCommit(g, committed)
	g.readers.Add(r, rg, target)
	h.releaseReaders(g)
}

func (h *Host) proposeNoOp(r *read.Read, rg *read.Group, insist bool) {
	noOp := proposal.NoOp(rg.ID, insist)
	rg.NoOp = noOp
	h.beginProposal(noOp, func(*Proposal) {
		if noOp.Err == nil && !rg.Finished() {
			h.awaitApply(r, rg, noOp.Position(), noOp.Position())
		}
	})
}

func (h *Host) releaseReaders(g *group) {
	if len(g.readers) > 0 && g.Installing == 0 {
		g.readers.Release(g.Applied, func(r *read.Read) { h.endRead(r, nil) })
	}
}

func (h *Host) endRead(r *read.Read, err error) {
	if !h.reads.Remove(r) {
		return
	}
	groups := r.Groups()
	for i := range groups {
		if noOp := groups[i].NoOp; noOp != nil {
			h.proposals.End(noOp, context.Canceled)
		}
	}
	if err != nil || r.At == 0 {
		h.loop.Finish(r.Caller, err)
		return
	}
	h.finishOnceConfirmed(r.Caller, r.At) // This seat is one of the majority, so its promise counts too.
}

func (h *Host) onProbe(from peer.NodeID, p *read.Probe) {
	reply, frames := &h.scratch.reply, &h.outboxes
	*reply = read.Reply{Read: p.Read, LayoutVersion: h.seats.Version, Groups: reply.Groups[:0]}
	if p.Timed {
		reply.Clock = h.config.Clock.Now()
		if !h.store.Confirmed(reply.Clock) {
			frames = &h.afterSync().frames
		}
	}
	for _, q := range p.Groups {
		a := read.Answer{Number: q.Number, Epoch: q.To.Epoch}
		if s := h.seats.Of(q.To.Group); s.Accepts(q.To.Group, q.To.Epoch) {
			a.Report, _ = h.groups.Report(q.To.Group, s)
		}
		reply.Groups = append(reply.Groups, a)
	}
	o := frames.Begin(from, frame.ProbeReply)
	o.Bytes = reply.AppendWire(o.Bytes)
}

func (h *Host) onProbeReply(from peer.NodeID, reply *read.Reply) {
	if r := h.reads.OnReply(from, reply); r != nil {
		h.performRead(r, h.reads.Advance(r))
	}
}
