package txn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// historyTime is how far back a read may ask to go.
const historyTime = time.Hour

// Consistency says what a read must see. The zero value is a strong read of the latest state.
type Consistency struct {
	// Eventual reads the replica as it is.
	Eventual bool
	// At is a snapshot's time.
	At hlc.Timestamp
	// Committer is set when a transaction checks a query at its commit time.
	Committer replica.Owner
	// Scope, if set, spares Read from waiting for locks on other entities.
	Scope replica.Scope
	// confirmed says that this node has confirmed At for those of the groups in hand that it then held.
	confirmed *raftgroup.Holdings
}

func groupIDs(roots []entity.Key, wanted func(entity.Key) bool) []raftgroup.ID {
	ids := make([]raftgroup.ID, 0, len(roots))
	for _, root := range roots {
		if wanted == nil || wanted(root) {
			ids = append(ids, raftgroup.ID(root))
		}
	}
	return ids
}

// Snapshot picks a time that follows every commit acknowledged so far, for a read of these groups.
func (c *Coordinator) Snapshot(ctx context.Context, groups []entity.Key) (Consistency, error) {
	for {
		held := c.Host.Holdings()
		at, err := c.Host.Snapshot(ctx, groupIDs(groups, c.Holds)...)
		if errors.Is(err, raftgroup.ErrNotHeld) && held != c.Host.Holdings() {
			continue
		}
		if errors.Is(err, raftgroup.ErrNotHeld) {
			return c.Snapshot(ctx, nil) // A test withholds one of the groups, so another node will read it.
		}
		if len(groups) == 0 {
			held = nil
		}
		return Consistency{At: at, confirmed: held}, err
	}
}

// CheckReadTime refuses a time that a client may not read at. It never moves
// the clock, so a client cannot push the cluster into the future.
func (c *Coordinator) CheckReadTime(ctx context.Context, at hlc.Timestamp) error {
	// A client's clock may be a little ahead of ours. Waiting is kinder than refusing.
	const tolerated = time.Second
	if err := c.awaitClock(ctx); err != nil {
		return err
	}
	if at < c.Clock.Now().Add(-historyTime) {
		return replica.ErrNoHistory
	}
	if at <= c.Clock.Now() {
		return nil
	}
	if _, err := c.Host.Snapshot(ctx); err != nil { // Another node's commit may have that time.
		return err
	}
	if now := c.Clock.Now(); at > now && at <= now.Add(tolerated) {
		if err := sched.Sleep(ctx, c.Sched, at.Sub(now)+time.Millisecond); err != nil {
			return err
		}
	}
	if at > c.Clock.Now() {
		return dberr.Invalidf("The requested 'read_time' cannot be in the future.")
	}
	return nil
}

// Read runs read on a view in which the groups, which this node must hold, are as consistent as asked.
func (c *Coordinator) Read(ctx context.Context, how Consistency, groups []entity.Key, read func(*replica.View) error) error {
	for ; ; how.confirmed = nil {
		held := c.Host.Holdings()
		for _, group := range groups {
			if i := held.Layout.Index(raftgroup.ID(group)); !held.Has(i) || (!how.Eventual && !held.Layout[i].Active(c.Endpoint.ID())) {
				return raftgroup.ErrNotHeld
			}
		}
		if how.confirmed != held {
			how.confirmed = nil
		}
		if !how.Eventual {
			if err := c.catchUp(ctx, how, groups); err != nil {
				return err
			}
		}
		view := c.viewOf(held, how.At)
		if view == nil {
			continue
		}
		err := read(view)
		view.Close()
		if !errors.Is(err, replica.ErrInstalling) || how.Eventual {
			return err
		}
	}
}

// viewOf opens a view, or returns nil if the node's seats have changed since it held those given.
func (c *Coordinator) viewOf(held *raftgroup.Holdings, at hlc.Timestamp) *replica.View {
	view := c.Replica.View(at)
	if view.Held = held; held != c.Host.Holdings() {
		view.Close()
		return nil
	}
	return view
}

// heldLocks leaves out the locks of slots that are being copied or dropped, which nothing resolves here.
func (c *Coordinator) heldLocks() []*replica.Lock {
	held := c.Host.Holdings()
	return slices.DeleteFunc(c.Replica.Locks(), func(l *replica.Lock) bool { return !held.HasGroup(raftgroup.ID(l.Group)) })
}

func (c *Coordinator) catchUp(ctx context.Context, how Consistency, groups []entity.Key) error {
	if how.confirmed == nil {
		if err := c.Host.ConfirmAt(ctx, how.At, groupIDs(groups, nil)...); err != nil {
			return err
		}
	}
	var held []*replica.Lock
	for _, group := range groups {
		held = append(held, c.Replica.LocksOf(group)...)
	}
	return c.awaitLocks(ctx, how, how.Scope, held)
}

// awaitLocks waits for those of the locks that may hide a write, since a prepared
// transaction may already have been acknowledged. Locks taken from here on belong
// to later ones, so a busy group cannot keep a reader waiting.
func (c *Coordinator) awaitLocks(ctx context.Context, how Consistency, scope replica.Scope, held []*replica.Lock) error {
	for _, l := range held {
		if l.ID == how.Committer.ID || !l.Hides(how.At, scope) {
			continue
		}
		// Two transactions that check queries may each wait for the other. The older ends that.
		if how.Committer.Age != 0 && how.Committer.OlderThan(l.Owner) {
			if errors.Is(c.Replica.AwaitRelease(ctx, l, 10*time.Millisecond+4*c.Endpoint.RoundTrip()), sched.ErrTimeout) {
				if err := c.finishFor(ctx, l.Owner, []entity.Key{l.Group}); err != nil {
					return err
				}
			}
		}
		if err := c.awaitLock(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

// awaitLock waits for a lock to go. Upkeep recovers one whose coordinator has died.
func (c *Coordinator) awaitLock(ctx context.Context, l *replica.Lock) error {
	for {
		err := c.Replica.AwaitRelease(ctx, l, 250*time.Millisecond+2*c.Endpoint.RoundTrip())
		if !errors.Is(err, sched.ErrTimeout) {
			return err
		}
		// The resolve may have passed this replica by; and if we are cut off, this says so.
		if err := c.Host.Confirm(ctx, raftgroup.ID(l.Group)); err != nil {
			return err
		}
	}
}
