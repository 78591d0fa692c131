package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// openTimeout is how long a new connection may take to say what it is.
	openTimeout = 30 * time.Second
	// http2Start begins HTTP/2's preface, and no HTTP/1 method.
	http2Start = "PRI"

	needsTLS = "HTTP/1.0 400 Bad Request\r\nContent-Type: application/json\r\n\r\n" +
		`{"error":{"code":400,"message":"this node needs TLS: use https, or give a command --ca","status":"FAILED_PRECONDITION"}}` + "\n"
)

// accept hands each connection to gRPC or to HTTP, until the listener closes.
func (s *Server) accept() {
	var warned time.Time
	for {
		conn, err := s.listener.Accept()
		if err == nil && s.connections.add(conn, s.config.Limits.Connections) {
			s.tasks.Go(func() { s.route(conn) })
			continue
		}
		if err == nil {
			conn.Close()
			if time.Since(warned) > time.Minute {
				warned = time.Now()
				s.log.Warn("refusing connections from clients, since too many are open", "limit", s.config.Limits.Connections)
			}
			continue
		}
		select {
		case <-s.closing.Done():
			return
		case <-time.After(time.Second):
			s.log.Warn("cannot accept connections from clients", "cause", err)
		}
	}
}

func (s *Server) route(raw net.Conn) {
	hangUp := func() { raw.Close() }
	keep := context.AfterFunc(s.closing, hangUp)
	conn, isGRPC, err := s.identify(raw)
	switch {
	case !keep() || err != nil:
		hangUp()
	case isGRPC:
		// gRPC's Stop would wait out a client that stalls in the rest of its preface.
		release := context.AfterFunc(s.aborted, hangUp)
		time.AfterFunc(openTimeout, func() { release() })
		s.grpcConns.give(conn)
	default:
		s.httpConns.give(conn)
	}
}

func (s *Server) identify(raw net.Conn) (conn net.Conn, isGRPC bool, err error) {
	if err := raw.SetDeadline(time.Now().Add(openTimeout)); err != nil {
		return nil, false, err
	}
	if s.config.TLS != nil {
		secured := tls.Server(raw, s.config.TLS)
		err = secured.Handshake()
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			_, _ = io.WriteString(raw, needsTLS) // It is a courtesy, on a connection about to close.
		}
		conn, isGRPC = secured, secured.ConnectionState().NegotiatedProtocol == "h2"
	} else {
		var start []byte
		conn, start, err = peek(raw, len(http2Start))
		isGRPC = string(start) == http2Start
	}
	if err != nil {
		return nil, false, err
	}
	return conn, isGRPC, raw.SetDeadline(time.Time{})
}

// peekByReading returns a connection's first bytes, and a connection that still has them.
func peekByReading(conn net.Conn, size int) (net.Conn, []byte, error) {
	r := bufio.NewReaderSize(conn, size)
	start, err := r.Peek(size)
	return replaying{conn, r}, start, err
}

type replaying struct {
	net.Conn
	reader *bufio.Reader
}

func (c replaying) Read(b []byte) (int, error) { return c.reader.Read(b) }

// handoff is a net.Listener of connections that were accepted elsewhere.
type handoff struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandoff(addr net.Addr) *handoff {
	return &handoff{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handoff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		conn.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *handoff) Addr() net.Addr { return h.addr }
