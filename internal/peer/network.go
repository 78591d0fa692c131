// Package peer is how nodes talk: one-way frames over a Network, and on top of
// them heartbeats and calls. Everything between nodes is a frame, so a
// simulator that owns the Network owns all of it.
package peer

import "fmt"

// NodeID names a data directory. It is random, and never zero.
type NodeID uint64

func (id NodeID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// ClusterID names a cluster. It is random, and zero on a node that has none yet.
type ClusterID uint64

func (id ClusterID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Lane separates traffic, so that one sort never queues behind another.
type Lane uint8

// The lanes.
const (
	// Replication carries Raft messages and probes. A link delay slows it.
	Replication Lane = iota
	// Calls carries work forwarded for clients. A link delay does not slow it.
	Calls
	// Bulk carries state transfers and other copies. A link delay slows it.
	Bulk
	// Payloads carries the appends and calls that are too large to go in front of small ones. A link delay slows it.
	Payloads
	// Heartbeats has a lane to itself, since a frame on any other may be large, or start
	// a long apply on the goroutine that reads it. A link delay slows it.
	Heartbeats
	// LaneCount is the number of lanes.
	LaneCount
)

// MaxFrame is the size of the largest frame that a Network must carry.
const MaxFrame = 64 << 20

// Member is what a node says of itself to those who look for it.
type Member struct {
	ID      NodeID    `json:"ID"`
	Cluster ClusterID `json:"Cluster"`
	// PeerAddr and ClientAddr are where the node can be dialled.
	PeerAddr   string `json:"PeerAddr"`
	ClientAddr string `json:"ClientAddr"`
	Zone       string `json:"Zone"`
	// Founders and Factor are the cluster that the node would found, if it has none.
	Founders int `json:"Founders"`
	Factor   int `json:"Factor"`
	// Levels are those of the binary that it runs.
	Levels Levels `json:"Levels"`
}

// Receiver takes a frame, and may keep it but not change it. It holds up the
// frames behind it on the same lane from the same node, and must not wait for any other.
type Receiver func(from NodeID, lane Lane, frame []byte)

// Network finds other nodes and carries frames to them. It may lose, repeat or
// reorder frames; nothing above it relies on more.
type Network interface {
	// Start announces this node and begins to deliver frames. It does not wait for peers.
	Start(self Member, receive Receiver) error
	// Announce replaces what Start said of this node. The ID stays the same.
	Announce(self Member)
	// Members lists the nodes believed to be running, this one included, by ID.
	// It is a hint: it never decides who belongs to a cluster.
	Members() []Member
	// Send takes over frame, and never blocks. A frame that cannot be sent soon is dropped.
	Send(to NodeID, lane Lane, frame []byte)
	// Close returns once no call to the Receiver is running or will be made.
	Close() error
}
