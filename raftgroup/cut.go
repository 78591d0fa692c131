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
	return h.cut(ctx, groups, false)
}

// CutWithCensus is Cut for a read of all groups. It mostly leaves every node ready for a CensusBarrier at its time.
func (h *Host) CutWithCensus(ctx context.Context) (hlc.Timestamp, error) {
	return h.cut(ctx, nil, true)
}

// SharesCuts reports whether the cluster is large enough that one node takes the cuts for all, and that a census beats polls.
func (h *Host) SharesCuts() bool { return h.Holdings().Stampers > h.limits.OwnCutNodes }

func (h *Host) cut(ctx context.Context, groups []ID, census bool) (hlc.Timestamp, error) {
	r := read.New(0, groups)
	err := h.runRead(ctx, r, func() {
		h.reads.AwaitTime(r, h.config.Clock.Now())
		if h.SharesCuts() {
			h.relay.Join(cutReader{read: r}, census, h.timing())
		} else {
			h.cuts.Join(cutReader{read: r}, census, h.timing())
		}
	})
	return r.At, err
}

// cutReader is a read of this node's, or else another node's order.
type cutReader struct {
	read *read.Read

	node    peer.NodeID
	ticket  uint64
	arrived time.Duration
}

func (h *Host) onCutOrder(from peer.NodeID, order cut.Order) {
	h.cuts.Join(cutReader{node: from, ticket: order.Ticket, arrived: h.now()}, order.Census, h.timing())
}

func (h *Host) cutReaderGone(r cutReader) bool {
	if r.read != nil {
		return r.read.Ended()
	}
	return h.now()-r.arrived > h.timing().RetryTime(2) // Its node has long since taken a cut of its own.
}

// cutHost implements cut.Host and cut.RelayHost.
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

func (h cutHost) Order(to peer.NodeID, order cut.Order) {
	o := h.outboxes.Begin(to, frame.CutOrder)
	o.Bytes = order.AppendWire(o.Bytes)
}

func (h cutHost) Answer(reader cutReader, at hlc.Timestamp, err error) {
	switch r := reader.read; {
	case r == nil:
		grant := cut.Grant{Ticket: reader.ticket, At: at}
		o := h.onceConfirmed(at).Begin(reader.node, frame.CutGrant)
		o.Bytes = grant.AppendWire(o.Bytes)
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
	if q.Census && q.Opens() {
		reply.Listed = h.groups.unfinishedForAll()
	} else if q.Census {
		h.keepCensus(q)
	}
	if from == h.seats.Self() {
		h.replyToOwnCut(reply, q.Census)
		return
	}
	if q.Opens() && h.SharesCuts() {
		h.relay.NoteOthersCut(h.timing())
	}
	o := h.onceConfirmed(reply.Clock).Begin(from, frame.CutReply)
	o.Bytes = reply.AppendWire(o.Bytes)
}

// replyToOwnCut need not wait for the clock to be confirmed, since a read and a grant both do. But a census is in use before either.
func (h *Host) replyToOwnCut(reply cut.Reply, census bool) {
	deliver := func() { h.cuts.OnReply(h.seats.Self(), &reply, h.timing()) }
	if census && reply.Clock != 0 && !h.store.Confirmed(reply.Clock) {
		h.thenAfterSync(deliver)
	} else {
		h.later = append(h.later, deliver)
	}
}

// onceConfirmed returns frames that leave once no crash can make this node stamp at or below a time, which may be zero.
func (h *Host) onceConfirmed(t hlc.Timestamp) *frame.Outboxes {
	if t == 0 || h.store.Confirmed(t) {
		return &h.outboxes
	}
	return &h.afterSync().frames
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
