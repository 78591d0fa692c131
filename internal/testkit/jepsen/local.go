package jepsen

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/testkit/faultport"
	"github.com/kindred-db/kindred/internal/testkit/nemesis"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// readyTimeout bounds the wait for a new or restarted cluster.
const readyTimeout = time.Minute

// localTarget runs processes built with the faults tag, and so needs no privilege.
type localTarget struct {
	settings Settings
	binary   string
}

func (t *localTarget) powers() nemesis.Powers {
	powers := nemesis.Powers(nemesis.AllPowers)
	if runtime.GOOS == "windows" {
		powers &^= nemesis.Freeze
	}
	if len(t.settings.Factors) == 0 { // Otherwise there may be no copy to spare, or no node.
		powers |= nemesis.Reshape
	}
	return powers
}

func (t *localTarget) build(ctx context.Context, dir string) (err error) {
	t.binary, err = procs.Build(ctx, dir, "faults")
	return err
}

func (s Settings) serveFlags() []string {
	flags := []string{"--mode", s.Mode, "--concurrency", s.concurrency(), "--link-delay", s.LinkDelay.String(), "--group-commit-rate", fmt.Sprint(s.CommitRate)}
	if len(s.Factors) > 0 {
		flags = append(flags, "--replication-factor", fmt.Sprint(s.Factors[0]))
	}
	return flags
}

func (t *localTarget) start(ctx context.Context, dir string) (*cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	processes, err := procs.Start(ctx, procs.Config{
		Binary: t.binary, Dir: dir, Nodes: t.settings.Nodes, Flags: t.settings.serveFlags(),
		Env: func(n *procs.Node) []string { return []string{faultport.AddrVariable + "=" + n.SpareAddr} },
	})
	if err != nil {
		return nil, err
	}
	c := &cluster{addrs: processes.Addrs(), stop: func(keepData bool) (err error) {
		processes.Close()
		for _, n := range processes.Nodes() {
			if !keepData {
				err = errors.Join(err, n.Wipe())
			}
		}
		return err
	}}
	r := &roster{processes: processes, ids: make([]peer.NodeID, t.settings.Nodes)}
	for i, n := range processes.Nodes() {
		if r.ids[i], err = faultport.Send(ctx, n.SpareAddr, faultport.Orders{}); err != nil {
			return nil, errors.Join(err, c.stop(false))
		}
		c.nodes = append(c.nodes, localNode{r, n, i})
	}
	return c, nil
}

// localNode treats a crash as no failure to inject a fault: Crash reports it next time.
type localNode struct {
	*roster
	process *procs.Node
	index   int
}

func (n localNode) unlessCrashed(err error) error {
	if n.process.Crashed() != nil {
		return nil
	}
	return err
}

func (n localNode) Start(context.Context) error  { return n.process.Start() }
func (n localNode) Freeze(context.Context) error { return n.unlessCrashed(n.process.Freeze()) }
func (n localNode) Thaw(context.Context) error   { return n.unlessCrashed(n.process.Thaw()) }

func (n localNode) Kill(context.Context) error {
	n.process.Kill()
	return nil
}

func (n localNode) Crash(ctx context.Context) (string, error) {
	if n.left() {
		return "", n.rejoin(ctx)
	}
	if crash := n.process.Crashed(); crash != nil {
		return crash.Error(), nil
	}
	return "", nil
}

func (n localNode) Surround(ctx context.Context, s nemesis.Surroundings) error {
	links := map[peer.NodeID]shaped.Fault{}
	for i, link := range s.Links {
		links[n.id(i)] = link
		if n.guest != nil && n.guest.host == i {
			links[n.guest.id] = link
		}
	}
	id, err := order(ctx, n.process, faultport.Orders{ClockOffset: s.ClockOffset, Links: links})
	if id != 0 {
		n.setID(n.index, id)
	}
	if err == nil && n.guest != nil && n.guest.host == n.index {
		_, err = order(ctx, n.guest.Node, faultport.Orders{Links: links})
	}
	return err
}

// order returns the node's ID, or zero if it has crashed. It keeps trying, since a node that has just started is not yet listening.
func order(ctx context.Context, process *procs.Node, orders faultport.Orders) (peer.NodeID, error) {
	for {
		id, err := faultport.Send(ctx, process.SpareAddr, orders)
		if err == nil || process.Crashed() != nil {
			return id, nil
		}
		if sched.Sleep(ctx, sched.Real{}, 5*time.Millisecond) != nil {
			return 0, err
		}
	}
}
