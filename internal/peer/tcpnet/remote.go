package tcpnet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
)

const (
	minSeek = 20 * time.Millisecond
	maxSeek = 10 * time.Second
)

var errNoAddress = errors.New("no address is known")

// remote is another node. It is remembered after gossip has given it up.
type remote struct {
	net   *Network
	id    peer.NodeID
	links [laneCount]link
	wake  chan struct{} // ends the seeker's wait

	mu sync.Mutex
	// card holds only an address until the node is heard of.
	card card
	// running is the last evidence: a handshake or gossip for, a failed dial against.
	running  bool
	gossiped bool // gossip lists the node
	told     bool // a greeting has been begun since the last call of seek
	seeking  bool
}

func newRemote(n *Network, id peer.NodeID) *remote {
	r := &remote{net: n, id: id, wake: make(chan struct{}, 1)}
	for lane := range r.links {
		l := &r.links[lane]
		l.remote, l.lane, l.wake = r, peer.Lane(lane), make(chan struct{}, 1)
	}
	return r
}

func (r *remote) address() string {
	member, _ := r.member()
	return member.PeerAddr
}

func (r *remote) member() (m peer.Member, running bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.card.Member, r.running
}

func (r *remote) remember(addr string) {
	r.mu.Lock()
	unknown := r.card.PeerAddr == ""
	if unknown {
		r.card.PeerAddr = addr
	}
	r.mu.Unlock()
	if unknown {
		r.wakeLinks()
		r.seek()
	}
}

// met records what the node itself said in a handshake.
func (r *remote) met(c card) {
	r.mu.Lock()
	old, wasRunning, gossiped := r.card, r.running, r.gossiped
	if c.Run != old.Run || c.newerThan(old) {
		r.card = c
	}
	r.running = true
	r.mu.Unlock()
	if c.Run == old.Run && wasRunning {
		return
	}
	for i := range r.links {
		r.links[i].restarted(c.Run, c.PeerAddr != old.PeerAddr)
	}
	r.wakeLinks()
	// A new run of a node that gossip still lists knows nothing of us yet.
	if !gossiped || c.Run != old.Run {
		r.seek()
	}
}

func (r *remote) wakeLinks() {
	for i := range r.links {
		signal(r.links[i].wake)
	}
}

// heard records that gossip lists the node, or no longer does. Either is checked at first hand.
func (r *remote) heard(c card, listed bool) {
	r.mu.Lock()
	r.gossiped = listed
	news := listed && c.newerThan(r.card)
	if news {
		r.card, r.running = c, true
	}
	doubt := news || !listed || !r.running
	r.mu.Unlock()
	if doubt {
		r.seek()
	}
}

// dial connects to the node, for a lane or for a greeting.
func (r *remote) dial(ctx context.Context, lane *peer.Lane) (*conn, error) {
	r.mu.Lock()
	before := r.card
	r.mu.Unlock()
	if before.PeerAddr == "" {
		return nil, errNoAddress
	}
	c, err := r.net.dial(ctx, before.PeerAddr, r.id, lane)
	if err != nil && ctx.Err() == nil {
		r.mu.Lock()
		lost := r.running && r.card.Run == before.Run
		r.running = r.running && !lost
		r.mu.Unlock()
		if lost && lane != nil {
			r.seek()
		}
	}
	return c, err
}

// seek greets the node now, and goes on until it answers and gossip lists it.
func (r *remote) seek() {
	if !r.net.gossip.started() {
		return // Start seeks every node
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told = false
	if r.seeking {
		signal(r.wake)
	} else {
		r.seeking = r.net.spawn(r.greetUntilFound)
	}
}

func (r *remote) greetUntilFound() {
	for wait := minSeek; ; wait = min(2*wait, maxSeek) {
		r.mu.Lock()
		r.told = true
		r.mu.Unlock()
		c, err := r.dial(r.net.closing, nil)
		if err == nil {
			c.Close()
			r.net.gossip.introduce(addrPort(c.RemoteAddr()))
		}
		r.mu.Lock()
		hopeless := r.card.PeerAddr == "" || r.id == r.net.self.Load().ID
		done := hopeless || (err == nil && r.told && r.gossiped)
		r.seeking = !done
		r.mu.Unlock()
		if done || !r.net.pause(wait, r.wake) {
			return
		}
	}
}
