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
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Reader reads the groups that this node holds.
type Reader struct {
	env
	host     *raftgroup.Host
	replica  *replica.Replica
	resolver *resolver
	catalog  *placement.LocalCatalog
}

// Holds reports whether this node has a replica of a group that takes part in it.
func (r *Reader) Holds(root entity.Key) bool {
	return r.host.Layout().Of(raftgroup.ID(root)).Active(r.endpoint.ID())
}

// Holders returns the live nodes that have a replica of a group, its home first.
func (r *Reader) Holders(root entity.Key) []peer.NodeID {
	slot := r.host.Layout().Of(raftgroup.ID(root))
	return slices.DeleteFunc(r.endpoint.Live(slot.FromHome()), slot.Awaits)
}

// Watermarks returns the latest that this node has heard from some groups' replicas.
func (r *Reader) Watermarks(roots []entity.Key) []peer.Watermark {
	return r.host.Watermarks(groupIDs(roots, nil))
}

// Consistency says what a read must see. The zero value is a strong read of the latest state.
type Consistency struct {
	// Eventual reads the replica as it is.
	Eventual bool
	// At is the read time.
	At hlc.Timestamp
	// Latest reads the latest state, once no commit at or below At can still appear.
	Latest bool
	// Claim, if set, locks some of the groups' keys first.
	Claim *Claim
	// Committer is set when a transaction checks a query at its commit time.
	Committer replica.Owner
	// Scope, if set, spares Read from waiting for locks on other entities.
	Scope replica.Scope
	// confirmed is the seats that this node held when it picked At. While they are the same, its groups have caught up to At.
	confirmed *raftgroup.Holdings
}

// viewed is the time to show, or zero for the latest.
func (how Consistency) viewed() hlc.Timestamp {
	if how.Latest {
		return 0
	}
	return how.At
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

// PickReadTime picks a time that follows every commit acknowledged so far. That will do
// for a read of one group with no transaction prepared in it; any other needs a snapshot.
func (r *Reader) PickReadTime(ctx context.Context) (Consistency, error) {
	at, err := r.host.PickReadTime(ctx)
	return Consistency{At: at}, err
}

// Present returns how to read the latest state, and to confirm this node's present time as well.
func (r *Reader) Present(ctx context.Context) (Consistency, error) {
	err := r.awaitClock(ctx)
	return Consistency{At: r.clock.Now(), Latest: true}, err
}

// Confirmed returns how to read, at a time, groups that a view of this node has shown to be complete up to it. held may be nil.
func Confirmed(at hlc.Timestamp, held *raftgroup.Holdings) Consistency {
	return Consistency{At: at, confirmed: held}
}

// CheckReadTime refuses a time that a client may not read at. It never moves
// the clock, so a client cannot push the cluster into the future.
func (r *Reader) CheckReadTime(ctx context.Context, at hlc.Timestamp) error {
	// A client's clock may be a little ahead of ours. Waiting is kinder than refusing.
	const tolerated = time.Second
	if err := r.awaitClock(ctx); err != nil {
		return err
	}
	if at < r.catalog.Get().EarliestRead(r.clock.Now()) {
		return replica.ErrNoHistory
	}
	if at <= r.clock.Now() {
		return nil
	}
	if _, err := r.host.PickReadTime(ctx); err != nil { // Another node's commit may have that time.
		return err
	}
	if now := r.clock.Now(); at > now && at <= now.Add(tolerated) {
		if err := sched.Sleep(ctx, r.sched, at.Sub(now)+time.Millisecond); err != nil {
			return err
		}
	}
	if at > r.clock.Now() {
		return &dberr.Error{Kind: dberr.Invalid, Reason: dberr.ReasonReadTime, Message: "The requested 'read_time' cannot be in the future."}
	}
	return nil
}

// Read runs read on a view in which the groups, which this node must hold, are as consistent as asked.
func (r *Reader) Read(ctx context.Context, how Consistency, groups []entity.Key, read func(*replica.View) error) error {
	for ; ; how.confirmed = nil {
		held := r.host.Holdings()
		for _, group := range groups {
			if i := held.Layout.Index(raftgroup.ID(group)); !held.Has(i) || (!how.Eventual && !held.Layout[i].Active(r.endpoint.ID())) {
				return raftgroup.ErrNotHeld
			}
		}
		if how.confirmed != held {
			how.confirmed = nil
		}
		if !how.Eventual {
			if err := r.catchUp(ctx, how, groups); err != nil {
				return err
			}
		}
		view := r.viewOf(held, how.viewed())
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
func (r *Reader) viewOf(held *raftgroup.Holdings, at hlc.Timestamp) *replica.View {
	view := r.replica.View(at)
	view.Held = held
	if held != r.host.Holdings() {
		view.Close()
		return nil
	}
	return view
}

// locksInHeldSlots leaves out those of slots that are being copied or dropped, which nothing resolves here.
func (r *Reader) locksInHeldSlots(matters func(*replica.Lock) bool) []*replica.Lock {
	held := r.host.Holdings()
	return r.replica.LocksWhere(func(l *replica.Lock) bool { return matters(l) && held.HasGroup(raftgroup.ID(l.Group)) })
}

// waitsFor reports whether a read cannot be answered while a lock stands.
func (how Consistency) waitsFor(l *replica.Lock, scope replica.Scope) bool {
	return l.ID != how.Committer.ID && l.Hides(how.viewed(), scope)
}

func (r *Reader) catchUp(ctx context.Context, how Consistency, groups []entity.Key) error {
	if err := r.barrier(ctx, how, groups); err != nil {
		return err
	}
	var locks []*replica.Lock
	for _, group := range groups {
		locks = append(locks, r.replica.LocksOf(group)...)
	}
	return r.awaitLocks(ctx, how, how.Scope, locks)
}

func (r *Reader) barrier(ctx context.Context, how Consistency, groups []entity.Key) error {
	switch {
	case how.Claim != nil:
		waiting := waitingCall{count: r.waitingCalls}
		defer waiting.end()
		claims := how.Claim.proposals(r.within(ctx, transactionPatience), &waiting)
		return claimFailure(claims, r.host.ClaimedReadBarrier(ctx, how.At, claims, groupIDs(groups, nil)...))
	case how.confirmed == nil:
		return r.host.ReadBarrier(ctx, how.At, groupIDs(groups, nil)...)
	}
	return nil
}

// awaitLocks waits for those of the locks that may hide a write, since a prepared
// transaction may already have been acknowledged. Locks taken from here on belong
// to later ones, so a busy group cannot keep a reader waiting.
func (r *Reader) awaitLocks(ctx context.Context, how Consistency, scope replica.Scope, locks []*replica.Lock) error {
	for _, l := range locks {
		if !how.waitsFor(l, scope) {
			continue
		}
		// The older of two transactions that check queries must not just wait. It postpones the other or, failing that, decides it:
		//  1. Each prepares its writes, and so takes locks.
		//  2. Each runs its queries again, and finds the other's lock.
		//  3. Both coordinators are at work, so upkeep recovers neither.
		if how.Committer.Age != 0 && how.Committer.OlderThan(l.Owner) {
			if r.postpone(ctx, l, how.At) {
				continue
			}
			if errors.Is(r.replica.AwaitRelease(ctx, l, 10*time.Millisecond+4*r.endpoint.RoundTrip()), sched.ErrTimeout) {
				if err := r.resolver.finishFor(ctx, l.Owner, []entity.Key{l.Group}); err != nil {
					return err
				}
			}
		}
		if err := r.awaitLock(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

// awaitLock waits for a lock to go. Upkeep recovers one whose coordinator has died.
func (r *Reader) awaitLock(ctx context.Context, l *replica.Lock) error {
	for {
		err := r.replica.AwaitRelease(ctx, l, 250*time.Millisecond+2*r.endpoint.RoundTrip())
		if !errors.Is(err, sched.ErrTimeout) {
			return err
		}
		// The resolve may have passed this replica by; and if we are cut off, this says so.
		if err := r.host.ReadBarrier(ctx, 0, raftgroup.ID(l.Group)); err != nil {
			return err
		}
	}
}

// AskHolders tries the live nodes that hold a group until one can answer: this one, then any that is preferred, and then the home.
func AskHolders[T any](r *Reader, root entity.Key, preferred func(root entity.Key) peer.NodeID, ask func(peer.NodeID) (T, error)) (answer T, err error) {
	err = raftgroup.ErrUnreachable
	if r.Holds(root) {
		if answer, err = ask(r.endpoint.ID()); !errors.Is(err, replica.ErrNoHistory) && !errors.Is(err, raftgroup.ErrNotHeld) {
			return answer, err
		}
	}
	holders := r.Holders(root)
	if preferred != nil {
		if i := slices.Index(holders, preferred(root)); i > 0 {
			holders = slices.Concat(holders[i:i+1], holders[:i], holders[i+1:])
		}
	}
	for _, node := range holders {
		if node != r.endpoint.ID() {
			if answer, err = ask(node); !AnotherMayAnswer(err) {
				break
			}
		}
	}
	return answer, err
}

// AnotherMayAnswer reports whether a read failed for a reason that may be its node's alone.
func AnotherMayAnswer(err error) bool {
	return dberr.Is(err, dberr.Unavailable) || errors.Is(err, replica.ErrNoHistory)
}
