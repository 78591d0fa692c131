package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// slowSyncs replaces this process with command, under a seccomp filter that makes each
// fsync and fdatasync wait for a helper process. With no command it is that helper.
//
// strace can inject delays too, but even with --seccomp-bpf it stops every system
// call of a thread that has not synced yet, which punishes a store with many threads.
func slowSyncs(delay string, command []string) error {
	wait, err := time.ParseDuration(delay)
	if err != nil {
		return err
	}
	if len(command) == 0 {
		const firstExtraFile = 3
		return releaseSyncs(firstExtraFile, wait)
	}
	// The filter and the helper's life are tied to this thread, which alone survives the exec.
	runtime.LockOSThread()
	listener, err := interceptSyncs()
	if err != nil {
		return fmt.Errorf("%w: %w", errNoSlowSyncs, err)
	}
	helper := exec.Command("/proc/self/exe", slowSyncsCommand, delay)
	helper.ExtraFiles, helper.Stderr = []*os.File{listener}, os.Stderr
	helper.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if err := helper.Start(); err != nil {
		return err
	}
	return unix.Exec(command[0], command, os.Environ())
}

func interceptSyncs() (*os.File, error) {
	const equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: equals, K: unix.SYS_FSYNC, Jt: 2},
		{Code: equals, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	// A signal must not start the wait again.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(listener, "seccomp"), nil
}

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	heldCall struct {
		id uint64
		_  [72]byte
	}
	verdict struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// releaseSyncs lets each held call go on after the wait. Calls wait side by side.
func releaseSyncs(listener uintptr, wait time.Duration) error {
	// Threads that sleep in the kernel must not keep the others from running.
	runtime.GOMAXPROCS(16)
	for {
		var call heldCall
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call)))
		if errno == unix.EINTR || errno == unix.ENOENT {
			continue
		}
		if errno != 0 {
			return errno
		}
		go func() {
			// Go's own timers may be a millisecond late.
			left := unix.NsecToTimespec(wait.Nanoseconds())
			for errors.Is(unix.Nanosleep(&left, &left), unix.EINTR) {
			}
			proceed := verdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			// Any other failure means that the caller has been killed.
			for errno := unix.EINTR; errno == unix.EINTR; {
				_, _, errno = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&proceed)))
			}
		}()
	}
}
