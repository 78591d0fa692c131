package space

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// Interval is the pause between looks.
const Interval = 2 * peer.HeartbeatInterval

// Watch acts on the space of one node and its peers. It never writes to the disk or waits for
// the node's loop, so it works while those are stuck. It is safe for concurrent use.
type Watch struct {
	// Measure returns the free and the total bytes of the node's disk.
	Measure  func() (free, total uint64, err error)
	Endpoint *peer.Endpoint
	// Catalog returns nil until the node has a cluster.
	Catalog func() *placement.Catalog
	Log     *slog.Logger

	// grader belongs to Look.
	grader grader
	// worst is the shortest of the nodes that are up and have seats, or nil if none is short.
	worst atomic.Pointer[shortage]
}

type shortage struct {
	space peer.Space
	node  placement.Node
}

// Room is txn.Config.Room.
func (w *Watch) Room(adds bool) error {
	worst := w.worst.Load()
	if worst == nil || (worst.space == peer.SpaceLow && !adds) {
		return nil
	}
	return dberr.New(dberr.Exhausted, "the node at %s is short of disk space and the others cannot go on without it, so nothing was written; commits resume when it has more", worst.node.PeerAddr)
}

// Short returns the node for whose sake Room refuses, or zero.
func (w *Watch) Short() peer.NodeID {
	if worst := w.worst.Load(); worst != nil {
		return worst.node.ID
	}
	return 0
}

// Look measures the disk, and acts. One task calls it, again and again.
func (w *Watch) Look(context.Context) {
	catalog, self := w.Catalog(), w.Endpoint.ID()
	if catalog == nil {
		return
	}
	last := w.Endpoint.Vitals(self)
	own := last
	// A file system that cannot say is left to fail its writes.
	free, total, err := w.Measure()
	if err == nil {
		own.Space = w.grader.regrade(last, free, total)
	}
	own.StoodDown = own.Space != peer.SpaceAmple && slices.Contains(standDown(catalog.Slots, w.heard(catalog, own.Space), w.Endpoint.Hears), self)
	if own != last {
		w.Endpoint.SetSpace(own.Space, own.StoodDown)
		w.announce(own, free)
	}
	w.worst.Store(w.worstShortage(catalog))
}

func (w *Watch) heard(catalog *placement.Catalog, own peer.Space) map[peer.NodeID]peer.Space {
	heard := map[peer.NodeID]peer.Space{}
	for _, id := range catalog.NodeIDs() {
		if w.Endpoint.Audible(id) {
			heard[id] = w.Endpoint.Vitals(id).Space
		}
	}
	heard[w.Endpoint.ID()] = own
	return heard
}

func (w *Watch) announce(own peer.Vitals, free uint64) {
	switch log := w.Log.With("free_mib", free>>20); {
	case own.Space == peer.SpaceAmple:
		log.Info("the disk has space again")
	case own.StoodDown:
		log.Error("the disk is short of space, so this node stands down until it has more")
	default:
		log.Error("the disk is short of space and the others cannot go on without this node, so the cluster refuses commits")
	}
}

// worstShortage passes over a node with no seats. One whose disk is too full to store that news may come up all the same.
func (w *Watch) worstShortage(catalog *placement.Catalog) (worst *shortage) {
	for _, member := range catalog.Nodes {
		space := w.Endpoint.Vitals(member.ID).Space
		if space != peer.SpaceAmple && w.Endpoint.Up(member.ID) && catalog.SeatsOf(member.ID) > 0 && (worst == nil || space > worst.space) {
			worst = &shortage{space, member}
		}
	}
	return worst
}
