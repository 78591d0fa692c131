package txn

import (
	"context"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

// No lock guards a query's result, so it must be found unchanged at a real instant at which the transaction's locks
// stand, and that is when the transaction commits. The highest stamp of its prepares would not do:
//
//  1. A phantom is stamped 200, and acknowledged.
//  2. A leader that has not heard of that then stamps a write 90, and the prepare that overwrites it 100.
//  3. The query is unchanged at 100. So the transaction follows the later write, and has missed the earlier.

// Instant returns how a committer is to read some groups or, given none, any, as they were at one instant within the call.
type Instant func(ctx context.Context, groups []entity.Key, committer replica.Owner) (Consistency, error)

// queryReads are the queries that a transaction has run.
type queryReads struct {
	rechecks []Recheck
	// groups has one for each query that has an ancestor.
	groups  []entity.Key
	instant Instant
}

// check returns a time at which they all give the same results as before.
func (q *queryReads) check(ctx context.Context, committer replica.Owner) (hlc.Timestamp, error) {
	groups := q.groups
	if len(groups) < len(q.rechecks) {
		groups = nil
	}
	how, err := q.instant(ctx, groups, committer)
	how.Committer = committer
	same := true
	for i := 0; i < len(q.rechecks) && same && err == nil; i++ {
		same, err = q.rechecks[i](ctx, how)
	}
	switch {
	case err != nil:
		return 0, dberr.New(dberr.Aborted, "%s (the transaction's queries could not be checked: %v)", contention, err)
	case !same:
		return 0, ErrResultChanged
	}
	return how.At, nil
}

// openTimes has this node's commits that have yet to fix their times.
// An older rival, whose queries their locks may hide something from, postpones them instead of waiting.
type openTimes struct {
	mu      sync.Mutex
	commits map[replica.CommitID]openTime
}

type openTime struct {
	// floor is a time that the commit must come after.
	floor hlc.Timestamp
	// overtaken says that it was postponed during its latest check. The instant of that may be before
	// the rival's even if its time is higher, since a checked read's time is only its own node's clock.
	overtaken bool
}

// open lets a commit be postponed. It is called again before each check.
func (o *openTimes) open(id replica.CommitID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.commits == nil {
		o.commits = map[replica.CommitID]openTime{}
	}
	o.commits[id] = openTime{floor: o.commits[id].floor}
}

func (o *openTimes) close(id replica.CommitID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.commits, id)
}

// fix reports whether a commit may have a time. If so, it can be postponed no more.
func (o *openTimes) fix(id replica.CommitID, at hlc.Timestamp) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c := o.commits[id]; c.overtaken || at <= c.floor {
		return false
	}
	delete(o.commits, id)
	return true
}

type postponement struct {
	ID   replica.CommitID `json:"ID"`
	Past hlc.Timestamp    `json:"Past"`
}

var postponeCall = peer.Method[postponement, bool]{Name: "txn.postpone", Lane: peer.Calls}

func (o *openTimes) servePostpone(_ context.Context, _ peer.NodeID, p postponement) (bool, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	c, open := o.commits[p.ID]
	if open {
		o.commits[p.ID] = openTime{floor: max(c.floor, p.Past), overtaken: true}
	}
	return open, nil
}

// postpone reports whether a lock's coordinator has promised not to commit it at or below a time.
func (e env) postpone(ctx context.Context, l *replica.Lock, past hlc.Timestamp) bool {
	ctx, cancel := e.sched.WithTimeout(ctx, 100*time.Millisecond+2*e.endpoint.RoundTrip())
	defer cancel()
	promised, err := postponeCall.Call(ctx, e.endpoint, l.Coordinator, postponement{l.ID, past})
	return promised && err == nil
}
