//go:build unix

package procs

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// startTied starts cmd so that it dies with this process, however that ends and
// even while frozen: a shell waits on a pipe that only we hold, and kills cmd when
// it closes. Call untie once cmd has ended.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	// In groups of their own, neither hears the terminal's Ctrl-C; we decide what follows.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watcher := exec.Command("/bin/sh", "-c", `read -r line; kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = watcher.StdinPipe(); err == nil {
		err = watcher.Start()
	}
	if err != nil {
		reap(cmd)
		return nil, err
	}
	return func() { reap(watcher) }, nil
}

func reap(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func terminate(p *os.Process) error { return p.Signal(syscall.SIGTERM) }
func freeze(p *os.Process) error    { return p.Signal(syscall.SIGSTOP) }
func thaw(p *os.Process) error      { return p.Signal(syscall.SIGCONT) }
