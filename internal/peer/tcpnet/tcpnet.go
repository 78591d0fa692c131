// Package tcpnet is the peer.Network of real nodes. One TCP port carries frames
// and gossip's streams, and the same UDP port carries gossip's packets.
//
// Nodes learn of each other in two ways. Gossip spreads word of nodes that were
// never introduced. A handshake gives the same facts at first hand and at once,
// so nothing waits for a round of gossip, and its word is final.
package tcpnet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
)

// Config says where a node listens and where it looks for others.
type Config struct {
	// Listen is the host and port to bind. Port 0 picks a free one.
	Listen string
	// Advertise is the host, with or without a port, that peers dial. It defaults
	// to the bound address, or to one of the machine's own if that is a wildcard.
	Advertise string
	// Join lists addresses to look for nodes at, for as long as the node runs.
	// A name stands for all its addresses.
	Join   []string
	Logger *slog.Logger
	// ServerTLS and ClientTLS, set together, secure every TCP connection. Peers
	// are often dialled by IP address, so ClientTLS needs a ServerName that every
	// node's certificate carries.
	ServerTLS, ClientTLS *tls.Config
	// GossipKey, of 16, 24 or 32 bytes, encrypts gossip. A node with another is refused.
	GossipKey []byte
}

// Network implements peer.Network.
type Network struct {
	config   Config
	log      *slog.Logger
	addr     string
	listener *net.TCPListener
	gossip   *gossip
	versions versionRange
	warnings warnings

	self    atomic.Pointer[card] // nil until Start
	receive peer.Receiver

	closing context.Context
	close   context.CancelFunc
	tasksMu sync.RWMutex // orders spawn against Close
	tasks   sync.WaitGroup

	mu      sync.RWMutex
	remotes map[peer.NodeID]*remote
}

var _ peer.Network = (*Network)(nil)

// Listen binds the node's ports. Nothing is served until Start.
func Listen(config Config) (*Network, error) {
	if (config.ServerTLS == nil) != (config.ClientTLS == nil) {
		return nil, errors.New("TLS between nodes needs both a server and a client configuration")
	}
	for _, addr := range config.Join {
		if _, _, err := splitAddress(addr); err != nil {
			return nil, fmt.Errorf("join: %w", err)
		}
	}
	listener, packets, err := bind(config.Listen)
	if err != nil {
		return nil, fmt.Errorf("listen for peers: %w", err)
	}
	n := &Network{
		config:   config,
		log:      cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		listener: listener,
		versions: spokenVersions,
		remotes:  map[peer.NodeID]*remote{},
	}
	n.closing, n.close = context.WithCancel(context.Background())
	var gossipAddr netip.AddrPort
	n.addr, gossipAddr, err = advertised(config.Advertise, addrPort(listener.Addr()), ownAddresses)
	n.gossip = newGossip(n, packets, gossipAddr)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("advertise: %w", err), n.Close())
	}
	return n, nil
}

// Addr is the address that peers dial.
func (n *Network) Addr() string { return n.addr }

// Start implements peer.Network. An empty PeerAddr stands for Addr.
func (n *Network) Start(self peer.Member, receive peer.Receiver) error {
	if n.self.Load() != nil || n.closing.Err() != nil {
		return errors.New("a network can be started only once")
	}
	n.receive = receive
	if err := n.describe(card{Member: self, Run: time.Now().UnixNano()}); err != nil {
		return err
	}
	if err := n.gossip.start(); err != nil {
		return fmt.Errorf("start gossip: %w", err)
	}
	n.spawn(n.accept)
	for _, addr := range n.config.Join {
		n.spawn(func() { n.join(addr) })
	}
	for _, r := range n.allRemotes() {
		r.seek()
	}
	return nil
}

func (n *Network) describe(c card) error {
	c.PeerAddr = cmp.Or(c.PeerAddr, n.addr)
	if size := len(c.encode()); size > maxCard {
		return fmt.Errorf("this node's addresses and zone take %d bytes, and gossip carries %d; use shorter names", size, maxCard)
	}
	n.self.Store(&c)
	return nil
}

// Announce implements peer.Network.
func (n *Network) Announce(self peer.Member) {
	n.mu.Lock()
	old := n.self.Load()
	err := n.describe(card{Member: self, Run: old.Run, Edition: old.Edition + 1})
	n.mu.Unlock()
	if err != nil {
		n.log.Error("cannot announce this node", "error", err)
		return
	}
	n.spawn(n.gossip.announce)
	for _, r := range n.allRemotes() {
		r.seek()
	}
}

// Remember supplies a node's address from an earlier run, before or after Start.
// It never replaces an address that is already known.
func (n *Network) Remember(id peer.NodeID, addr string) {
	if self := n.self.Load(); self == nil || self.ID != id {
		n.remote(id).remember(addr)
	}
}

// Members implements peer.Network.
func (n *Network) Members() []peer.Member {
	self := n.self.Load()
	if self == nil {
		return nil
	}
	members := []peer.Member{self.Member}
	for _, r := range n.allRemotes() {
		if member, running := r.member(); running {
			members = append(members, member)
		}
	}
	slices.SortFunc(members, func(a, b peer.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

// Send implements peer.Network.
func (n *Network) Send(to peer.NodeID, lane peer.Lane, frame []byte) {
	switch self := n.self.Load(); {
	case self == nil:
	case len(frame) > peer.MaxFrame:
		n.warn("dropped a frame that is too large", to.String(), fmt.Errorf("the limit is %d bytes", peer.MaxFrame))
	case to == self.ID:
		n.spawn(func() { n.receive(to, lane, frame) })
	default:
		n.remote(to).links[lane].send(frame)
	}
}

// Close implements peer.Network.
func (n *Network) Close() error {
	n.tasksMu.Lock()
	first := n.closing.Err() == nil
	n.close()
	n.tasksMu.Unlock()
	var err error
	if first {
		err = errors.Join(n.listener.Close(), n.gossip.stop())
	}
	n.tasks.Wait()
	return err
}

// spawn runs a task that Close waits for, unless Close has begun.
func (n *Network) spawn(task func()) bool {
	n.tasksMu.RLock()
	defer n.tasksMu.RUnlock()
	if n.closing.Err() != nil {
		return false
	}
	n.tasks.Go(task)
	return true
}

// pause waits for d or for wake, and reports false if the network closes first.
func (n *Network) pause(d time.Duration, wake <-chan struct{}) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-wake:
		case <-n.closing.Done():
		}
	}
	return n.closing.Err() == nil
}

func (n *Network) remote(id peer.NodeID) *remote {
	n.mu.RLock()
	r := n.remotes[id]
	n.mu.RUnlock()
	if r != nil {
		return r
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.remotes[id] == nil {
		n.remotes[id] = newRemote(n, id)
	}
	return n.remotes[id]
}

func (n *Network) allRemotes() []*remote {
	n.mu.RLock()
	defer n.mu.RUnlock()
	all := make([]*remote, 0, len(n.remotes))
	for _, r := range n.remotes {
		all = append(all, r)
	}
	return all
}

// signal wakes whoever waits on c, or will next.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
