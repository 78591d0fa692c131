package procs

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Run runs one of kindred's commands against the node, and returns what it printed.
func (n *Node) Run(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, n.binary, append(args, "--addr", n.Addr)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kindred %s on %s: %w\n%s", strings.Join(args, " "), n.Name, err, out)
	}
	return string(out), err
}

// WaitHealthy waits until the node is ready, and finds every seat filled by a live node that has caught up.
func (n *Node) WaitHealthy(ctx context.Context) error {
	if err := n.WaitReady(ctx); err != nil {
		return err
	}
	wait := time.Hour
	if deadline, set := ctx.Deadline(); set {
		wait = time.Until(deadline) * 9 / 10 // The command then has time to say what is wrong.
	}
	_, err := n.Run(ctx, "status", "--wait", wait.String())
	return err
}

// Drain moves the node's seats to the others, and waits until it has none.
func (n *Node) Drain(ctx context.Context) error {
	_, err := n.Run(ctx, "node", "drain", n.PeerAddr)
	return err
}
