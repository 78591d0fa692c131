package transport

import (
	"maps"
	"net"
	"sync"
)

// connections are a port's open TCP connections, by the client's address. They go
// to gRPC unwrapped, so nothing says when one closes: the closed ones are
// looked for only when the table is full.
type connections struct {
	mu     sync.Mutex
	byAddr map[ends]*net.TCPConn
}

type ends struct{ local, remote string }

// add reports whether there is room for a connection.
func (c *connections) add(conn net.Conn, limit int) bool {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return true // It comes from within the process.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byAddr) >= limit {
		maps.DeleteFunc(c.byAddr, func(_ ends, known *net.TCPConn) bool { return isClosed(known) })
	}
	if len(c.byAddr) >= limit {
		return false
	}
	c.byAddr[ends{tcp.LocalAddr().String(), tcp.RemoteAddr().String()}] = tcp
	return true
}

func isClosed(conn *net.TCPConn) bool {
	raw, err := conn.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (c *connections) hangUp(local, remote net.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.byAddr[ends{local.String(), remote.String()}]; conn != nil {
		conn.Close()
	}
}
