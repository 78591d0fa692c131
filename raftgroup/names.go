package raftgroup

import (
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/cut"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/retire"
	"github.com/kindred-db/kindred/raftgroup/internal/seatcopy"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// These are what other packages need of the parts, where each is described in full.
type (
	// ID names a group.
	ID = seating.GroupID
	// Span is the groups whose IDs start with it.
	Span = seating.Span
	// Layout is a cluster's slots.
	Layout = seating.Layout
	// Slot says which nodes hold a share of the groups.
	Slot = seating.Slot
	// Stretch is some slots in a row.
	Stretch = seating.Stretch
	// Seat is a replica's Raft ID in every group of a slot.
	Seat = seating.Seat
	// Place is one seat of one slot.
	Place = seating.Place
	// Filling is a seat on its way from one node to another.
	Filling = seating.Filling
	// Holdings is what a node answers for at one moment.
	Holdings = seating.Holdings
	// Withheld says which groups a test keeps from a node.
	Withheld = seating.Withheld
	// Position names a log entry.
	Position = raftlog.Position
	// Record is what a seat stores of a sleeping group.
	Record = logstore.Record
	// StoredGroup is a record that ScanGroups has come to.
	StoredGroup = logstore.StoredGroup
	// Proposal is a command for a group.
	Proposal = proposal.Proposal
	// Gate limits how often a leader admits proposals to one group.
	Gate = proposal.Gate
	// Turn is what a proposal asks of the Gate.
	Turn = proposal.Turn
	// Claim asks a group's leader for locks, which it keeps in memory.
	Claim = claim.Request
	// ClaimKind is what a Claim asks for.
	ClaimKind = claim.Kind
	// ClaimKey is the hash of what is claimed.
	ClaimKey = claim.Key
	// ClaimOwner is a transaction or a plain write.
	ClaimOwner = claim.Owner
	// ClaimWait is one request's wait for a claim.
	ClaimWait = claim.Wait
	// Watcher is told when a proposal waits for a claim.
	Watcher = proposal.Watcher
	// Demand is what a leader asks of a holder's node.
	Demand = claim.Demand
	// Concession answers a Demand.
	Concession = claim.Concession
	// Chunk is a range of a group's keys, and every row in it.
	Chunk = transfer.Chunk
	// Row is one row of a Chunk.
	Row = transfer.Row
	// Retirement is some groups of a slot whose records are to be reclaimed.
	Retirement = retire.List
	// Copier brings slots to a node, and drops them from it.
	Copier = seatcopy.Copier
)

// Seats and slots.
const (
	MaxSeats   = seating.MaxSeats
	FirstSeat  = seating.FirstSeat
	SystemSlot = seating.SystemSlot
)

// The ways to meet the gate, and how long it keeps a proposal waiting.
const (
	WaitTurn   = proposal.WaitTurn
	TurnOnly   = proposal.TurnOnly
	ReturnTurn = proposal.ReturnTurn
	ClaimOnly  = proposal.ClaimOnly
	Patience   = proposal.Patience
)

// The kinds of claim, and the concessions.
const (
	ClaimRead    = claim.Read
	ClaimWrite   = claim.Write
	ClaimPass    = claim.Pass
	ClaimRelease = claim.Release

	HolderKeeps  = claim.Keeps
	HolderShares = claim.Shares
	HolderYields = claim.Yields
	HolderEnded  = claim.Ended
)

// Everywhere is the Stretch of all the slots.
var Everywhere = seating.Everywhere

// RefuseAfter is how long work waits for a majority before it is refused.
const RefuseAfter = proposal.RefuseAfter

// SilenceError is an ErrNodeMissing that names the nodes, since they seem to be up.
type SilenceError = cut.SilenceError

// The errors that callers tell apart.
var (
	ErrUnreachable   = seating.ErrUnreachable
	ErrNotHeld       = seating.ErrNotHeld
	ErrLayoutChanged = seating.ErrLayoutChanged
	ErrNodeMissing   = cut.ErrNodeMissing
	ErrStopped       = loop.ErrStopped
	ErrOutOfTurns    = proposal.ErrOutOfTurns
	ErrClaimRefused  = proposal.ErrClaimRefused
	ErrTooOld        = proposal.ErrTooOld
	ErrErased        = logstore.ErrErased
	ErrStopScan      = logstore.ErrStopScan
)

// ReadRecord returns a group's record, which before its first write has nothing applied and no leader.
func ReadRecord(from kv.Reader, group ID) (Record, error) {
	record, _, err := logstore.FindRecord(from, group)
	return record, err
}

// ReadErased returns the epoch of the last Erasure that some rows show, or zero.
func ReadErased(from kv.Reader) (uint64, error) { return logstore.ReadErased(from) }

// ScanGroups visits, in order, the groups from one ID up to another, which is empty for no bound.
// It ends when visit fails, and with no error for ErrStopScan.
func ScanGroups(from kv.Walker, start, end ID, visit func(StoredGroup) error) error {
	return logstore.ScanGroups(from, start, end, visit)
}

// ReadSyncs returns how many syncs that backed a promise a store has made.
func ReadSyncs(from kv.Reader) (uint64, error) { return logstore.ReadSyncs(from) }
