package raftgroup

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/cut"
	"github.com/kindred-db/kindred/raftgroup/internal/flow"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// scratch has the values whose buffers are reused from one message to the next.
type scratch struct {
	raft    rawnode.Message
	probe   read.Probe
	reply   read.Reply
	replies proposal.Replies
}

// receive runs on the network's task.
func (h *Host) receive(from peer.NodeID, data []byte) {
	h.loop.PostFrame(func() { h.readFrame(from, data) }, len(data))
}

func (h *Host) readFrame(from peer.NodeID, data []byte) {
	r := wire.NewReader(data)
	for r.More() {
		var to frame.Address
		switch frame.Kind(r.Uint()) {
		case frame.Raft:
			m := &h.scratch.raft
			to.ReadWire(r)
			m.ReadWire(r)
			if r.Err() == nil {
				h.onRaft(from, to, m)
			}
			clear(m.Entries)
		case frame.Notice:
			var n progress.Notice
			to.ReadWire(r)
			n.ReadWire(r)
			if r.Err() == nil {
				h.onNotice(from, to, n)
			}
		case frame.Submission:
			var sub proposal.Submission
			to.ReadWire(r)
			sub.ReadWire(r)
			if r.Err() == nil {
				h.onSubmission(from, to, sub)
			}
		case frame.Answer:
			var a proposal.Answer
			a.ReadWire(r)
			if r.Err() == nil {
				h.onAnswer(from, &a)
			}
		case frame.Probe:
			h.scratch.probe.ReadWire(r)
			if r.Err() == nil {
				h.onProbe(from, &h.scratch.probe)
			}
		case frame.ProbeReply:
			h.scratch.reply.ReadWire(r)
			if r.Err() == nil {
				h.onProbeReply(from, &h.scratch.reply)
			}
		case frame.Mark:
			var mark flow.Mark
			mark.ReadWire(r)
			if r.Err() == nil {
				h.onMark(from, mark)
			}
		case frame.MarkReturned:
			var mark flow.Mark
			mark.ReadWire(r)
			if r.Err() == nil {
				h.windows.Confirm(from, mark)
			}
		case frame.CutRequest:
			var q cut.Request
			q.ReadWire(r)
			if r.Err() == nil {
				h.onCutRequest(from, &q)
			}
		case frame.CutReply:
			var reply cut.Reply
			reply.ReadWire(r)
			if r.Err() == nil {
				h.cuts.OnReply(from, &reply, h.timing())
			}
		case frame.CutOrder:
			var order cut.Order
			order.ReadWire(r)
			if r.Err() == nil {
				h.onCutOrder(from, order)
			}
		case frame.CutGrant:
			var grant cut.Grant
			grant.ReadWire(r)
			if r.Err() == nil {
				h.relay.OnGrant(grant, h.timing())
			}
		default:
			r.Fail()
		}
	}
	if err := r.Err(); err != nil {
		h.config.Log.Warn(fmt.Sprintf("dropped the rest of a frame: %v", err), "peer", from)
	}
}

func addressOf(id ID, s *seating.Local) *frame.Address {
	return &frame.Address{Group: id, Epoch: s.Epoch}
}

func sendNotice(frames *frame.Outboxes, id ID, s *seating.Local, to Seat, kind progress.NoticeKind, applied Position) {
	o := frames.BeginLazily(s.Node(to), frame.Notice)
	n := progress.Notice{Kind: kind, Applied: applied}
	o.Bytes = n.AppendWire(addressOf(id, s).AppendWire(o.Bytes))
}

// notify tells a seat how far this one has applied.
func (h *Host) notify(g *group, to Seat, kind progress.NoticeKind) {
	sendNotice(&h.outboxes, g.ID, g.slot, to, kind, g.Applied)
}
