//go:build unix

package tcpnet

import (
	"net"
	"syscall"
)

// nonBlockingWriter returns a function, for one caller at a time, that writes what
// the socket will take at once. An error counts as nothing taken, and the
// blocking write that follows meets it again.
func nonBlockingWriter(tcp *net.TCPConn) func([]byte) int {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var pending []byte
	var written int
	attempt := func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), pending)
		return true
	}
	return func(b []byte) int {
		pending, written = b, 0
		_ = raw.Write(attempt)
		return max(written, 0)
	}
}
