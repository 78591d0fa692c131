package raftgroup

import (
	"bytes"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// message is a raft message with the numbers that it points to, in one allocation.
type message struct {
	raftpb.Message
	kind                                     raftpb.MessageType
	from, term, logTerm, index, commit, hint uint64
	reject                                   bool
	snapshotAt                               Position
}

func (h *Host) sendRaft(g *group, m *raftpb.Message) {
	n, to := g.node, Seat(m.GetTo())
	switch kind := m.GetType(); {
	case kind == raftpb.MsgHeartbeatResp: // It answers one of our own making.
		return
	case kind == raftpb.MsgSnap:
		h.sendSnapshot(g, to)
		return
	case !h.up(g.slot, to):
		return
	case kind == raftpb.MsgApp && len(m.GetEntries()) == 0 && g.attempts == 0:
		// It carries only the commit index. A notice does that with no reply, and can wait
		// for a ride. But a retry needs the reply, to learn where the follower's log ends.
		h.outboxes.notify(g.id, g.slot, to, noticeCommitted, g.Applied)
		return
	}
	o := h.outboxes.begin(g.slot.Node(to), peer.Replication, itemRaft)
	b := wire.AppendUint(appendAddress(o.items, g.id, g.slot), uint64(m.GetType()))
	b = wire.AppendUint(wire.AppendUint(b, m.GetTerm()), m.GetLogTerm())
	for _, index := range [...]uint64{m.GetIndex(), m.GetCommit(), m.GetRejectHint()} {
		b = wire.AppendUint(b, n.unshift(index))
	}
	b = wire.AppendUint(wire.AppendBool(b, m.GetReject()), len(m.GetEntries()))
	for _, e := range m.GetEntries() {
		b = wire.AppendBytes(wire.AppendUint(b, e.GetTerm()), e.GetData())
	}
	o.items = b
}

func (h *Host) onRaft(from peer.NodeID, r *wire.Reader) {
	to := readAddress(r)
	m := &message{
		kind: raftpb.MessageType(r.Uint()), term: r.Uint(), logTerm: r.Uint(),
		index: r.Uint(), commit: r.Uint(), hint: r.Uint(), reject: r.Bool(),
	}
	m.Entries = make([]*raftpb.Entry, r.Count())
	for i := range m.Entries {
		// A copy, or one entry kept for a slow seat would pin the whole frame.
		m.Entries[i] = raftEntry(r.Uint(), m.index+uint64(i)+1, bytes.Clone(r.Bytes()))
	}
	g, s, seat := h.resolve(from, to)
	if seat == 0 || r.Err() != nil {
		return
	}
	// A reply means nothing once the node that asked has gone.
	if raft.IsResponseMsg(m.kind) && (g == nil || g.node == nil) {
		return
	}
	if g == nil {
		g = h.load(ID(to.group), s)
	}
	m.from = uint64(seat)
	h.step(g, m)
}

// step gives raft a message from another seat. Its indexes are the group's own.
func (h *Host) step(g *group, m *message) {
	if g.Installing != 0 {
		return
	}
	h.observe(g, m)
	if g.node == nil && g.leads() && m.term > g.Term && m.kind != raftpb.MsgPreVote {
		h.makeNode(g, g.Term) // Resuming a term that is over would only lengthen the log.
	}
	n := h.rouse(g)
	m.index, m.commit, m.hint = m.index+n.base, m.commit+n.base, m.hint+n.base
	for _, e := range m.Entries {
		*e.Index += n.base
	}
	if m.Snapshot != nil {
		m.Snapshot.Metadata = n.snapshotAt(m.snapshotAt).GetMetadata()
	}
	m.Type, m.From, m.Term, m.LogTerm = &m.kind, &m.from, &m.term, &m.logTerm
	m.Index, m.Commit, m.RejectHint, m.Reject = &m.index, &m.commit, &m.hint, &m.reject
	check(n.Step(&m.Message))
	h.stir(g)
}

// observe notes what a message shows of the other seats.
func (h *Host) observe(g *group, m *message) {
	switch seat := Seat(m.from); m.kind {
	case raftpb.MsgAppResp:
		if m.term == g.Term && !m.reject && m.index > g.seatMatched[seat] {
			g.seatMatched[seat] = m.index
			g.silent.remove(seat)
			g.restoring.remove(seat)
			h.progressed(g)
		}
	case raftpb.MsgApp:
		g.wanted = g.wanted && m.term < g.Term
	case raftpb.MsgPreVote, raftpb.MsgVote:
		switch {
		case m.term <= g.Term:
		case Position{m.logTerm, m.index}.Before(g.log.last()):
			// The candidate cannot win against this log, so the work falls to us.
			h.demand(g)
		default:
			g.campaignAt = max(g.campaignAt, h.now+h.electionTime())
		}
	default:
	}
}
