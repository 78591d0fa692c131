package disk

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Interval is the pause between looks.
const Interval = 2 * peer.HeartbeatInterval

// Watch acts on the disks of one node and its peers. It never writes to the disk or waits for
// the node's loop, so it works while those are stuck. It is safe for concurrent use.
type Watch struct {
	// Measure returns the free and the total bytes of the node's disk.
	Measure  func() (free, total uint64, err error)
	Endpoint *peer.Endpoint
	// Catalog returns nil until the node has a cluster.
	Catalog func() *placement.Catalog
	Log     *slog.Logger
	Tasks   *sched.Tasks

	host atomic.Pointer[raftgroup.Counters]
	// grader and stalls belong to Look.
	grader grader
	stalls stallMeter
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

// Follow has the watch time the work of the node's host, once that has started.
func (w *Watch) Follow(host *raftgroup.Counters) { w.host.Store(host) }

// Look measures the disk, and acts. One task calls it, again and again.
func (w *Watch) Look(context.Context) {
	catalog, self := w.Catalog(), w.Endpoint.ID()
	if catalog == nil {
		return
	}
	last := w.Endpoint.Vitals(self).Disk
	own := last
	// A file system that cannot say is left to fail its writes.
	free, total, err := w.Measure()
	if err == nil {
		own.Space = w.grader.regrade(last, free, total)
	}
	var stall time.Duration
	if host := w.host.Load(); host != nil {
		stall = w.stalls.look(host)
	}
	own.Stalled = stall >= stalledAfter
	own.StoodDown = (own.Space != peer.SpaceAmple || stall >= hungAfter) && slices.Contains(standDown(catalog.Slots, w.heard(catalog, own), w.Endpoint.Hears), self)
	if own != last {
		w.Endpoint.SetDisk(own)
		w.Tasks.Go(func(context.Context) { w.announce(last, own, free) }) // The log may be on the disk that hangs.
	}
	w.worst.Store(w.worstShortage(catalog))
}

// heard takes a disk that has stalled for one with no space, since neither takes a write.
func (w *Watch) heard(catalog *placement.Catalog, own peer.Disk) map[peer.NodeID]peer.Space {
	heard := map[peer.NodeID]peer.Space{}
	note := func(id peer.NodeID, d peer.Disk) {
		if heard[id] = d.Space; d.Stalled {
			heard[id] = peer.SpaceOut
		}
	}
	for _, id := range catalog.NodeIDs() {
		if w.Endpoint.Audible(id) {
			note(id, w.Endpoint.Vitals(id).Disk)
		}
	}
	note(w.Endpoint.ID(), own)
	return heard
}

func (w *Watch) announce(last, own peer.Disk, free uint64) {
	switch log := w.Log.With("free_mib", free>>20); {
	case own.Space != peer.SpaceAmple && own.StoodDown:
		log.Error("the disk is short of space, so this node stands down until it has more")
	case own.Space != peer.SpaceAmple:
		log.Error("the disk is short of space and the others cannot go on without this node, so the cluster refuses commits")
	case own.StoodDown:
		log.Error("the disk hangs, so this node stands down until it answers")
	case last.Space != peer.SpaceAmple:
		log.Info("the disk has space again")
	case own.Stalled:
		log.Warn("this node has been waiting for its disk for seconds")
	default:
		log.Info("the disk answers again")
	}
}

// worstShortage passes over a node with no seats. One whose disk is too full to store that news may come up all the same.
func (w *Watch) worstShortage(catalog *placement.Catalog) (worst *shortage) {
	for _, member := range catalog.Nodes {
		space := w.Endpoint.Vitals(member.ID).Disk.Space
		if space != peer.SpaceAmple && w.Endpoint.Up(member.ID) && catalog.SeatsOf(member.ID) > 0 && (worst == nil || space > worst.space) {
			worst = &shortage{space, member}
		}
	}
	return worst
}
