// Package raftgroup hosts millions of Raft groups on one node. It knows bytes,
// not entities.
//
// A group is awake only while it has work. Asleep it is one record on disk, and
// before its first write not even that: every seat assumes that an unknown group
// is at term 1, led by seat 1. The seat that led a term resumes it on waking, so
// an ordinary write never waits for an election.
//
// One loop owns every awake group. A round of the loop shares one
// batch, one sync and one frame to each peer among all the groups that it served.
package raftgroup

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// ID names a group.
type ID string

// Position names a log entry. Among committed entries, the later one is the greater.
type Position struct {
	Term  uint64 `json:"Term"`
	Index uint64 `json:"Index"`
}

// Before reports whether p is less advanced than q. The term decides first: a
// long log from an old term does not hold a short one from a newer term.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Index, q.Index)) < 0
}

var (
	// ErrUnreachable means that a majority of the group's seats is out of reach.
	ErrUnreachable = dberr.Sentinel(dberr.Unavailable, "raftgroup.unreachable", "this node cannot reach a majority of the replicas; try another node")
	// ErrStopped means that the host is stopping.
	ErrStopped = dberr.Sentinel(dberr.Unavailable, "raftgroup.stopped", "this node is stopping; try another node")
	// ErrNotHeld means that this node has no seat in the group's slot.
	ErrNotHeld = dberr.Sentinel(dberr.Unavailable, "raftgroup.not_held", "this node holds no replica of the entity group")
	// ErrNoTurn means that the leader's Gate kept a proposal waiting past its patience.
	ErrNoTurn = dberr.Sentinel(dberr.Aborted, "raftgroup.no_turn", "the group's commit rate left no turn")
)

// StateMachine is what the groups replicate. Apply and Import run on the loop,
// and see in the store everything that was staged for the group before.
type StateMachine interface {
	// Apply stages the effect of a committed command. The effect may depend only
	// on the arguments and the group's replicated rows. An error stops the node.
	Apply(w kv.Writer, group ID, state []byte, stamp hlc.Timestamp, command []byte) (Applied, error)
	// Flushing may stage last rows in a batch that is about to be committed.
	Flushing(w kv.Writer)
	// Flushed says that all that was staged is now visible in the store.
	Flushed()
	// Export returns about limit bytes of a group's rows from a cursor, which is
	// nil at first. The next cursor is nil after the last chunk.
	Export(r kv.Reader, group ID, cursor []byte, limit int) (chunk, next []byte, err error)
	// Import makes the part of a group that a chunk covers equal to the chunk.
	// It does a bounded amount of work, and is called again until it is done.
	Import(w kv.Writer, group ID, chunk []byte) (done bool, err error)
	// Replace is Import for a group that no client reads here. held has the rows
	// that are stored, or is nil if there are none. A nil chunk erases the group.
	Replace(w kv.Writer, held kv.Reader, group ID, chunk []byte) (done bool, err error)
	// Salvaged says that every row has come through Replace, and so has no history.
	Salvaged(w kv.Writer)
}

// Applied is what came of a command.
type Applied struct {
	// State replaces the group's state, a few bytes that are stored in its record.
	State []byte
	// Result goes back to the proposer.
	Result []byte
	// Charged says that the command used up the turn that it took from the Gate.
	Charged bool
}

// Gate limits how often a leader admits proposals to one group.
type Gate interface {
	// Take takes a turn and returns zero, or returns how long until there is one.
	Take(now time.Duration) (wait time.Duration)
	// Refund gives a turn back.
	Refund()
}

// Config is what a Host stands on.
type Config struct {
	Engine   kv.Engine
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Clock    *hlc.Clock
	Log      *slog.Logger
	Machine  StateMachine
	// NewGate makes a leader's gate from the group's state.
	NewGate func(state []byte) Gate
	// Fail is told, once, of the error that stopped the host.
	Fail   func(error)
	Limits Limits
	// Erasure, if set, is the latest one. Start carries it out, unless that has been done.
	Erasure *Erasure
	// Withheld, if set, says which groups a test keeps from a node. It must be the same on every node.
	Withheld func(node peer.NodeID, group ID) bool
}

// Limits bound a host's use of memory and disk. Tests shrink them to make rare paths common.
type Limits struct {
	// Linger is how long a quiet group waits to hear that a live seat has
	// applied its log, before it records a debt and sleeps.
	Linger time.Duration
	// JournalBytes is how far the journal may grow past an entry that is still needed.
	JournalBytes uint64
	// TailBytes is how much applied log a group keeps in memory for a slow seat.
	TailBytes int
	// PayloadBytes is how much log the node keeps on disk for absent seats. Past it they get snapshots.
	PayloadBytes uint64
	// MessageBytes is the size of an append message or a snapshot chunk.
	MessageBytes int
	// CatchUpGroups is how many groups may be catching a seat up at once.
	CatchUpGroups int
	// SpareNodes is how many idle raft nodes are kept for reuse.
	SpareNodes int
}

// DefaultLimits returns the limits of a real node.
func DefaultLimits() Limits {
	return Limits{
		Linger:        time.Second,
		JournalBytes:  32 << 20,
		TailBytes:     1 << 20,
		PayloadBytes:  1 << 30,
		MessageBytes:  1 << 20,
		CatchUpGroups: 512,
		SpareNodes:    4096,
	}
}
