package raftgroup

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// node is a raft.RawNode at work for a group, and its raft.Storage.
//
// Making a RawNode and resuming a term cost more than the write that needs
// them, so nodes are reused. One that has nothing in flight holds only its role,
// its term, its vote and one index: it suits any other group in the same state,
// once indexes are shifted. Raft sees the group's index i as base+i.
type node struct {
	*raft.RawNode
	host  *Host
	group *group
	base  uint64
	// role and lead are as of the last Ready.
	role raft.StateType
	lead Seat
	// startTerm is the term that the RawNode is made at.
	startTerm uint64
	// reused is set while raft takes the followers' progress on trust.
	reused bool
}

// firstBase keeps shifted indexes positive: no group's log will get this long.
const firstBase = 1 << 48

// spareKind is all that an idle node must have in common with its next group.
type spareKind struct {
	term             uint64
	seat, vote, lead Seat
}

type spares struct {
	byKind map[spareKind][]*node
	count  int
	usedAt time.Duration
}

func (g *group) spareKind() spareKind { return spareKind{g.Term, g.slot.seat, g.Vote, g.Lead} }

// atRest reports whether an idle node describes the group truly. For a leader
// that claims that every follower holds the whole log, which is all committed.
func (g *group) atRest() bool {
	if !g.drained() {
		return false
	}
	if !g.leads() {
		return true
	}
	for seat := range g.slot.others {
		if g.lacks(seat) {
			return false
		}
	}
	return g.Applied.Term == g.Term
}

// rouse gives the group a node, in the role that its record gives it.
func (h *Host) rouse(g *group) *node {
	if g.node != nil {
		return g.node
	}
	h.Counters.Wakes.Add(1)
	kind := g.spareKind()
	switch idle := h.spares.byKind[kind]; {
	case len(idle) > 0 && g.atRest():
		n := idle[len(idle)-1]
		h.spares.byKind[kind] = idle[:len(idle)-1]
		h.spares.count--
		n.group, n.base, n.reused = g, n.base-g.Applied.Index, true
		g.node = n
	case g.leads():
		h.resume(g)
	default:
		h.makeNode(g, g.Term)
	}
	return g.node
}

// retire takes the node of a group that has come to rest. The node must have no Ready.
func (h *Host) retire(g *group) {
	n := g.node
	if !g.atRest() || g.sending != 0 || (n.role != raft.StateFollower && n.role != raft.StateLeader) {
		return
	}
	if n.role == raft.StateLeader {
		level := true
		n.WithProgress(func(_ uint64, _ raft.ProgressType, p tracker.Progress) {
			level = level && p.State == tracker.StateReplicate && p.Match == n.base+g.Applied.Index
		})
		if !level {
			return
		}
	}
	g.node = nil
	if h.spares.count < h.Limits.SpareNodes {
		if h.spares.byKind == nil {
			h.spares.byKind = map[spareKind][]*node{}
		}
		n.group, n.base = nil, n.base+g.Applied.Index
		kind := g.spareKind()
		h.spares.byKind[kind] = append(h.spares.byKind[kind], n)
		h.spares.count, h.spares.usedAt = h.spares.count+1, h.now
	}
}

func (h *Host) makeNode(g *group, term uint64) *node {
	n := &node{host: h, group: g, base: firstBase, startTerm: term}
	var err error
	// Nothing ticks the node. Elections and retries come from our own timers, which a seed replays.
	n.RawNode, err = raft.NewRawNode(&raft.Config{
		ID: uint64(g.slot.seat), Storage: n, Applied: n.base + g.Applied.Index, Logger: quietLogger{},
		ElectionTick: 2, HeartbeatTick: 1, PreVote: true, DisableProposalForwarding: true,
		MaxSizePerMsg: uint64(h.Limits.MessageBytes), MaxInflightMsgs: 64, MaxInflightBytes: 8 * uint64(h.Limits.MessageBytes),
	})
	check(err)
	g.node = n
	return n
}

// resume makes the seat that won the group's term its leader again, by replaying
// the election from the term before. No other seat can have won that term. It is
// safe only because a leader sends no entry that it has not synced, so that it
// can never put a second entry at one position.
func (h *Host) resume(g *group) {
	n := h.makeNode(g, g.Term-1)
	n.stepLocal(raftpb.MsgTimeoutNow, 0)
	n.Advance(n.Ready()) // Counts our own vote, and discards the requests for the others.
	for seat := range g.slot.others {
		n.stepLocal(raftpb.MsgVoteResp, seat)
	}
	n.role, n.lead = raft.StateLeader, g.slot.seat
}

// stepLocal steps a message that this node makes up. Having no term, it passes raft's check of terms.
func (n *node) stepLocal(kind raftpb.MessageType, from Seat) {
	check(n.Step(&raftpb.Message{Type: &kind, From: new(uint64(from))}))
}

// unshift turns one of raft's indexes into the group's.
func (n *node) unshift(index uint64) uint64 { return max(index, n.base) - n.base }

func (n *node) confState() *raftpb.ConfState {
	voters := make([]uint64, len(n.group.slot.Seats))
	for i := range voters {
		voters[i] = uint64(i + 1)
	}
	return &raftpb.ConfState{Voters: voters, AutoLeave: new(false)}
}

func (n *node) snapshotAt(p Position) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{ConfState: n.confState(), Index: new(n.base + p.Index), Term: &p.Term}}
}

// InitialState implements raft.Storage.
func (n *node) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	g := n.group
	state := &raftpb.HardState{Term: &n.startTerm, Commit: new(n.base + g.Applied.Index)}
	if n.startTerm == g.Term {
		state.Vote = new(uint64(g.Vote))
	}
	return state, n.confState(), nil
}

// FirstIndex implements raft.Storage.
func (n *node) FirstIndex() (uint64, error) { return n.base + n.group.firstIndex(), nil }

// LastIndex implements raft.Storage.
func (n *node) LastIndex() (uint64, error) { return n.base + n.group.log.last().Index, nil }

// Term implements raft.Storage. Raft has checked the bounds.
func (n *node) Term(shifted uint64) (uint64, error) {
	switch g, index := n.group, shifted-n.base; {
	case g.log.covers(index):
		return g.log.position(index).Term, nil
	case index == g.kept.before.Index:
		return g.kept.before.Term, nil
	default:
		return n.host.entryAt(g, index).term, nil
	}
}

// Entries implements raft.Storage.
func (n *node) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	const overhead = 24
	var entries []*raftpb.Entry
	for index, size := lo, uint64(0); index < hi; index++ {
		e := n.host.entryAt(n.group, index-n.base)
		if size += uint64(len(e.data)) + overhead; size > maxSize && index > lo {
			break
		}
		entries = append(entries, raftEntry(e.term, index, e.data))
	}
	return entries, nil
}

// raftEntry makes an entry and the numbers that it points to in one allocation.
func raftEntry(term, index uint64, data []byte) *raftpb.Entry {
	e := &struct {
		raftpb.Entry
		term, index uint64
	}{term: term, index: index}
	e.Term, e.Index, e.Data = &e.term, &e.index, data
	return &e.Entry
}

// Snapshot implements raft.Storage. The rows are streamed apart from raft's message.
func (n *node) Snapshot() (*raftpb.Snapshot, error) { return n.snapshotAt(n.group.Applied), nil }

// quietLogger drops raft's commentary, which has no group's name in it.
type quietLogger struct{}

func (quietLogger) Debug(...any)                      {}
func (quietLogger) Debugf(string, ...any)             {}
func (quietLogger) Info(...any)                       {}
func (quietLogger) Infof(string, ...any)              {}
func (quietLogger) Warning(...any)                    {}
func (quietLogger) Warningf(string, ...any)           {}
func (quietLogger) Error(...any)                      {}
func (quietLogger) Errorf(string, ...any)             {}
func (quietLogger) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (quietLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (quietLogger) Panic(args ...any)                 { panic(fmt.Sprint(args...)) }
func (quietLogger) Panicf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
