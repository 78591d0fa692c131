// Package rawnode is the one place that touches etcd raft, which decides every election, append and commit.
//
// Kindred ticks no node and sends no heartbeat for a group, and it wakes a group without an
// election. For that it relies on behaviour that raft has and does not promise. Each such
// reliance is a method here, with a test that fails if an upgrade of raft takes it away.
package rawnode

import (
	"iter"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// State is one seat's stored state in a group.
type State struct {
	Seat  seating.Seat
	Seats int
	Term  uint64
	Vote  seating.Seat
	// Lead is who leads Term, if that is known.
	Lead    seating.Seat
	Applied raftlog.Position
}

// Log is a group as it is stored. It must show each Ready before the next call of the Node.
type Log interface {
	RaftState() State
	// FirstIndex is that of the oldest entry that can be read, if there are any.
	FirstIndex() uint64
	LastIndex() uint64
	// RaftTerm also takes the index before the first.
	RaftTerm(index uint64) uint64
	RaftEntry(index uint64) raftlog.Entry
}

// Node is raft at work for one seat of one group. Its caller takes a Ready, stores it, and then calls Release.
type Node struct {
	raw  *raft.RawNode
	log  Log
	pool *Pool
	// Raft sees the group's index i as base+i. See Pool.
	base uint64
	// startTerm is the term that the RawNode was made at.
	startTerm uint64

	// role and lead are as of the last Ready, and unsent are its messages.
	role   raft.StateType
	lead   seating.Seat
	unsent []*raftpb.Message
	// reused is set for a node that has served another group. resumed lasts from a resumption to the next Ready.
	reused, resumed bool
}

func (n *Node) unshift(index uint64) uint64 { return max(index, n.base) - n.base }

// stepLocal steps a message that no seat sent. Having no term, it passes raft's check of terms.
func (n *Node) stepLocal(kind raftpb.MessageType, from seating.Seat) error {
	return n.raw.Step(&raftpb.Message{Type: &kind, From: new(uint64(from))})
}

func (n *Node) stepFromOthers(kind raftpb.MessageType) error {
	state := n.log.RaftState()
	for seat := seating.FirstSeat; int(seat) <= state.Seats; seat++ {
		if seat == state.Seat {
			continue
		}
		if err := n.stepLocal(kind, seat); err != nil {
			return err
		}
	}
	return nil
}

// Step gives raft a message from another seat. It keeps no part of m.
func (n *Node) Step(m *Message) error { return n.raw.Step(n.toRaft(m)) }

// Campaign stands for election.
func (n *Node) Campaign() error { return n.raw.Campaign() }

// Propose appends entries to a leader's log, and returns the index of the first.
// The node must have no Ready, unless it has only just been attached.
func (n *Node) Propose(data [][]byte) (first uint64, err error) {
	entries := make([]*raftpb.Entry, len(data))
	for i := range data {
		entries[i] = &raftpb.Entry{Data: data[i]}
	}
	first = n.log.LastIndex() + 1
	if err := n.raw.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), Entries: entries}); err != nil || !n.resumed {
		return first, err
	}
	// A leader's first entry is an empty one, and raft would send no more until that was
	// acknowledged. A reply to a heartbeat unpauses it, and claims nothing.
	return first + 1, n.stepFromOthers(raftpb.MsgHeartbeatResp)
}

// Resend makes a leader send a seat again whatever that has not acknowledged. Raft goes back
// to the last acknowledged entry of a seat that is unreachable, and sends once it hears from it.
func (n *Node) Resend(to seating.Seat) error {
	n.raw.ReportUnreachable(uint64(to))
	return n.stepLocal(raftpb.MsgHeartbeatResp, to)
}

// LearnCommit tells a follower that an entry in its log is committed, by forging
// a heartbeat from its leader. It reports false for a node in another role.
func (n *Node) LearnCommit(index uint64) (learned bool, err error) {
	if n.role != raft.StateFollower {
		return false, nil
	}
	return true, n.raw.Step(n.toRaft(&Message{Kind: Kind(raftpb.MsgHeartbeat), Peer: n.lead, Commit: index}))
}

// TransferEnded must follow each outgoing Transfer, or raft sends that seat nothing more.
func (n *Node) TransferEnded(to seating.Seat, delivered bool) {
	status := raft.SnapshotFailure
	if delivered {
		status = raft.SnapshotFinish
	}
	n.raw.ReportSnapshot(uint64(to), status)
}

// Reused reports whether the node takes its followers' progress on trust. It would
// then ignore one that has less than was assumed, so it is no good for a retry.
func (n *Node) Reused() bool { return n.reused }

// Ready is what raft wants stored and applied.
type Ready struct {
	// Term and Vote are zero unless either, or the commit index, has changed.
	Term uint64
	Vote seating.Seat
	// Lead is who raft takes to lead, or 0.
	Lead seating.Seat
	// State, if set, is a transfer that raft has accepted in place of the log.
	State *Transferred
	// Entries, which are the caller's to keep, replace all those after the index After.
	After   uint64
	Entries []raftlog.Entry

	committed []*raftpb.Entry
	base      uint64
}

// Committed yields the entries to apply. They may include some of Entries. They reach the commit
// index, so no message tells of a commit that its sender has not applied.
func (r *Ready) Committed() iter.Seq2[uint64, raftlog.Entry] {
	return func(yield func(uint64, raftlog.Entry) bool) {
		for _, e := range r.committed {
			if !yield(e.GetIndex()-r.base, raftlog.Entry{Term: e.GetTerm(), Data: e.GetData()}) {
				return
			}
		}
	}
}

// Committed returns the commit index, which the next Ready will apply up to.
func (n *Node) Committed() uint64 { return n.unshift(n.raw.BasicStatus().GetCommit()) }

// HasReady reports whether raft has anything to store, apply or send.
func (n *Node) HasReady() bool { return n.raw.HasReady() }

// Ready returns the next work. The node keeps its messages for Release.
func (n *Node) Ready() Ready {
	from := n.raw.Ready()
	if from.SoftState != nil {
		n.role, n.lead = from.RaftState, seating.Seat(from.Lead)
	}
	n.unsent = from.Messages
	if n.resumed {
		n.unsent, n.resumed = withoutSuperseded(n.unsent), false
	}
	r := Ready{Term: from.GetTerm(), Vote: seating.Seat(from.GetVote()), Lead: n.lead, committed: from.CommittedEntries, base: n.base}
	if from.Snapshot != nil {
		at := from.Snapshot.GetMetadata()
		r.State = &Transferred{raftlog.Position{Term: at.GetTerm(), Index: n.unshift(at.GetIndex())}, from.Snapshot.GetData()}
	}
	if len(from.Entries) > 0 {
		r.After = n.unshift(from.Entries[0].GetIndex()) - 1
		r.Entries = appendEntries(make([]raftlog.Entry, 0, len(from.Entries)), from.Entries)
	}
	return r
}

// withoutSuperseded drops each append that a later one repeats. A resumed leader would otherwise send every command twice:
//
//  1. It sends its first, empty entry. Unpaused, it sends that again with the command.
//  2. The reply to the first append arrives, and says that the follower lacks the command.
func withoutSuperseded(messages []*raftpb.Message) (kept []*raftpb.Message) {
	for i, m := range messages {
		if !slices.ContainsFunc(messages[i+1:], func(later *raftpb.Message) bool {
			return m.GetType() == raftpb.MsgApp && later.GetType() == raftpb.MsgApp && later.GetTo() == m.GetTo() && later.GetIndex() == m.GetIndex()
		}) {
			kept = append(kept, m)
		}
	}
	return kept
}

// SendAppends passes on the appends of the last Ready, each valid during the call. Its entries need
// not be durable yet, since raft counts a leader's own copy only at Release. But see Pool.Attach.
func (n *Node) SendAppends(send func(*Message)) {
	n.unsent = slices.DeleteFunc(n.unsent, func(m *raftpb.Message) bool {
		if m.GetType() != raftpb.MsgApp {
			return false
		}
		n.pass(m, send)
		return true
	})
}

// Release passes on the rest of the last Ready's messages, and lets raft go on. Whatever that Ready stored must be durable.
func (n *Node) Release(send func(*Message)) {
	for _, m := range n.unsent {
		if m.GetType() != raftpb.MsgHeartbeatResp { // That would answer LearnCommit.
			n.pass(m, send)
		}
	}
	n.unsent = nil
	n.raw.Advance(raft.Ready{}) // It remembers the Ready, and ignores the argument.
}

func (n *Node) pass(m *raftpb.Message, send func(*Message)) {
	out := &n.pool.outgoing
	n.fromRaft(m, out)
	send(out)
	clear(out.Entries)
}
