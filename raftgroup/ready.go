package raftgroup

import (
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// serve is a group's turn in a round. It runs raft until there is nothing left
// to do or the group must wait for the disk.
func (h *Host) serve(g *group) {
	for !g.blocked() {
		if g.node != nil && g.node.HasReady() {
			h.takeReady(g)
			continue
		}
		// With no Ready outstanding, the record and the tail are raft's true state.
		if h.commitKnown(g) || h.serveWaiting(g) {
			continue
		}
		if g.node != nil {
			h.retire(g)
		}
		break
	}
	h.releaseReaders(g)
}

// commitKnown tells raft of a commit that this seat heard of outside Raft.
func (h *Host) commitKnown(g *group) bool {
	if !g.Applied.Before(g.committed) || !g.log.holds(g.committed) || g.leads() {
		return false
	}
	n := h.rouse(g)
	if n.role != raft.StateFollower {
		return false
	}
	check(n.Step(&raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), From: new(uint64(n.lead)), Commit: new(n.base + g.committed.Index)}))
	return true
}

func (h *Host) takeReady(g *group) {
	n := g.node
	ready := n.Ready()
	if ready.SoftState != nil {
		n.role, n.lead = ready.RaftState, Seat(ready.Lead)
	}
	mustSync := h.saveVote(g, ready.HardState)
	if ready.Snapshot != nil {
		h.beginInstall(g, Position{ready.Snapshot.GetMetadata().GetTerm(), n.unshift(ready.Snapshot.GetMetadata().GetIndex())}, ready.Snapshot.GetData())
		mustSync = true
	}
	if len(ready.Entries) > 0 {
		entries := make([]entry, len(ready.Entries))
		for i, e := range ready.Entries {
			entries[i] = entry{term: e.GetTerm(), data: e.GetData()}
		}
		h.journal.write(g, g.log.position(n.unshift(ready.Entries[0].GetIndex())-1), entries)
		h.progressed(g)
		mustSync = true
	}
	if mustSync {
		h.afterSync() // Applying may flush, and no stamp may reach the store ahead of the clock's bound.
	}
	for _, e := range ready.CommittedEntries {
		h.apply(g, Position{e.GetTerm(), n.unshift(e.GetIndex())}, e.GetData())
	}

	g.held = ready.Messages
	if mustSync {
		// Raft would let a leader's appends go first. A leader that resumes its term may not.
		g.syncing = true
		gen := h.afterSync()
		gen.groups = append(gen.groups, g)
		return
	}
	h.release(g)
}

// saveVote records a new term, vote or leader, and reports whether it must be synced.
func (h *Host) saveVote(g *group, state *raftpb.HardState) (mustSync bool) {
	if state != nil && (state.GetTerm() != g.Term || Seat(state.GetVote()) != g.Vote) {
		if state.GetTerm() != g.Term {
			g.Lead, g.gate, g.seatMatched = 0, nil, [MaxSeats + 1]uint64{}
			h.losePending(g)
		}
		g.Term, g.Vote, mustSync = state.GetTerm(), Seat(state.GetVote()), true
		h.touch(g)
	}
	if lead := g.node.lead; lead != 0 && lead != g.Lead {
		g.Lead, g.wanted = lead, false
		h.touch(g)
	}
	return mustSync
}

// release sends the messages of the group's last Ready, and lets raft go on.
func (h *Host) release(g *group) {
	for _, m := range g.held {
		h.sendRaft(g, m)
	}
	g.held = nil
	if g.node != nil {
		g.node.Advance(raft.Ready{})
	}
}

func (h *Host) apply(g *group, at Position, data []byte) {
	// A gap would make this replica differ from its peers without any symptom.
	if at.Index != g.Applied.Index+1 {
		panic(fmt.Sprintf("group %q: applying %v after %v", g.id, at, g.Applied))
	}
	var applied Applied
	if len(data) > stampSize {
		if g.appliedIn == h.store.flushes {
			h.flush() // The state machine reads the store, not the batch.
		}
		var err error
		if applied, err = h.Machine.Apply(h.store.batch, g.id, g.State, stampOf(data), data[stampSize:]); err != nil {
			check(fmt.Errorf("apply entry %d of group %q: %w", at.Index, g.id, err))
		}
		g.State, g.appliedIn = applied.State, h.store.flushes
	}
	g.Applied, g.unannounced = at, true
	h.touch(g)
	h.progressed(g)
	h.answerPending(g, at, applied)
	h.serveCaptures(g)
}
