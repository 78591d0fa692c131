//go:build unix

package tcpnet

import (
	"errors"
	"io"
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
		written, _ = writeSocket(int(fd), pending)
		return true
	}
	return func(b []byte) int {
		pending, written = b, 0
		_ = raw.Write(attempt)
		return max(written, 0)
	}
}

// frameWatcher returns a readFrames that spares the read which finds nothing, of which a lone frame would have one.
//
// A read that does not fill its room has emptied the socket, so the next step is to wait. That must
// be within one call of raw.Read, since each call begins by forgetting that the socket became ready.
// An end that arrives together with the last frame goes unseen until the next write or keep-alive.
func frameWatcher(tcp *net.TCPConn) func(deliver func([]byte)) error {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	return func(deliver func([]byte)) (failure error) {
		frames := newFrameReader(deliver)
		attempt := func(fd uintptr) (done bool) {
			room := frames.room()
			switch n, err := readSocket(int(fd), room); {
			case errors.Is(err, syscall.EAGAIN):
				return false
			case errors.Is(err, syscall.EINTR):
			case err != nil:
				failure = err
			case n == 0:
				failure = io.EOF
			default:
				failure = frames.filled(n)
				return failure != nil || n == len(room)
			}
			return true
		}
		for failure == nil {
			if err := raw.Read(attempt); err != nil {
				return err
			}
		}
		return failure
	}
}
