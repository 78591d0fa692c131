package jepsen

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/faultport"
	"github.com/kindred-db/kindred/internal/testkit/nemesis"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/placement"
)

// roster is what the nodes of one local cluster share.
type roster struct {
	processes *procs.Cluster
	// guest is the node that has been invited, if any.
	guest *guest

	// drained is the node that has been told to leave, until it is wiped.
	drained atomic.Pointer[procs.Node]

	mu sync.Mutex
	// ids are the founders' places' present nodes. A wiped one comes back with another.
	ids []peer.NodeID
}

// guest shares the links of the node that invited it, and so its side of any partition.
type guest struct {
	*procs.Node
	id   peer.NodeID
	host int
}

func (r *roster) id(i int) peer.NodeID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ids[i]
}

func (r *roster) setID(i int, id peer.NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids[i] = id
}

func (n localNode) Wipe(context.Context) error {
	n.drained.CompareAndSwap(n.process, nil)
	return n.process.Wipe()
}

func (n localNode) Drain(ctx context.Context) error {
	n.drained.Store(n.process)
	err := n.process.Drain(ctx)
	if !n.left() {
		return err
	}
	return nil
}

func (n localNode) Settle(ctx context.Context) error {
	err := n.process.WaitHealthy(ctx)
	if !n.left() {
		return err
	}
	if err := n.rejoin(ctx); err != nil {
		return err
	}
	return n.process.WaitHealthy(ctx)
}

// left reports whether a drained node has ended as it should: a fault kept it away, and its cluster forgot it.
func (n localNode) left() bool {
	crash := n.process.Crashed()
	return n.drained.Load() == n.process && crash != nil && strings.HasSuffix(strings.TrimSpace(crash.Error()), placement.ErrRemoved.Error())
}

func (n localNode) rejoin(ctx context.Context) error {
	if err := errors.Join(n.Wipe(ctx), n.process.Start()); err != nil {
		return err
	}
	return n.Surround(ctx, nemesis.Surroundings{}) // That learns its new ID.
}

func (n localNode) Invite(ctx context.Context) error {
	const kills, longestLife = 3, 600 * time.Millisecond
	process, err := n.processes.Add()
	if err != nil {
		return err
	}
	n.guest = &guest{Node: process, host: n.index}
	for range kills {
		err = errors.Join(err, sched.Sleep(ctx, sched.Real{}, rand.N(longestLife)), n.guest.Crashed())
		n.guest.Kill()
		err = errors.Join(err, n.guest.Start())
	}
	if err == nil {
		n.guest.id, err = order(ctx, process, faultport.Orders{})
	}
	return err
}

func (n localNode) Dismiss(ctx context.Context) error {
	leaving := n.guest
	n.guest = nil
	defer leaving.Kill()
	if err := leaving.WaitHealthy(ctx); err != nil {
		return err
	}
	return leaving.Drain(ctx)
}
