package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A node that joins with no seats may be taking the place of one whose disk is gone, at that one's address or
// at another. Whoever replaces disks in turn must not go on until the copies are made. So the node is a newcomer,
// through restarts, until it has once seen every slot with all the copies that it can add to.

var newcomerKey = kv.Meta.Key("newcomer")

// noteArrival is given a node's first catalog, before that is stored.
func (cl *Cluster) noteArrival(first *Catalog) error {
	if first.SeatsOf(cl.endpoint.ID()) > 0 {
		return nil
	}
	cl.newcomer.Store(true)
	return writeJSON(cl.config.Engine, newcomerKey, true)
}

func (cl *Cluster) recallArrival() error {
	var newcomer bool
	err := readJSON(cl.config.Engine, newcomerKey, &newcomer)
	cl.newcomer.Store(newcomer)
	return err
}

// outgrowNewcomer ends this node's time as a newcomer, if it is one.
func (cl *Cluster) outgrowNewcomer(ctx context.Context) {
	const pause = 50 * time.Millisecond
	if cl.Await(ctx, 1) != nil || !cl.newcomer.Load() {
		return
	}
	for cl.Catalog().checkCopies(cl.endpoint.ID(), cl.endpoint.Up) != nil {
		if sched.Sleep(ctx, cl.sched, pause) != nil {
			return
		}
	}
	if err := errors.Join(writeJSON(cl.config.Engine, newcomerKey, false), cl.config.Engine.Sync()); err != nil {
		cl.config.Fail(fmt.Errorf("store that the node is no longer new: %w", err))
	}
	cl.newcomer.Store(false)
}

// Inheriting says what a newcomer is waiting for, or returns nil. The node must have a catalog.
func (cl *Cluster) Inheriting() error {
	if !cl.newcomer.Load() {
		return nil
	}
	return cmp.Or(cl.Catalog().checkCopies(cl.endpoint.ID(), cl.endpoint.Up), error(dberr.New(dberr.Unavailable, "this node is new, and is settling in")))
}

// checkCopies returns nil if every seat is taken by a live node. It excuses a slot in which the newcomer
// sits and which can lose one more seat, since the next newcomer may be waiting for this one.
func (c *Catalog) checkCopies(newcomer peer.NodeID, up func(peer.NodeID) bool) error {
	present := func(id peer.NodeID) bool { return up(id) && !c.Node(id).Replaced }
	for _, s := range c.Slots {
		missing := slices.IndexFunc(s.Seats, func(id peer.NodeID) bool { return !present(id) })
		excused := s.Active(newcomer) && s.HasMajority(func(id peer.NodeID) bool { return id != newcomer && present(id) })
		if missing >= 0 && !excused {
			return dberr.New(dberr.Unavailable, "this node is new, and waits until node %s is back or its seats are rebuilt; if it is gone for good, see `kindred node remove`", s.Seats[missing])
		}
	}
	for _, s := range c.Slots {
		if s.Filling.Seat != 0 {
			return dberr.New(dberr.Unavailable, "this node is new, and waits until node %s has filled its seats", s.Node(s.Filling.Seat))
		}
	}
	return nil
}
