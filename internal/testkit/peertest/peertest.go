// Package peertest stands in for what heartbeats tell a node, in tests of decisions that need no network.
package peertest

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
)

// View is what one node believes of the others: that all is well, but for the nodes that it lists.
type View struct {
	Self peer.NodeID
	// Down are out of reach, Outdated have an old catalog, and Doubting have not verified this node's disk.
	Down, Outdated, Doubting []peer.NodeID
	// Restarted are in their second run.
	Restarted []peer.NodeID
}

// ID returns Self.
func (v *View) ID() peer.NodeID { return v.Self }

// Up reports whether a node is not Down.
func (v *View) Up(node peer.NodeID) bool { return !slices.Contains(v.Down, node) }

// UpToDate reports whether a node is neither Down nor Outdated.
func (v *View) UpToDate(node peer.NodeID, _ uint64) bool {
	return v.Up(node) && !slices.Contains(v.Outdated, node)
}

// VerifiedOurDisk reports whether a node is not Doubting.
func (v *View) VerifiedOurDisk(node peer.NodeID) bool { return !slices.Contains(v.Doubting, node) }

// Incarnation counts a node's runs.
func (v *View) Incarnation(node peer.NodeID) uint64 {
	if slices.Contains(v.Restarted, node) {
		return 2
	}
	return 1
}
