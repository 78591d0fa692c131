//go:build unix

package transport

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"
)

// peek leaves a TCP connection's first bytes in the kernel. gRPC then gets the
// connection unwrapped, which it needs for its timeouts and pooled reads.
func peek(conn net.Conn, size int) (net.Conn, []byte, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return peekByReading(conn, size)
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	start := make([]byte, size)
	var peekErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		n, _, err := syscall.Recvfrom(int(fd), start, syscall.MSG_PEEK)
		switch {
		case errors.Is(err, syscall.EAGAIN):
			return false
		case err != nil || n == 0:
			peekErr = cmp.Or(err, io.EOF)
			return true
		}
		return n == size
	})
	return conn, start, cmp.Or(err, peekErr)
}
