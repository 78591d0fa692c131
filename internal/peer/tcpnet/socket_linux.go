//go:build !race

package tcpnet

import (
	"syscall"
	"unsafe"
)

// The sockets never block, so the runtime need not be told of these calls. Telling it wakes its
// monitor thread on a quiet node, for every frame. The race detector needs the ordinary calls.

func readSocket(fd int, b []byte) (int, error) { return rawCall(syscall.SYS_READ, fd, b) }

func writeSocket(fd int, b []byte) (int, error) { return rawCall(syscall.SYS_WRITE, fd, b) }

func rawCall(call uintptr, fd int, b []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
