// Package memnet joins nodes that share a process. A frame is handed to its
// receiver inside Send, so the package has no goroutine and no queue.
package memnet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/peer"
)

// Hub is the medium that its networks share. The zero Hub is ready for use.
type Hub struct {
	mu sync.Mutex
	// running is replaced whole, under mu, so that Send takes no lock.
	running atomic.Pointer[map[peer.NodeID]*Network]
}

// NewNetwork returns the network for one run of one node. Once it is closed,
// another may start under the same ID.
func (h *Hub) NewNetwork() *Network { return &Network{hub: h, drained: make(chan struct{})} }

func (h *Hub) nodes() map[peer.NodeID]*Network {
	if nodes := h.running.Load(); nodes != nil {
		return *nodes
	}
	return nil
}

// edit changes the set of running nodes. The caller holds mu.
func (h *Hub) edit(change func(map[peer.NodeID]*Network)) {
	nodes := map[peer.NodeID]*Network{}
	maps.Copy(nodes, h.nodes())
	change(nodes)
	h.running.Store(&nodes)
}

// closedBit is set in Network.calls by Close.
const closedBit = 1 << 62

// Network implements peer.Network. The Receiver runs on the sender's goroutine,
// so it must not take a lock that a sender may hold.
type Network struct {
	hub     *Hub
	self    atomic.Pointer[peer.Member] // nil until Start
	receive peer.Receiver

	// calls counts running calls of receive. It is no RWMutex because a receiver
	// may send, and so come back here while Close waits.
	calls   atomic.Int64
	drained chan struct{}
}

var _ peer.Network = (*Network)(nil)

// Start implements peer.Network.
func (n *Network) Start(self peer.Member, receive peer.Receiver) error {
	n.hub.mu.Lock()
	defer n.hub.mu.Unlock()
	if n.self.Load() != nil || n.closed() {
		return errors.New("a network can be started only once")
	}
	if n.hub.nodes()[self.ID] != nil {
		return fmt.Errorf("node %s is already running", self.ID)
	}
	n.receive = receive
	n.self.Store(&self)
	n.hub.edit(func(nodes map[peer.NodeID]*Network) { nodes[self.ID] = n })
	return nil
}

// Announce implements peer.Network.
func (n *Network) Announce(self peer.Member) { n.self.Store(&self) }

// Members implements peer.Network.
func (n *Network) Members() []peer.Member {
	var members []peer.Member
	for _, node := range n.hub.nodes() {
		members = append(members, *node.self.Load())
	}
	slices.SortFunc(members, func(a, b peer.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

// Send implements peer.Network.
func (n *Network) Send(to peer.NodeID, lane peer.Lane, frame []byte) {
	self, target := n.self.Load(), n.hub.nodes()[to]
	if self == nil || n.closed() || target == nil || !target.enter() {
		return
	}
	defer target.leave()
	target.receive(self.ID, lane, frame)
}

func (n *Network) closed() bool { return n.calls.Load()&closedBit != 0 }

func (n *Network) enter() bool {
	for {
		calls := n.calls.Load()
		if calls&closedBit != 0 {
			return false
		}
		if n.calls.CompareAndSwap(calls, calls+1) {
			return true
		}
	}
}

func (n *Network) leave() {
	if n.calls.Add(-1) == closedBit {
		close(n.drained)
	}
}

// Close implements peer.Network.
func (n *Network) Close() error {
	n.hub.mu.Lock()
	if n.calls.Or(closedBit) == 0 {
		close(n.drained)
	}
	n.hub.edit(func(nodes map[peer.NodeID]*Network) {
		maps.DeleteFunc(nodes, func(_ peer.NodeID, node *Network) bool { return node == n })
	})
	n.hub.mu.Unlock()
	<-n.drained
	return nil
}
