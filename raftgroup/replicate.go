package raftgroup

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
)

// serve runs raft for a group until there is nothing left to do or the group must wait for the disk.
func (h *Host) serve(g *group) {
	for !g.blocked() && !h.retired.Has(g.ID) {
		if g.node != nil && g.node.HasReady() {
			if h.holdBack(g) {
				break
			}
			h.takeReady(g)
			continue
		}
		// With no Ready outstanding, the record and the tail are raft's true state.
		if h.commitLearned(g) || h.serveQueue(g) {
			continue
		}
		if g.node != nil && g.atRest() && g.peers.Transferring() == 0 && h.nodes.Detach(g.node, h.now()) {
			g.node = nil
		}
		break
	}
	h.releaseReaders(g)
	loop.Must(h.store.FlushIfLarge())
}

// attachNode gives the group a raft node, unless it has one.
func (h *Host) attachNode(g *group) *rawnode.Node {
	if g.node == nil {
		h.Counters.Wakes.Add(1)
		var err error
		g.node, err = h.nodes.Attach(g, g.atRest())
		loop.Must(err)
	}
	return g.node
}

// commitLearned tells raft of a commit that this seat heard of outside Raft, and reports whether it did.
func (h *Host) commitLearned(g *group) bool {
	if !g.Applied.Before(g.committed) || !g.Log.Contains(g.committed) || g.leads() {
		return false
	}
	learned, err := h.attachNode(g).LearnCommit(g.committed.Index)
	loop.Must(err)
	return learned
}

func (h *Host) takeReady(g *group) {
	ready, led := g.node.Ready(), g.leads() // A leader may commit and then be deposed, within one Ready.
	voted := h.saveVote(g, &ready)
	mustSync := voted
	if ready.State != nil {
		h.beginInstall(g, ready.State)
		mustSync = true
	}
	if len(ready.Entries) > 0 {
		g.Write(g.Log.Position(ready.After), ready.Entries)
		g.retry.Progressed(h.now())
		mustSync = true
	}
	if mustSync {
		h.store.RequestSync() // Applying may flush, and no stamp may reach the store ahead of the clock's bound.
	}
	for index, e := range ready.Committed() {
		if (led || g.leads()) && g.slot.Index != SystemSlot {
			h.holds.NoteApplied(e.Stamp())
		}
		h.apply(g, index, e)
	}
	if !mustSync {
		h.release(g)
		return
	}
	if g.leads() && !voted {
		h.sendAhead(g)
	}
	h.releaseAfterSync(g)
}

// saveVote records a new term, vote or leader, and reports whether it must be synced.
func (h *Host) saveVote(g *group, ready *rawnode.Ready) (mustSync bool) {
	if ready.Term != 0 && (ready.Term != g.Term || ready.Vote != g.Vote) {
		if ready.Term != g.Term {
			g.Lead = 0
			g.peers.ForgetMatched()
			g.queue.TermEnded(&h.scratch.replies)
			h.sendReplies(g)
			h.dismissClaims(g.ID)
		}
		g.Term, g.Vote, mustSync = ready.Term, ready.Vote, true
		g.MarkDirty()
	}
	if ready.Lead != 0 && ready.Lead != g.Lead {
		g.Lead = ready.Lead
		g.retry.CancelCatchUp()
		g.MarkDirty()
	}
	return mustSync
}

func (h *Host) apply(g *group, index uint64, e raftlog.Entry) {
	at := Position{Term: e.Term, Index: index}
	// A gap would make this replica differ from its peers without any symptom.
	if index != g.Applied.Index+1 {
		panic(fmt.Sprintf("group %q: applying %v after %v", g.ID, at, g.Applied))
	}
	var applied Applied
	if command := e.Command(); len(command) > 0 {
		loop.Must(g.FlushRows())
		h.watermarks.Change(g.ID)
		var err error
		if applied, err = h.config.Machine.Apply(h.store.Batch(), g.ID, g.State, e.Stamp(), command, g.queue.Awaits(index)); err != nil {
			loop.Must(fmt.Errorf("apply entry %d of group %q: %w", index, g.ID, err))
		}
		g.State = applied.State
		g.NoteRowsStaged()
	}
	h.source.Applied(g.ID, g.slot.Index, g.Applied, e)
	g.Applied, g.unannounced = at, true
	g.MarkDirty()
	g.retry.Progressed(h.now())
	g.queue.Applied(at, applied.Result, applied.Charged, &h.scratch.replies)
	h.sendReplies(g)
	h.serveCaptures(g)
}

// release sends the messages of the group's last Ready, and lets raft go on.
func (h *Host) release(g *group) {
	if g.node != nil {
		g.node.Release(func(m *rawnode.Message) { h.sendRaft(g, m) })
	}
}

func (h *Host) sendRaft(g *group, m *rawnode.Message) {
	switch {
	case m.Kind == rawnode.Transfer:
		h.beginTransfer(g, m.Peer)
	case !g.reaches(m.Peer):
	case m.Kind == rawnode.Append && len(m.Entries) == 0 && !g.retry.Retrying():
		// It carries only the commit index. A notice does that with no reply, and can wait
		// for a ride. But a retry needs the reply, to learn where the follower's log ends.
		h.notify(g, m.Peer, progress.Committed)
	case m.Kind == rawnode.Append:
		h.sendAppend(g, m)
	default:
		o := h.outboxes.Begin(g.slot.Node(m.Peer), frame.Raft)
		o.Bytes = m.AppendWire(addressOf(g.ID, g.slot).AppendWire(o.Bytes))
	}
}

func (h *Host) onRaft(from peer.NodeID, to frame.Address, m *rawnode.Message) {
	g, s := h.groups.find(to.Group)
	m.Peer = s.Sender(from, to.Group, to.Epoch)
	// A reply means nothing once the node that asked has gone.
	if m.Peer == 0 || (m.Kind.IsReply() && (g == nil || g.node == nil)) {
		return
	}
	if g == nil {
		g = h.groups.load(to.Group, s)
	}
	h.step(g, m)
}

// step gives raft a message from another seat.
func (h *Host) step(g *group, m *rawnode.Message) {
	if g.Installing != 0 || h.retired.Has(g.ID) {
		return
	}
	h.observe(g, m)
	if g.node == nil && g.leads() && m.Term > g.Term && m.Kind != rawnode.PreVote {
		// Resuming a term that is over would only lengthen the log.
		var err error
		g.node, err = h.nodes.NewFollower(g)
		loop.Must(err)
	}
	loop.Must(h.attachNode(g).Step(m))
	h.groups.schedule(g)
}

// observe notes what a message shows of the other seats.
func (h *Host) observe(g *group, m *rawnode.Message) {
	switch m.Kind {
	case rawnode.AppendReply:
		if m.Term == g.Term && !m.Reject && g.peers.NoteMatched(m.Peer, m.Index) {
			g.retry.Acknowledged(m.Peer, h.now())
		}
	case rawnode.Append:
		if m.Term >= g.Term {
			g.retry.CancelCatchUp()
		}
	case rawnode.PreVote, rawnode.Vote:
		switch {
		case m.Term <= g.Term:
		case Position{Term: m.LogTerm, Index: m.Index}.Before(g.Log.Last()):
			g.retry.RequestCatchUp() // The candidate cannot win against this log, so the work falls to us.
		default:
			g.retry.YieldToCandidate(h.timing())
		}
	}
}
