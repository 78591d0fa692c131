package peer

import "sync/atomic"

// A node restored from an old copy of its disk has forgotten promises, and
// cannot tell. Its peers can: each heartbeat says how many syncs the sender has
// made, and the most that it has ever heard the receiver claim.

type witness struct {
	syncs atomic.Uint64
	// stale is a peer that remembers more syncs than this node's disk does.
	stale    atomic.Uint64
	recalled map[NodeID]uint64
}

// SetSyncs says how many syncs this node's disk records. It is first called before SetPeers.
func (e *Endpoint) SetSyncs(count uint64) { e.syncs.Store(count) }

// RecallSyncs gives, before SetPeers, what SyncsHeard last returned.
func (e *Endpoint) RecallSyncs(heard map[NodeID]uint64) { e.recalled = heard }

// SyncsHeard returns the highest count heard from each peer.
func (e *Endpoint) SyncsHeard() map[NodeID]uint64 {
	heard := map[NodeID]uint64{}
	for _, l := range e.links.Load().ordered {
		heard[l.id] = l.syncs.Load()
	}
	return heard
}

// Vouches reports whether a peer has said, since this node started, that it remembers no later state of its disk.
func (e *Endpoint) Vouches(id NodeID) bool {
	l := e.links.Load().byID[id]
	return l != nil && l.vouches.Load()
}

// Denouncer returns a peer that has shown this node's disk to be an old copy, or zero.
func (e *Endpoint) Denouncer() NodeID { return NodeID(e.stale.Load()) }

// compareSyncs reports whether a heartbeat may count. fresh says that it was sent since this node started.
func (e *Endpoint) compareSyncs(l *link, theirs, ours uint64, fresh bool) bool {
	if ours > e.syncs.Load() && e.stale.CompareAndSwap(0, uint64(l.id)) && e.onChange != nil {
		e.onChange()
	}
	if e.Denouncer() != 0 {
		return false
	}
	l.syncs.Store(max(l.syncs.Load(), theirs))
	if fresh {
		l.vouches.Store(true)
	}
	return true
}
