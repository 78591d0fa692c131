package procs

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/client/dial"
)

// Node is one member of a Cluster. Its addresses and command line stay the same
// through restarts. It is safe for concurrent use.
type Node struct {
	Name string
	// Addr serves clients, and PeerAddr other nodes.
	Addr, PeerAddr string
	// SpareAddr is kept free for whatever else the caller makes the node listen on.
	SpareAddr string
	DataDir   string
	// LogPath collects the output of all the node's processes.
	LogPath string

	ports     Ports
	binary    string
	tls       *tls.Config
	args, env []string

	starting sync.Mutex
	latest   atomic.Pointer[process]
}

type process struct {
	*os.Process
	// asked is set before the process is told to end.
	asked atomic.Bool
	// gone is closed once state is set.
	gone  chan struct{}
	state *os.ProcessState
}

// Start runs the node unless it is running. It does not wait for it to be ready.
func (n *Node) Start() error {
	n.starting.Lock()
	defer n.starting.Unlock()
	if n.running() != nil {
		return nil
	}
	log, err := os.OpenFile(n.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("start %s: %w", n.Name, err)
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(n.binary, n.args...)
	cmd.Stdout, cmd.Stderr = log, log
	// The caller's own settings for kindred must not leak into this cluster.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KINDRED_") })
	cmd.Env = slices.Concat(inherited, n.env)
	untie, err := startTied(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", n.Name, err)
	}
	p := &process{Process: cmd.Process, gone: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The state says the same.
		untie()
		p.state = cmd.ProcessState
		close(p.gone)
	}()
	n.latest.Store(p)
	return nil
}

func (n *Node) running() *process {
	p := n.latest.Load()
	if p == nil {
		return nil
	}
	select {
	case <-p.gone:
		return nil
	default:
		return p
	}
}

// PID is the node's process ID, or zero if it is not running.
func (n *Node) PID() int {
	if p := n.running(); p != nil {
		return p.Pid
	}
	return 0
}

// Crashed returns an error, with the end of the log, if the node's latest process
// ended without being told to.
func (n *Node) Crashed() error {
	p := n.latest.Load()
	if p == nil || n.running() != nil || p.asked.Load() {
		return nil
	}
	return n.errorf("ended by itself (%s)", p.state)
}

// WaitReady waits until the node reports that it is ready. It fails at once if the node ends.
func (n *Node) WaitReady(ctx context.Context) error {
	for {
		p := n.running()
		if p == nil {
			return n.errorf("is not running")
		}
		err := dial.Target{Addr: n.Addr, TLS: n.tls}.Ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return n.errorf("did not become ready: %v", err)
		case <-p.gone:
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Kill ends the node with SIGKILL, if it is running, and waits until it is gone.
func (n *Node) Kill() {
	if p := n.running(); p != nil {
		p.asked.Store(true)
		_ = p.Kill() // It fails only if the process has already ended.
		<-p.gone
	}
}

// Stop sends SIGTERM, and fails unless the node then exits with status zero
// before ctx ends. Either way the node is gone on return.
func (n *Node) Stop(ctx context.Context) error {
	p := n.running()
	if p == nil {
		return n.errorf("is not running")
	}
	defer n.Kill()
	p.asked.Store(true)
	if err := terminate(p.Process); err != nil {
		return fmt.Errorf("stop %s: %w", n.Name, err)
	}
	select {
	case <-ctx.Done():
		return n.errorf("did not stop in time")
	case <-p.gone:
	}
	if !p.state.Success() {
		return n.errorf("did not stop cleanly (%s)", p.state)
	}
	return nil
}

// Freeze suspends the node with SIGSTOP. Its connections stay open.
func (n *Node) Freeze() error { return n.signal(freeze) }

// Thaw resumes a frozen node.
func (n *Node) Thaw() error { return n.signal(thaw) }

func (n *Node) signal(send func(*os.Process) error) error {
	p := n.running()
	if p == nil {
		return n.errorf("is not running")
	}
	if err := send(p.Process); err != nil {
		return fmt.Errorf("signal %s: %w", n.Name, err)
	}
	return nil
}

// Wipe kills the node and deletes its data, as when a disk is lost.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.DataDir)
}

// errorf describes the node's trouble, and quotes the end of its log.
func (n *Node) errorf(format string, args ...any) error {
	const quoted = 4 << 10
	log, _ := os.ReadFile(n.LogPath) // Without it the error is only shorter.
	return fmt.Errorf("%s %s; %s ends:\n%s", n.Name, fmt.Sprintf(format, args...), n.LogPath, log[max(0, len(log)-quoted):])
}
