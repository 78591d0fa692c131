// Package shaped makes a network worse on purpose: slow for everyone, or cut,
// slow or lossy towards chosen nodes. It waits only through a sched.Scheduler.
package shaped

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

// Fault is what happens to frames on every lane in one direction. The zero Fault is none.
type Fault struct {
	// Delay is added to the link delay.
	Delay time.Duration `json:"Delay"`
	// Loss is the chance that a frame is dropped, from 0 to 1.
	Loss float64 `json:"Loss"`
}

// Cut is the Fault that drops every frame.
var Cut = Fault{Loss: 1}

// Direction tells frames that this node sends from those that it receives.
type Direction uint8

// The directions.
const (
	To Direction = iota
	From
)

type path struct {
	direction Direction
	node      peer.NodeID
}

// shape is never changed once published.
type shape struct {
	linkDelay time.Duration
	faults    map[path]Fault
}

// Network wraps a peer.Network. Members is left alone: like gossip, it goes on
// listing a node that is cut off.
type Network struct {
	peer.Network
	sched   sched.Scheduler
	receive peer.Receiver

	shape   atomic.Pointer[shape]
	held    atomic.Int64 // len(lines), for a fast path with no lock
	closing context.Context
	close   context.CancelFunc

	mu       sync.Mutex
	lines    map[route]*line
	drained  sched.Signal // notified when lines becomes empty
	isClosed bool
}

// Wrap delays what inner sends on every lane but Calls by linkDelay.
func Wrap(inner peer.Network, s sched.Scheduler, linkDelay time.Duration) *Network {
	n := &Network{Network: inner, sched: s, lines: map[route]*line{}, drained: s.NewSignal()}
	n.closing, n.close = context.WithCancel(context.Background())
	n.shape.Store(&shape{linkDelay: linkDelay})
	return n
}

// SetLinkDelay changes the link delay for frames not yet sent.
func (n *Network) SetLinkDelay(d time.Duration) {
	n.reshape(func(s *shape) { s.linkDelay = d })
}

// Set replaces the fault to or from a node. Frames already delayed still arrive.
func (n *Network) Set(direction Direction, node peer.NodeID, fault Fault) {
	n.reshape(func(s *shape) {
		if fault == (Fault{}) {
			delete(s.faults, path{direction, node})
		} else {
			s.faults[path{direction, node}] = fault
		}
	})
}

// Heal removes every fault, and keeps the link delay.
func (n *Network) Heal() {
	n.reshape(func(s *shape) { clear(s.faults) })
}

func (n *Network) reshape(change func(*shape)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.shape.Load()
	next := &shape{linkDelay: old.linkDelay, faults: map[path]Fault{}}
	maps.Copy(next.faults, old.faults)
	change(next)
	n.shape.Store(next)
}

// Start implements peer.Network.
func (n *Network) Start(self peer.Member, receive peer.Receiver) error {
	n.receive = receive
	return n.Network.Start(self, func(from peer.NodeID, lane peer.Lane, frame []byte) {
		n.carry(route{path{From, from}, lane}, frame)
	})
}

// Send implements peer.Network.
func (n *Network) Send(to peer.NodeID, lane peer.Lane, frame []byte) {
	n.carry(route{path{To, to}, lane}, frame)
}

func (n *Network) carry(r route, frame []byte) {
	s := n.shape.Load()
	fault := s.faults[r.path]
	if fault.Loss > 0 && float64(n.sched.Random()>>11)/(1<<53) < fault.Loss {
		return
	}
	delay := fault.Delay
	if r.direction == To && r.lane != peer.Calls {
		delay += s.linkDelay
	}
	if (delay <= 0 && n.held.Load() == 0) || !n.hold(r, frame, delay) {
		n.pass(r, frame)
	}
}

func (n *Network) pass(r route, frame []byte) {
	if r.direction == To {
		n.Network.Send(r.node, r.lane, frame)
	} else {
		n.receive(r.node, r.lane, frame)
	}
}

// Close implements peer.Network. Frames still delayed are lost.
func (n *Network) Close() error {
	n.mu.Lock()
	n.isClosed = true
	n.mu.Unlock()
	n.close()
	err := n.Network.Close()
	for n.held.Load() > 0 {
		_ = n.drained.Wait(context.Background(), sched.Forever) // cannot time out
	}
	n.drained.Notify() // for any other caller of Close
	return err
}
