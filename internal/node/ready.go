package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/raftgroup"
)

// Ready says why the node should not be sent work, nor the next one be stopped, or
// returns nil. It is InService, once the node has caught up for the first time since it started.
func (n *Node) Ready() error {
	if err := n.InService(); err != nil {
		return err
	}
	return n.warmUp.pending()
}

// InService says why the node cannot do work, or returns nil. It needs a
// catalog on disk and a majority of every slot within reach, never every peer.
func (n *Node) InService() error {
	switch halted := n.Cluster.Halted(); {
	case n.Cluster.Catalog() == nil:
		return service.ErrNoCluster
	case halted != nil:
		return halted
	case n.Endpoint.StoodDown(n.Endpoint.ID()):
		return service.WhyStoodDown(n.Endpoint)
	case !n.Host.Layout().HasMajorities(n.Endpoint.Up):
		return raftgroup.ErrUnreachable
	}
	return n.Indexes.Ready()
}

var errWarmingUp = dberr.New(dberr.Unavailable, "this node has yet to learn whether it has caught up")

// warmUp is a check that must pass once. Lag after that is no reason to turn clients away, or load would unready every node.
type warmUp struct {
	latest atomic.Pointer[error]
}

func (w *warmUp) pending() error {
	if err := w.latest.Load(); err != nil {
		return *err
	}
	return errWarmingUp
}

// run checks less often the longer it takes, since a check costs the peers more the more this node has missed.
func (w *warmUp) run(ctx context.Context, s sched.Scheduler, check func(context.Context) error) {
	const shortestPause, longestPause = 2 * time.Millisecond, 500 * time.Millisecond
	began := s.Now()
	for {
		err := check(ctx)
		w.latest.Store(&err)
		if err == nil || sched.Sleep(ctx, s, min(shortestPause+(s.Now()-began)/4, longestPause)) != nil {
			return
		}
	}
}
