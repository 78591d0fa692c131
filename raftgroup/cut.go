package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/cut"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
)

// Cut picks a time at which a snapshot of all groups agrees with real time, and does ReadBarrier at it
// for the groups named. It needs every node, and fails with ErrNodeMissing while one is neither up nor shut out.
func (h *Host) Cut(ctx context.Context, groups ...ID) (hlc.Timestamp, error) {
	r := read.New(0, groups)
	err := h.runRead(ctx, r, func() {
		h.reads.AwaitTime(r, h.config.Clock.Now())
		h.cuts.Join(r, h.timing())
	})
	return r.At, err
}

// cutHost implements cut.Host.
type cutHost struct{ *Host }

func (h cutHost) Clock() hlc.Timestamp { return h.config.Clock.Now() }

func (h cutHost) Ask(to peer.NodeID, q cut.Request) {
	if to == h.seats.Self() {
		h.onCutRequest(to, &q)
		return
	}
	o := h.outboxes.Begin(to, frame.CutRequest)
	o.Bytes = q.AppendWire(o.Bytes)
}

func (h cutHost) Answer(r *read.Read, at hlc.Timestamp, err error) {
	switch {
	case r.Ended():
	case err != nil:
		h.endRead(r, err)
	default:
		h.Counters.Cuts.Add(1)
		h.reads.FixTime(r, at)
		h.performRead(r, h.reads.Advance(r))
	}
}

func (h *Host) onCutRequest(from peer.NodeID, q *cut.Request) {
	if h.holds.Take(from, q, h.now()) {
		h.serveHeld()
	}
	reply := cut.Reply{Round: q.Round, Applied: h.holds.Applied(), LayoutVersion: h.seats.Version}
	if q.Opens() {
		reply.Clock = h.config.Clock.Now()
	}
	if from == h.seats.Self() { // The reader confirms this node's clock before it returns.
		local := reply
		h.later = append(h.later, func() { h.cuts.OnReply(from, &local, h.timing()) })
		return
	}
	frames := &h.outboxes
	if q.Opens() && !h.store.Confirmed(reply.Clock) {
		frames = &h.afterSync().frames
	}
	o := frames.Begin(from, frame.CutReply)
	o.Bytes = reply.AppendWire(o.Bytes)
}

// vouchForThePast has this node's answers to cuts cover every entry that it has heard of. It may be
// alone in knowing of one whose leader applied it, and has since restarted, lost its seat or been shut out.
func (h *Host) vouchForThePast() { h.holds.NoteApplied(h.config.Clock.Now()) }

// holdBack reports whether a group's next Ready must wait for a cut to close. None of that is
// taken meanwhile, so no other seat hears of the commit.
func (h *Host) holdBack(g *group) bool {
	if !h.holds.Any() || !g.leads() || g.slot.Index == SystemSlot {
		return false
	}
	unapplied := g.Log.After(g.Applied.Index)
	committed := min(max(g.node.Committed(), g.Applied.Index)-g.Applied.Index, uint64(len(unapplied)))
	var latest hlc.Timestamp
	for _, e := range unapplied[:committed] {
		latest = max(latest, e.Stamp())
	}
	if !h.holds.Delays(latest) {
		return false
	}
	if !g.held {
		g.held, h.held = true, append(h.held, g)
	}
	return true
}

// serveHeld has the groups that were held back look again.
func (h *Host) serveHeld() {
	for _, g := range h.held {
		g.held = false
		h.groups.schedule(g)
	}
	clear(h.held)
	h.held = h.held[:0]
}

// holdsDueAt is when a round is needed to end a hold.
func (h *Host) holdsDueAt() time.Duration {
	if len(h.held) == 0 {
		return sched.Forever
	}
	return h.holds.NextExpiry()
}
