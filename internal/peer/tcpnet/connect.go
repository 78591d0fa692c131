package tcpnet

import (
	"context"
	"crypto/hmac"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
)

const (
	dialTimeout      = 2 * time.Second
	handshakeTimeout = 5 * time.Second
)

// purpose is the first byte of a connection, inside TLS if that is on.
type purpose byte

const (
	forFrames purpose = 'F'
	forGossip purpose = 'g' // not 'G', with which an HTTP client would begin
)

// accept serves the TCP port until it closes.
func (n *Network) accept() {
	for {
		tcp, err := n.listener.AcceptTCP()
		if err != nil {
			n.warn("cannot accept connections from peers", n.addr, err)
			if !n.pause(100*time.Millisecond, nil) {
				return
			}
			continue
		}
		if !n.spawn(func() { n.admit(tcp) }) {
			tcp.Close()
		}
	}
}

func (n *Network) admit(tcp *net.TCPConn) {
	c := newConn(n.closing, tcp, n.config.ServerTLS, tls.Server)
	if err := c.within(n.closing, handshakeTimeout, func() error { return n.answer(c) }); err != nil {
		if isRefusal(err) {
			n.warn("refused a connection on the peer port", addrPort(c.RemoteAddr()).Addr().String(), err)
		}
		c.Close()
		return
	}
	if c.theirs.From.ID == 0 {
		n.gossip.admit(c)
		return
	}
	if c.theirs.Lane == nil {
		c.Close()
		return
	}
	n.remote(c.theirs.From.ID).links[*c.theirs.Lane].adopt(c, c.theirs.From.ID)
}

// answer is the listening end of a handshake. Gossip has none, and leaves c.theirs empty.
func (n *Network) answer(c *conn) error {
	var first [1]byte
	if _, err := io.ReadFull(c, first[:]); err != nil {
		return err
	}
	switch purpose(first[0]) {
	case forGossip:
		return nil
	case forFrames:
	default:
		return refusef("it does not speak Kindred's peer protocol, or only one end uses TLS")
	}
	theirs, err := readHello(c, n.versions)
	if err == nil {
		c.theirs = theirs
		err = n.met(c)
	}
	self := *n.self.Load()
	if err == nil && theirs.To != 0 && theirs.To != self.ID {
		err = refusef("it wants node %s, and this is node %s", theirs.To, self.ID)
	}
	return errors.Join(err, writeHello(c, n.versions, hello{From: self, To: theirs.From.ID, Proof: n.proof(c, self.ID)}))
}

// met records who is at the other end of a handshake.
func (n *Network) met(c *conn) error {
	switch self, theirs := n.self.Load(), c.theirs; {
	case !hmac.Equal(theirs.Proof, n.proof(c, theirs.From.ID)):
		return refusef("its cluster.key is not this node's; give every node the same one")
	case theirs.From.ID != self.ID:
		n.remote(theirs.From.ID).met(theirs.From)
	case theirs.From.Run != self.Run || theirs.Lane != nil:
		return refusef("it has this node's ID %s; a data directory must not be copied", self.ID)
	}
	return nil
}

// open dials addr, and states the connection's purpose.
func (n *Network) open(ctx context.Context, addr string, p purpose, then func(*conn) error) (*conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	tcp, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := newConn(n.closing, tcp.(*net.TCPConn), n.config.ClientTLS, tls.Client)
	err = c.within(ctx, handshakeTimeout, func() error {
		if _, err := c.Write([]byte{byte(p)}); err != nil {
			return err
		}
		return then(c)
	})
	if err != nil {
		if isRefusal(err) {
			n.warn("cannot talk to a peer", addr, err)
		}
		c.Close()
		return nil, err
	}
	return c, nil
}

// dial connects to node to at addr, or to any node there if to is zero.
func (n *Network) dial(ctx context.Context, addr string, to peer.NodeID, lane *peer.Lane) (*conn, error) {
	return n.open(ctx, addr, forFrames, func(c *conn) (err error) {
		self := *n.self.Load()
		if err := writeHello(c, n.versions, hello{From: self, To: to, Lane: lane, Proof: n.proof(c, self.ID)}); err != nil {
			return err
		}
		if c.theirs, err = readHello(c, n.versions); err != nil {
			return err
		}
		if err := n.met(c); err != nil {
			return err
		}
		if found := c.theirs.From.ID; to != 0 && found != to {
			return refusef("node %s answers where node %s used to", found, to)
		}
		return nil
	})
}
