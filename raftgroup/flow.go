package raftgroup

import (
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/flow"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// sendAppend sends an append if its link has room. If not, the group's own retries bring it back, at no cost to the link.
func (h *Host) sendAppend(g *group, m *rawnode.Message) {
	const overhead = 32
	size := overhead + len(g.ID)
	for i := range m.Entries {
		size += len(m.Entries[i].Data)
	}
	to := g.slot.Node(m.Peer)
	end, ok := h.windows.Reserve(to, size, g.lastAppend[m.Peer])
	if ok {
		g.lastAppend[m.Peer] = end
		o := h.outboxes.BeginOn(to, end.Lane, frame.Raft)
		o.Bytes = m.AppendWire(addressOf(g.ID, g.slot).AppendWire(o.Bytes))
	}
}

// queuedFor returns the seats whose last append may only be waiting in a queue, and so must not be resent.
func (h *Host) queuedFor(g *group) (seats seating.SeatSet) {
	for seat := range g.slot.Others {
		if h.windows.Carrying(g.slot.Node(seat), g.lastAppend[seat]) {
			seats.Add(seat)
		}
	}
	return seats
}

// sendMarks comes last in a round.
func (h *Host) sendMarks() {
	for to, mark := range h.windows.Due(h.now(), h.config.Endpoint.Up) {
		o := h.outboxes.BeginOn(to, mark.Lane, frame.Mark)
		o.Bytes = mark.AppendWire(o.Bytes)
	}
}

// onMark returns a mark behind the acknowledgements of the appends that came before it.
func (h *Host) onMark(from peer.NodeID, mark flow.Mark) {
	o := h.afterSync().frames.Begin(from, frame.MarkReturned)
	o.Bytes = mark.AppendWire(o.Bytes)
}
