// Package proposal gets a command into its group's log. A Router, on the node that was asked, finds
// the leader and retries. A Queue, on the leader, orders what arrives and answers once it is applied.
// Both only decide: they read no clock, and do no I/O.
package proposal

import (
	"bytes"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Gate limits how often a leader admits proposals to one group.
type Gate interface {
	// Take takes a turn and returns zero, or returns how long until there is one.
	Take(now time.Duration) (wait time.Duration)
	// Refund gives a turn back.
	Refund()
}

// Turn is what a proposal asks of the leader's Gate.
type Turn uint8

// The ways to meet the gate.
const (
	// SkipGate passes the gate by.
	SkipGate Turn = iota
	// WaitTurn appends the command once the gate admits it.
	WaitTurn
	// TurnOnly takes a turn for a command to come, and appends nothing.
	TurnOnly
	// ReturnTurn gives back what TurnOnly took.
	ReturnTurn
	// ClaimOnly passes the gate by and appends nothing. It is answered once the leader has applied all that it has appended.
	ClaimOnly
)

// Patience is how long a leader keeps a proposal waiting for its turn.
const Patience = 3 * time.Second

// Submission is a proposal on its way to the seat that is asked to lead it.
type Submission struct {
	// ID names the proposal on the node that it came from.
	ID   uint64
	Turn Turn
	// Insist asks the seat to stand for election unless it leads.
	Insist bool
	Resent bool
	// Begun is as in Proposal.
	Begun hlc.Timestamp
	// Claim, if set, must be granted first.
	Claim   *claim.Request
	Command []byte
}

// AppendWire appends the submission to a frame.
func (s *Submission) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, s.ID)
	b = wire.AppendUint(b, s.Turn)
	b = wire.AppendBool(b, s.Insist)
	b = wire.AppendBool(b, s.Resent)
	b = wire.AppendUint(b, s.Begun)
	b = claim.AppendRequest(b, s.Claim)
	return wire.AppendBytes(b, s.Command)
}

// ReadWire reads what AppendWire wrote. The command points into the input.
func (s *Submission) ReadWire(r *wire.Reader) {
	s.ID = r.Uint()
	s.Turn = Turn(r.Uint())
	s.Insist = r.Bool()
	s.Resent = r.Bool()
	s.Begun = hlc.Timestamp(r.Int())
	s.Claim = claim.ReadRequest(r)
	s.Command = r.Bytes()
}

// Verdict is what a seat says of a submission.
type Verdict uint8

// The verdicts.
const (
	// Done says that the command is applied, or the turn taken.
	Done Verdict = iota + 1
	// Queued says that the submission is waiting for its turn.
	Queued
	// OutOfTurns says that it waited past Patience, and was not appended.
	OutOfTurns
	// Redirect names the seat to ask instead.
	Redirect
	// GaveUp says that this seat will say no more. Any entry that it appended may still commit.
	GaveUp
	// Replicating says that the entry is in the log, and waits only for busy links.
	Replicating
	// ClaimWaiting says that the submission waits for another's claim, and ClaimRefused that it has ceased to, and was not appended.
	ClaimWaiting
	ClaimRefused
	// TooOld says that it began before the leader's floor, and was not appended.
	TooOld
)

// Answer goes back to the node that a submission came from.
type Answer struct {
	ID      uint64
	Verdict Verdict
	// Lead is set for Redirect. Position and Result are for Done.
	Lead     seating.Seat
	Position raftlog.Position
	Result   []byte
}

// AppendWire appends the answer to a frame.
func (a *Answer) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, a.ID)
	b = wire.AppendUint(b, a.Verdict)
	b = wire.AppendUint(b, a.Lead)
	b = raftlog.AppendPosition(b, a.Position)
	return wire.AppendBytes(b, a.Result)
}

// ReadWire reads what AppendWire wrote.
func (a *Answer) ReadWire(r *wire.Reader) {
	a.ID = r.Uint()
	a.Verdict = Verdict(r.Uint())
	a.Lead = seating.Seat(r.Uint())
	a.Position = raftlog.ReadPosition(r)
	a.Result = bytes.Clone(r.Bytes())
}
