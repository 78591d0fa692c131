package server

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

const (
	spacePoll = 2 * peer.HeartbeatInterval
	// maxReserve is the space kept for work under way: commits, flushes and compactions.
	maxReserve = 512 << 20
)

// spaceLeft judges a disk. Deletes may use half the reserve, since they are how to win it back.
func spaceLeft(free, total uint64) peer.Space {
	switch reserve := min(total/4, maxReserve); {
	case free < reserve/2:
		return peer.SpaceOut
	case free < reserve:
		return peer.SpaceLow
	}
	return peer.SpaceAmple
}

// spaceWatch refuses commits while any live node is short of disk. A node cannot
// refuse replication, so the others must stop for it.
type spaceWatch struct{ worst atomic.Pointer[shortage] }

type shortage struct {
	space peer.Space
	node  placement.Node
}

// room is node.Config.Room.
func (w *spaceWatch) room(adds bool) error {
	worst := w.worst.Load()
	if worst == nil || (worst.space == peer.SpaceLow && !adds) {
		return nil
	}
	return dberr.New(dberr.Exhausted, "the node at %s is short of disk space, so nothing was written; commits resume when it has more, or is stopped", worst.node.PeerAddr)
}

// shortOfSpace is node.Config.ShortOfSpace.
func (w *spaceWatch) shortOfSpace() peer.NodeID {
	if worst := w.worst.Load(); worst != nil {
		return worst.node.ID
	}
	return 0
}

func (w *spaceWatch) run(ctx context.Context, n *node.Node, disk *kv.Pebble, log *slog.Logger) {
	own := peer.SpaceAmple
	for ctx.Err() == nil {
		// A file system that cannot say is left to fail its writes.
		if free, total, err := disk.Space(); err == nil && spaceLeft(free, total) != own {
			own = spaceLeft(free, total)
			n.Endpoint.UpdateVitals(func(v *peer.Vitals) { v.Space = own })
			if own == peer.SpaceAmple {
				log.Info("the disk has space again", "free_mib", free>>20)
			} else {
				log.Error("the disk is short of space, so the cluster refuses commits", "free_mib", free>>20)
			}
		}
		w.worst.Store(worstShortage(n))
		_ = sched.Sleep(ctx, sched.Real{}, sched.Real{}.ToNext(spacePoll)) // It fails only when ctx ends.
	}
}

func worstShortage(n *node.Node) (worst *shortage) {
	catalog := n.Cluster.Catalog()
	if catalog == nil {
		return nil
	}
	for _, member := range catalog.Nodes {
		space := n.Endpoint.Vitals(member.ID).Space
		if space != peer.SpaceAmple && n.Endpoint.Up(member.ID) && (worst == nil || space > worst.space) {
			worst = &shortage{space, member}
		}
	}
	return worst
}
