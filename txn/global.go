package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// censuses lets all the readers that arrive during one census share the next.
type censuses struct {
	mu      sync.Mutex
	running bool
	next    *censusRound
	// This node's replica is complete up to at, under that version of the catalog.
	at      hlc.Timestamp
	catalog uint64
}

type censusRound struct {
	done  atomic.Bool
	ended sched.Cond
	at    hlc.Timestamp
	err   error
}

// SnapshotAll picks a time that follows every commit acknowledged so far, for a read of all groups.
func (c *Coordinator) SnapshotAll(ctx context.Context) (Consistency, error) {
	at, err := c.confirmAll(ctx)
	if errors.Is(err, raftgroup.ErrBehind) || errors.Is(err, raftgroup.ErrNotHeld) {
		at, err = c.Host.Snapshot(ctx) // Another node's replica will have to serve the read.
	}
	return Consistency{At: at}, err
}

// ReadAll runs read on a view of every group that this node holds: as they are,
// if how is eventual, or else at its time. Only what is in scope need be right,
// and the reader must pass over the rows of any slot that the view's Held lacks or took after its time.
func (c *Coordinator) ReadAll(ctx context.Context, how Consistency, scope replica.Scope, read func(*replica.View) error) error {
	held := c.Host.Holdings()
	if !how.Eventual {
		c.census.mu.Lock()
		confirmed := how.At <= c.census.at && c.census.catalog == c.Cluster.Catalog().Version
		c.census.mu.Unlock()
		if !confirmed {
			if _, err := c.confirmAll(ctx); err != nil {
				return err
			}
		}
		if err := c.awaitLocks(ctx, how, scope, c.heldLocks()); err != nil {
			return err
		}
	}
	view := c.viewOf(held, how.At)
	if view == nil {
		return c.ReadAll(ctx, how, scope, read)
	}
	defer view.Close()
	return read(view)
}

func (c *Coordinator) confirmAll(ctx context.Context) (hlc.Timestamp, error) {
	all := &c.census
	all.mu.Lock()
	if all.next == nil {
		all.next = &censusRound{}
	}
	round := all.next
	if !all.running && !c.tasks.Go(c.runCensuses) {
		all.mu.Unlock()
		return 0, raftgroup.ErrStopped
	}
	all.running = true
	all.mu.Unlock()
	if err := round.ended.Wait(ctx, c.Sched, sched.Forever, round.done.Load); err != nil {
		return 0, err
	}
	return round.at, round.err
}

func (c *Coordinator) runCensuses(ctx context.Context) {
	for all := &c.census; ; {
		all.mu.Lock()
		round := all.next
		all.next, all.running = nil, round != nil
		all.mu.Unlock()
		if round == nil {
			return
		}
		var version uint64
		if round.at, version, round.err = c.takeCensus(ctx); round.err == nil {
			all.mu.Lock()
			all.at, all.catalog = round.at, version
			all.mu.Unlock()
		}
		round.done.Store(true)
		round.ended.Broadcast()
	}
}

// takeCensus completes this node's replica up to a fresh time, shutting out the nodes that do not answer.
func (c *Coordinator) takeCensus(ctx context.Context) (at hlc.Timestamp, version uint64, err error) {
	// A node is given a moment to come back before the cluster goes to the trouble.
	const grace, pause, patience = 150 * time.Millisecond, 10 * time.Millisecond, 4 * time.Second
	ctx, cancel := c.Sched.WithTimeout(ctx, patience+20*c.Endpoint.RoundTrip())
	defer cancel()
	// A peer's query can come between the node's start and the publishing of its catalog.
	if c.Cluster.Catalog() == nil {
		return 0, 0, raftgroup.ErrNotHeld
	}
	for began := c.Sched.Now(); ; {
		catalog := c.Cluster.Catalog()
		var down []peer.NodeID
		if nodes := catalog.NodeIDs(); len(c.Endpoint.Live(nodes)) < len(nodes) {
			down = slices.DeleteFunc(catalog.Active(), c.Endpoint.Up)
		}
		switch {
		case catalog.AbsenceOf(c.Endpoint.ID()) != nil:
			return 0, 0, raftgroup.ErrNotHeld
		case len(down) > 0 && c.Sched.Now()-began < grace:
		case len(down) > 0:
			err = c.shutOut(ctx, down)
		case slices.ContainsFunc(catalog.Absences, func(a placement.Absence) bool { return !a.Closed }):
			err = c.closeAbsences(ctx, catalog)
		default:
			if at, err = c.Host.ConfirmAll(ctx, catalog.Slots); err == nil || errors.Is(err, raftgroup.ErrBehind) || errors.Is(err, raftgroup.ErrNotHeld) {
				return at, catalog.Version, err
			}
		}
		if errors.Is(err, raftgroup.ErrUnreachable) || sched.Sleep(ctx, c.Sched, pause) != nil {
			return 0, 0, raftgroup.ErrUnreachable
		}
	}
}
