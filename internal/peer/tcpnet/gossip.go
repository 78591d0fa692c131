package tcpnet

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// gossip runs memberlist on the network's own ports. It is memberlist's
// Transport, Delegate and EventDelegate.
type gossip struct {
	net     *Network
	udp     *net.UDPConn
	addr    netip.AddrPort
	packets chan *memberlist.Packet
	streams chan net.Conn

	list       atomic.Pointer[memberlist.Memberlist]
	announcing sync.Mutex // keeps an older card from going out after a newer one
}

func newGossip(n *Network, udp *net.UDPConn, addr netip.AddrPort) *gossip {
	return &gossip{net: n, udp: udp, addr: addr, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
}

func (g *gossip) start() error {
	config := memberlist.DefaultLANConfig()
	config.Name = g.net.self.Load().ID.String()
	config.Transport, config.Delegate, config.Events = g, g, g
	config.BindAddr, config.BindPort = g.addr.Addr().String(), int(g.addr.Port())
	config.AdvertiseAddr, config.AdvertisePort = config.BindAddr, config.BindPort
	config.SecretKey = g.net.config.GossipKey
	config.Logger = slog.NewLogLogger(g.net.log.Handler(), slog.LevelDebug)
	// Handshakes carry what is urgent, so gossip can afford to be slow and cheap.
	config.GossipInterval = 500 * time.Millisecond
	config.EnableCompression = false
	// Any positive value lets a dead node return at another address.
	config.DeadNodeReclaimTime = time.Nanosecond
	list, err := memberlist.Create(config)
	if err != nil {
		return err
	}
	g.list.Store(list)
	g.net.spawn(g.readPackets)
	return nil
}

func (g *gossip) started() bool { return g.list.Load() != nil }

func (g *gossip) stop() error {
	if list := g.list.Load(); list != nil {
		return list.Shutdown()
	}
	return g.Shutdown()
}

// introduce trades member lists with the node at addr.
func (g *gossip) introduce(addr netip.AddrPort) {
	if _, err := g.list.Load().Join([]string{addr.String()}); err != nil {
		g.net.log.Debug("cannot gossip with a peer", "peer", addr, "cause", err)
	}
}

func (g *gossip) announce() {
	g.announcing.Lock()
	defer g.announcing.Unlock()
	// The only error is that the news is still queued, and it goes out regardless.
	_ = g.list.Load().UpdateNode(time.Nanosecond)
}

func (g *gossip) admit(c net.Conn) {
	select {
	case g.streams <- c:
	case <-g.net.closing.Done():
	}
}

func (g *gossip) readPackets() {
	buffer := make([]byte, 64<<10)
	for {
		size, from, err := g.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || size == 0 {
			continue
		}
		select {
		case g.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
		case <-g.net.closing.Done():
		}
	}
}

func (g *gossip) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return g.addr.Addr().AsSlice(), int(g.addr.Port()), nil
}

func (g *gossip) WriteTo(b []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = g.udp.WriteToUDPAddrPort(b, to)
	}
	return time.Now(), err
}

func (g *gossip) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(g.net.closing, timeout)
	defer cancel()
	c, err := g.net.open(ctx, addr, forGossip, func(*conn) error { return nil })
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (g *gossip) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *gossip) StreamCh() <-chan net.Conn           { return g.streams }
func (g *gossip) Shutdown() error                     { return g.udp.Close() }

func (g *gossip) NodeMeta(int) []byte             { return g.net.self.Load().encode() }
func (g *gossip) NotifyMsg([]byte)                {}
func (g *gossip) GetBroadcasts(_, _ int) [][]byte { return nil }
func (g *gossip) LocalState(bool) []byte          { return nil }
func (g *gossip) MergeRemoteState([]byte, bool)   {}

func (g *gossip) NotifyJoin(node *memberlist.Node)   { g.notify(node, true) }
func (g *gossip) NotifyUpdate(node *memberlist.Node) { g.notify(node, true) }
func (g *gossip) NotifyLeave(node *memberlist.Node)  { g.notify(node, false) }

// notify runs under memberlist's lock, so it neither blocks nor calls back.
func (g *gossip) notify(node *memberlist.Node, listed bool) {
	var c card
	if json.Unmarshal(node.Meta, &c) == nil && c.ID.String() == node.Name && c.ID != g.net.self.Load().ID {
		g.net.remote(c.ID).heard(c, listed)
	}
}
