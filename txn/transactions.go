package txn

import (
	"cmp"
	"context"
	"errors"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// Transactions serves a node's transactions, from Begin to Commit or Rollback.
type Transactions struct {
	env
	snapshots *Snapshots
	claims    *claims
	committer *Committer
	ids       *IDAllocator
	proposer  *proposer
	resolver  *resolver
	open      table
	// started is later than the beginning of any transaction in an earlier run of the node.
	started hlc.Timestamp
}

// Options say what transaction to begin.
type Options struct {
	Project  string
	ReadOnly bool
	// At is a read-only transaction's time, already passed by CheckReadTime, or zero.
	At hlc.Timestamp
	// Previous is the handle of the attempt that this one retries, if any.
	Previous []byte
	// WithoutLocks makes it optimistic, whatever the cluster's setting.
	WithoutLocks bool
}

// Begin opens a transaction.
func (ts *Transactions) Begin(ctx context.Context, o Options) (*Transaction, error) {
	if err := ts.awaitClock(ctx); err != nil {
		return nil, err
	}
	now := ts.clock.Now()
	t := &Transaction{began: ts.sched.Now(), at: o.At, dated: o.At != 0, rules: ts.proposer.settings().Rules()}
	t.usedAt, t.nodeReadBytes = t.began, &ts.open.readBytes
	t.Handle = Handle{Node: ts.endpoint.ID(), ReadOnly: o.ReadOnly, project: o.Project, age: now}
	t.ID = replica.CommitID{Expires: now.Add(lifetime + resendTime), Nonce: ts.sched.Random()}
	if previous, err := ParseHandle(o.Previous, o.Project); err == nil {
		if previous.ReadOnly {
			return nil, dberr.Invalidf("previous_transaction names a read-only transaction, which cannot be retried as a read-write one")
		}
		// Growing older with each retry, it wins in the end against every rival.
		t.age = min(now, previous.age)
		if before := ts.open.find(previous.name()); before != nil && before.abandon(ts.sched.Now()) {
			before.releaseClaims()
		}
	}
	if !o.ReadOnly {
		var err error
		if t.rootID, err = ts.ids.nextID(ctx); err != nil {
			return nil, err
		}
	}
	t.rules.Locks = t.rules.Locks && !o.ReadOnly && !o.WithoutLocks
	if t.rules.Locks {
		t.claims, t.claimant = ts.claims, ts.claims.open(t.owner(), transactionPatience)
	}
	err := ts.open.add(t)
	if err != nil {
		t.abandon(t.began)
	}
	return t, err
}

// Resume returns an open transaction that this node began.
func (ts *Transactions) Resume(h Handle) (*Transaction, error) {
	if t := ts.open.find(h.name()); t != nil {
		return t, nil
	}
	if h.begunAt() < ts.started {
		return nil, ErrCoordinatorGone // Clients run a transaction again only if it is aborted.
	}
	return nil, errExpired
}

// Discard forgets a transaction whose handle no client has seen.
func (ts *Transactions) Discard(t *Transaction) {
	ts.open.remove(t)
	t.releaseClaims()
}

// ReadIn returns how a transaction is to read some groups or, given none, any.
// In classic mode it adds them to its read set.
func (ts *Transactions) ReadIn(ctx context.Context, t *Transaction, groups []entity.Key) (Consistency, error) {
	at, err := t.touch(groups, ts.sched.Now())
	if err != nil || at != 0 {
		return Consistency{At: at}, err
	}
	how, err := ts.snapshots.Take(ctx, groups)
	if err != nil {
		return how, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.at != 0 {
		return Consistency{At: t.at}, nil // A read beside this one picked first.
	}
	t.at = how.At
	return how, nil
}

// Commit commits a transaction that this node began. It completes the mutations' keys in place.
func (ts *Transactions) Commit(ctx context.Context, h Handle, mutations []entity.Mutation) (Outcome, error) {
	t := ts.open.find(h.name())
	if t == nil {
		return ts.Replay(ctx, h, mutations)
	}
	switch found, err := t.leaveOpen(ctx, ts.sched, phaseCommitting); {
	case err != nil:
		return Outcome{}, err
	case found == phaseAborted && !errors.Is(t.failure, ErrCoordinatorGone):
		return Outcome{}, t.failure
	case found != phaseOpen:
		return ts.Replay(ctx, h, mutations)
	}

	t.mu.Lock()
	at, read := t.at, t.reads
	t.mu.Unlock()
	var out Outcome
	var err error
	switch {
	case len(mutations) == 0:
		out.At = at
		if at == 0 {
			out.At = ts.clock.Now()
		}
		err = read.deferred.check(ctx)
	case t.ReadOnly:
		err = errReadOnly
	case min(t.begunAt(), cmp.Or(at, t.begunAt())) < ts.proposer.host.Floor():
		err = errSnapshotLost
	default:
		t.nameAnchor(mutations)
		m := ts.proposer.newCommitOf(t.Handle, mutations)
		m.recognisable, m.rules, m.claimant = true, t.rules, t.claimant
		if m.claimant != nil {
			m.claimant.beginCall(ts.sched.Now())
		}
		if h.tag != escort.None {
			m.consent = h.consentGroup()
		}
		out, err = ts.committer.commitReads(ctx, m, at, read)
	}
	ts.end(t, err)
	return out, err
}

// end records how a commit came out. Only an abort is kept: Rollback must know of it.
func (ts *Transactions) end(t *Transaction, err error) {
	t.mu.Lock()
	switch {
	case err == nil || isUndecided(err):
		t.phase = phaseGone
	case dberr.Is(err, dberr.Unavailable) || dberr.Is(err, dberr.Deadline) || dberr.Is(err, dberr.Canceled):
		t.abortLocked(dberr.New(dberr.Aborted, "the commit failed with nothing written: %v", err), ts.sched.Now())
	default:
		t.abortLocked(err, ts.sched.Now())
	}
	gone := t.phase == phaseGone
	t.mu.Unlock()
	if gone {
		ts.open.remove(t)
	}
	t.releaseClaims()
	t.ended.Broadcast()
}

// Fail aborts a transaction that this node began, because its Commit was malformed.
// If it was not open, a later Commit can only report how it ended.
func (ts *Transactions) Fail(h Handle) (wasOpen bool) {
	t := ts.open.find(h.name())
	if t == nil || !t.abandon(ts.sched.Now()) {
		return false
	}
	t.releaseClaims()
	return true
}

// Abandon aborts the open transactions that this node began in a project or, for "", in any.
func (ts *Transactions) Abandon(project string) {
	ts.open.mu.Lock()
	defer ts.open.mu.Unlock()
	for _, t := range ts.open.byName {
		if project == "" || t.project == project {
			t.abandon(ts.sched.Now())
		}
	}
}

// AnyUnfinished reports whether a transaction that this node began is open or committing.
func (ts *Transactions) AnyUnfinished() bool {
	ts.open.mu.Lock()
	defer ts.open.mu.Unlock()
	for _, t := range ts.open.byName {
		t.mu.Lock()
		phase := t.phase
		t.mu.Unlock()
		if phase == phaseOpen || phase == phaseCommitting {
			return true
		}
	}
	return false
}

// Count returns how many transactions this node keeps in memory.
func (ts *Transactions) Count() int {
	ts.open.mu.Lock()
	defer ts.open.mu.Unlock()
	return len(ts.open.byName)
}
