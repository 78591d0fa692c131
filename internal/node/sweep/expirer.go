package sweep

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// rewindTime is how often a scan that has caught up starts again, for the entities that were locked, were
// written already expired, or were another node's to delete. Each start wades through the rows that have been deleted.
const rewindTime = 4 * time.Second

// Ahead is how far a test has moved TTL's time forward in a project or, for "", the furthest in any.
type Ahead func(project string) time.Duration

// Expirer carries out the TTL policies in the slots of which this node is the first live holder.
type Expirer struct {
	// Deleted counts the entities deleted, and Delay sums the milliseconds by which they had expired.
	Deleted, Delay atomic.Int64
	// Paused is set while the nodes' clocks disagree.
	Paused atomic.Bool

	config  Config
	permits *permits
	// The scans belong to work.
	scans   scans
	rewound time.Duration
}

// scans has, for each policy's ID, the row of its index at which to go on.
type scans map[uint64][]byte

func newExpirer(c Config, permits *permits) *Expirer {
	if c.Ahead == nil {
		c.Ahead = func(string) time.Duration { return 0 }
	}
	return &Expirer{config: c, permits: permits, scans: scans{}}
}

func hasPolicies(c *placement.Catalog) bool { return len(c.TTL) > 0 }

var errClocksDisagree = dberr.New(dberr.Precondition, "no majority of the nodes agree on the time of day to within %v, so TTL deletes nothing; set their clocks", wallTolerance)

func (e *Expirer) work(ctx context.Context) error {
	c := e.config
	if c.Sched.Now()-e.rewound >= rewindTime {
		e.scans, e.rewound = scans{}, c.Sched.Now()
	}
	for {
		began := c.Sched.Now()
		if more, err := e.deleteSome(ctx, e.scans); err != nil || !more {
			return err
		}
		if err := c.rest(ctx, began, len(c.Member.Catalog().Nodes)); err != nil {
			return err
		}
	}
}

// SweepNow deletes, without resting, all of this node's share that is due and not locked.
func (e *Expirer) SweepNow(ctx context.Context) (err error) {
	for from, more := (scans{}), true; more && err == nil; {
		more, err = e.deleteSome(ctx, from)
	}
	return err
}

func (e *Expirer) now(under permit) (hlc.Timestamp, error) {
	now, agreed := agreedTime(under.walls, len(under.catalog.Nodes))
	wasPaused := e.Paused.Swap(!agreed)
	if agreed {
		return now, nil
	}
	if !wasPaused {
		e.config.Log.Warn(errClocksDisagree.Error())
	}
	return 0, errClocksDisagree
}

// deleteSome deletes one batch, and reports whether more may be due.
func (e *Expirer) deleteSome(ctx context.Context, from scans) (more bool, err error) {
	under, err := e.permits.take(ctx)
	if err != nil {
		return false, err
	}
	now, err := e.now(under)
	if err != nil {
		return false, err
	}
	var versions []replica.Read
	var overdue []time.Duration
	mine := sweptBy(under.catalog.Slots, e.config.Endpoint.ID(), e.config.Endpoint.Up)
	// Each policy has a share, so that one's backlog does not hold up the others.
	limit := max(batchSize/max(len(under.catalog.TTL), 1), batchSize/8)
	for _, policy := range under.catalog.TTL {
		dueIn := func(project string) hlc.Timestamp { return now.Add(e.config.Ahead(project) - policy.Offset()) }
		dated, next, err := e.config.Replica.DatedUpTo(policy.Index(), from[policy.ID], dueIn(""), limit, func(key entity.Key, at hlc.Timestamp) bool {
			return mine[under.catalog.Slots.Index(raftgroup.ID(key.Root()))] && at <= dueIn(key.Partition().Project)
		})
		if err != nil {
			return false, err
		}
		from[policy.ID], more = next, more || len(dated) == limit
		for _, d := range dated {
			// One that was written already expired could not have been deleted before then.
			expired := max(d.Time.Add(policy.Offset()), hlc.Timestamp(d.Version))
			versions, overdue = append(versions, replica.Read{Key: d.Key, Version: d.Version}), append(overdue, max(now.Add(wallMargin).Sub(expired), 0))
		}
	}
	if len(versions) == 0 {
		return false, nil
	}
	swept, err := e.permits.delete(ctx, under, versions)
	for i, result := range swept {
		if result == txn.SweepDeleted {
			e.Deleted.Add(1)
			e.Delay.Add(overdue[i].Milliseconds())
		}
	}
	return more, err
}

// sweptBy reports, for each slot, whether a node is its first live holder and can reach a majority.
func sweptBy(layout raftgroup.Layout, node peer.NodeID, up func(peer.NodeID) bool) []bool {
	swept := make([]bool, len(layout))
	for i, slot := range layout {
		first := slices.IndexFunc(slot.Seats, func(n peer.NodeID) bool { return up(n) && slot.Active(n) })
		swept[i] = first >= 0 && slot.Seats[first] == node && slot.HasMajority(up)
	}
	return swept
}
