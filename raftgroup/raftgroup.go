// Package raftgroup hosts millions of Raft groups on one node. It knows bytes,
// not entities.
//
// A group is awake only while it has work. Asleep it is one record on disk, and
// before its first write, its birth, not even that: every seat assumes that an
// unknown group is at term 1, led by its slot's home. The seat that led a term
// resumes it on waking, so an ordinary write never waits for an election.
//
// One loop owns every awake group. A round of the loop shares one
// batch, one sync and one frame to each peer among all the groups that it served.
//
// Host runs the rounds, and carries events and actions between its parts, which are under internal:
//
//	loop      runs work from any task, a round at a time
//	seating   slots and seats, and who may do what in them now
//	raftlog   a group's log in memory
//	logstore  records, the journal, debts and syncs
//	rawnode   etcd raft
//	doubt     lets a leader send ahead of its sync, and recovers from that after a crash
//	frame     the messages of a round, gathered by peer
//	flow      a window of bytes for each link
//	proposal  finds a command's leader, and queues it there
//	claim     keeps pessimistic locks in a leader's memory
//	read      decides when a replica is fresh enough
//	cut       picks a snapshot's time
//	watermark tells whether a replica has changed since a heartbeat
//	progress  what other seats have, and when to resend or stand for election
//	transfer  moves one group's rows, sending only those that differ
//	retire    has the groups whose records are about to go
//	seatcopy  copies and drops whole slots
package raftgroup

import (
	"log/slog"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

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
	Fail func(error)
	// Erasure, if set, is the latest one. Start carries it out, unless that has been done.
	Erasure *Erasure
	// Floor is as for RaiseFloor.
	Floor hlc.Timestamp
	// Absent is as for SetLayout.
	Absent []peer.NodeID
	Hooks  TestHooks
}

// TestHooks are all that only tests and emulators set.
type TestHooks struct {
	// Limits, unless zero, replace the defaults. Small ones make rare paths common.
	Limits Limits
	// Withheld, if set, says which groups are kept from which nodes.
	Withheld Withheld
}

// Limits bound a host's use of memory and disk.
type Limits struct {
	// Linger is how long a quiet group waits to hear that a live seat has
	// applied its log, before it records a debt and sleeps.
	Linger time.Duration
	// JournalBytes is how far the journal may grow past an entry that is still needed.
	// Past one that is not yet applied, it may grow further by twice the size of all such.
	JournalBytes uint64
	// TailBytes is how much applied log a group keeps in memory for a slow seat.
	TailBytes int
	// KeptBytes is how much log the node keeps on disk for absent seats. Past it they get state transfers.
	KeptBytes uint64
	// FeedBytes is how much applied log the node keeps in memory for nodes that are copying its slots.
	FeedBytes int
	// MessageBytes is the size of an append message, or of a chunk of a state transfer.
	MessageBytes int
	// WindowBytes is how much may be on its way to one peer on one lane.
	WindowBytes int
	// CallGroups is how many of one caller's proposals may be under way at once, and CallBytes how large they may be together.
	CallGroups, CallBytes int
	// CatchUpGroups is how many groups may be catching a seat up at once.
	CatchUpGroups int
	// SpareNodes is how many idle raft nodes are kept for reuse.
	SpareNodes int
	// OwnCutNodes is the size of the largest cluster whose nodes each take their own cuts and polls, which is a round trip quicker.
	OwnCutNodes int
}

// DefaultLimits returns the limits of a real node.
func DefaultLimits() Limits {
	return Limits{
		Linger:        time.Second,
		JournalBytes:  32 << 20,
		TailBytes:     1 << 20,
		KeptBytes:     1 << 30,
		FeedBytes:     64 << 20,
		MessageBytes:  1 << 20,
		WindowBytes:   32 << 20,
		CallGroups:    1024,
		CallBytes:     2 << 20,
		CatchUpGroups: 512,
		SpareNodes:    4096,
		OwnCutNodes:   5,
	}
}
