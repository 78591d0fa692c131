package rawnode

import (
	"bytes"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Kind is the type of a Raft message. Its values are etcd's.
type Kind uint8

// The kinds that callers tell apart.
const (
	Append      = Kind(raftpb.MsgApp)
	AppendReply = Kind(raftpb.MsgAppResp)
	PreVote     = Kind(raftpb.MsgPreVote)
	Vote        = Kind(raftpb.MsgVote)
	// Transfer, going out, says that a seat is behind the log, and needs the group's state.
	// Coming in, it says that the state has arrived. It does not travel in frames.
	Transfer = Kind(raftpb.MsgSnap)
)

// IsReply reports whether a message answers another.
func (k Kind) IsReply() bool { return raft.IsResponseMsg(raftpb.MessageType(k)) }

// Message is a Raft message, with the group's own indexes.
type Message struct {
	Kind Kind
	// Peer is the seat that it is from or for. The frame says which, so it is not encoded.
	Peer seating.Seat
	Term uint64
	// LogTerm and Index name the entry before Entries, a candidate's last, or what a reply acknowledges.
	LogTerm, Index uint64
	Commit         uint64
	Reject         bool
	RejectHint     uint64
	Entries        []raftlog.Entry
	// State is set for an incoming Transfer.
	State *Transferred
}

// Transferred is a group's state as of an entry. Data is the caller's own, and comes back in a Ready if raft accepts it.
type Transferred struct {
	At   raftlog.Position
	Data []byte
}

// AppendWire appends the message to a frame.
func (m *Message) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, m.Kind)
	b = wire.AppendUint(b, m.Term)
	b = wire.AppendUint(b, m.LogTerm)
	b = wire.AppendUint(b, m.Index)
	b = wire.AppendUint(b, m.Commit)
	b = wire.AppendUint(b, m.RejectHint)
	b = wire.AppendBool(b, m.Reject)
	return raftlog.AppendEntries(b, m.Entries)
}

// ReadWire reads what AppendWire wrote. It reuses m.Entries, whose data points into the input.
func (m *Message) ReadWire(r *wire.Reader) {
	m.Kind = Kind(r.Uint())
	m.Term = r.Uint()
	m.LogTerm = r.Uint()
	m.Index = r.Uint()
	m.Commit = r.Uint()
	m.RejectHint = r.Uint()
	m.Reject = r.Bool()
	m.Entries = raftlog.ReadEntries(r, m.Entries[:0])
}

// toRaft makes raft's message and the numbers that it points to in one allocation.
func (n *Node) toRaft(m *Message) *raftpb.Message {
	out := &struct {
		raftpb.Message
		kind                                     raftpb.MessageType
		from, term, logTerm, index, commit, hint uint64
		reject                                   bool
	}{
		kind: raftpb.MessageType(m.Kind), from: uint64(m.Peer), term: m.Term, logTerm: m.LogTerm,
		index: n.base + m.Index, commit: n.base + m.Commit, hint: n.base + m.RejectHint, reject: m.Reject,
	}
	out.Type, out.From, out.Term, out.LogTerm = &out.kind, &out.from, &out.term, &out.logTerm
	out.Index, out.Commit, out.RejectHint, out.Reject = &out.index, &out.commit, &out.hint, &out.reject
	out.Entries = make([]*raftpb.Entry, len(m.Entries))
	for i, e := range m.Entries {
		// A copy, or one entry kept for a slow seat would keep the whole frame in memory.
		out.Entries[i] = raftEntry(e.Term, out.index+uint64(i)+1, bytes.Clone(e.Data))
	}
	if m.State != nil {
		out.Snapshot = n.snapshotAt(m.State.At)
		out.Snapshot.Data = m.State.Data
	}
	return &out.Message
}

// fromRaft fills in a message, reusing its Entries.
func (n *Node) fromRaft(m *raftpb.Message, out *Message) {
	*out = Message{
		Kind: Kind(m.GetType()), Peer: seating.Seat(m.GetTo()), Term: m.GetTerm(), LogTerm: m.GetLogTerm(),
		Index: n.unshift(m.GetIndex()), Commit: n.unshift(m.GetCommit()), Reject: m.GetReject(), RejectHint: n.unshift(m.GetRejectHint()),
		Entries: appendEntries(out.Entries[:0], m.GetEntries()),
	}
}

func appendEntries(onto []raftlog.Entry, entries []*raftpb.Entry) []raftlog.Entry {
	for _, e := range entries {
		onto = append(onto, raftlog.Entry{Term: e.GetTerm(), Data: e.GetData()})
	}
	return onto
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
