package seating

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
)

var (
	// ErrUnreachable means that a majority of a slot's seats is out of reach.
	ErrUnreachable = dberr.Sentinel(dberr.Unavailable, "raftgroup.unreachable", "this node cannot reach a majority of the replicas; try another node")
	// ErrNotHeld means that this node has no seat in a group's slot.
	ErrNotHeld = dberr.Sentinel(dberr.Unavailable, "raftgroup.not_held", "this node holds no replica of the entity group")
	// ErrLayoutChanged means that two nodes were under different layouts. It passes quickly.
	ErrLayoutChanged = dberr.Sentinel(dberr.Unavailable, "raftgroup.layout_changed", "the cluster's layout is changing")
)

// Peers is what heartbeats have told this node of the others.
type Peers interface {
	ID() peer.NodeID
	Up(peer.NodeID) bool
	// UpToDate reports whether a node is up, and has a version of the catalog or a later one.
	UpToDate(node peer.NodeID, catalog uint64) bool
	// VerifiedOurDisk reports whether a node has found that this node's disk is no older than it remembers.
	VerifiedOurDisk(peer.NodeID) bool
	Incarnation(peer.NodeID) uint64
}

// Withheld says which groups a test keeps from a node, to make that replica stale for as
// long as it likes. For such a group alone the node is as good as down: it hears nothing,
// another seat leads, and the rest run up debts to it. It must be the same on every node.
type Withheld func(node peer.NodeID, group GroupID) bool

// Local is a slot as this node sees it.
type Local struct {
	Slot
	Index int
	Held  Holding
	// Own is this node's seat, if it stores the slot. Serving says that it also takes part.
	Own     Seat
	Serving bool
	// ElectsBirths says that this node is a home that may not assume term 1 of an unknown
	// group, since the last home may have used it.
	ElectsBirths bool

	// takenSince is the latest Filling.Since whose node has said that it has taken its seat.
	takenSince uint64
	verified   bool

	self     peer.NodeID
	peers    Peers
	withheld Withheld
}

// Others yields every seat but this node's.
func (s *Local) Others(yield func(Seat) bool) {
	for seat := FirstSeat; int(seat) <= len(s.Seats); seat++ {
		if seat != s.Own && !yield(seat) {
			return
		}
	}
}

// Next returns the seat after another, going round.
func (s *Local) Next(seat Seat) Seat { return seat%Seat(len(s.Seats)) + 1 }

// Incarnation returns a number that changes when a seat's node restarts.
func (s *Local) Incarnation(seat Seat) uint64 { return s.peers.Incarnation(s.Node(seat)) }

// Up reports whether a seat takes part in the slot, and its node is live and in the slot's epoch.
func (s *Local) Up(seat Seat) bool {
	node := s.Node(seat)
	return s.Has(seat) && s.inEpoch(node) && !slices.Contains(s.Out, node) && !s.Awaits(node)
}

// Reachable reports whether a seat is worth talking to about a group.
func (s *Local) Reachable(group GroupID, seat Seat) bool {
	return s.Up(seat) && !s.Withholds(group, seat)
}

// Withholds reports whether a test keeps a group from a seat.
func (s *Local) Withholds(group GroupID, seat Seat) bool {
	return s.withheld != nil && s.withheld(s.Node(seat), group)
}

func (s *Local) inEpoch(node peer.NodeID) bool {
	if node == s.self {
		return s.Serving
	}
	return s.peers.UpToDate(node, s.Epoch)
}

// HasQuorum reports whether a majority of the seats are up. It is mostly a hint. But a leader
// stamps nothing without it, so its clock has passed every time that the slot confirmed under
// an earlier epoch.
func (s *Local) HasQuorum() bool { return s.HasMajority(s.inEpoch) }

// CanMakeProgress reports whether this seat can get anything done in the slot.
func (s *Local) CanMakeProgress() bool { return s.Serving && s.HasQuorum() }

// DiskVerified reports whether a majority of the seats, this one included, have found
// that this node's disk is no older than they remember. Until then the seat stays silent.
func (s *Local) DiskVerified() bool {
	if !s.verified {
		n := 1
		for seat := range s.Others {
			if s.peers.VerifiedOurDisk(s.Node(seat)) {
				n++
			}
		}
		s.verified = n >= s.Majority()
	}
	return s.verified
}

// Accepts reports whether this seat may act on a message about a group that was sent under an epoch.
// Ask as the message is handled, since the epoch may have risen since it arrived.
func (s *Local) Accepts(group GroupID, epoch uint64) bool {
	return s.Serving && s.Epoch == epoch && s.DiskVerified() && !s.Withholds(group, s.Own)
}

// Sender returns the seat of the node that sent a message, or 0 unless both nodes serve the slot under the message's epoch.
func (s *Local) Sender(from peer.NodeID, group GroupID, epoch uint64) Seat {
	if !s.Accepts(group, epoch) || !s.Active(from) {
		return 0
	}
	if seat := s.SeatOf(from); !s.Withholds(group, seat) {
		return seat
	}
	return 0
}
