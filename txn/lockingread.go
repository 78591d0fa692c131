package txn

import (
	"context"
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// A transaction that takes locks cannot keep the time of its first read: whoever had waited for a lock would
// read the old value, and abort. So each read moves it to a time at which all that it has read is still current.

// LockingRead is one read of such a transaction. They take turns.
type LockingRead struct {
	transactions *Transactions
	in           *Transaction
	// Earlier is what the transaction had read before. Its time follows Advance.
	Earlier Earlier
}

// Earlier is what a transaction has read, all of which was current at one time.
type Earlier struct {
	Entities []replica.Read
	Queries  []Recheck
	// QueriedGroups are those that the queries were confined to. After any other query the time is a cut.
	QueriedGroups []entity.Key
	// At is zero before the first read. Cut says that it is a cut's time, at which anything else may be read too.
	At  hlc.Timestamp
	Cut bool
}

// TakesLocks reports whether the transaction's reads must be made through BeginLockingRead.
func (t *Transaction) TakesLocks() bool { return t.claimant != nil }

// BeginLockingRead waits for the transaction's other reads. The read must be ended.
func (ts *Transactions) BeginLockingRead(ctx context.Context, t *Transaction) (*LockingRead, error) {
	if _, err := t.touch(nil, ts.sched.Now()); err != nil {
		return nil, err
	}
	r := &LockingRead{transactions: ts, in: t}
	if !r.tryBegin() {
		if err := t.readEnded.Wait(ctx, ts.sched, sched.Forever, r.tryBegin); err != nil {
			return nil, err
		}
	}
	t.claimant.beginCall(ts.sched.Now())
	return r, nil
}

func (r *LockingRead) tryBegin() bool {
	t := r.in
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reading {
		return false
	}
	t.reading = true
	r.Earlier = Earlier{t.reads.entities, t.reads.queries.rechecks, t.reads.queries.groups, t.at, t.atIsCut}
	return true
}

// End lets the next read begin. It fails if the transaction is older than the floor: a group
// that has been emptied and reclaimed since an earlier read would have passed for unchanged.
func (r *LockingRead) End() error {
	t := r.in
	t.claimant.endCall()
	t.mu.Lock()
	t.reading = false
	open := t.phase == phaseOpen
	if open {
		t.usedAt = r.transactions.sched.Now()
	}
	ended := !open && t.phase != phaseCommitting
	t.mu.Unlock()
	t.readEnded.Broadcast()
	if ended {
		t.releaseClaims() // The read may have made some since its end.
	}
	if t.begunAt() < r.transactions.proposer.host.Floor() {
		return errSnapshotLost
	}
	return nil
}

// Advance moves the transaction to a time at which the caller has found its earlier reads to hold.
func (r *LockingRead) Advance(at hlc.Timestamp, cut bool) {
	r.Earlier.At, r.Earlier.Cut = at, cut
	r.in.mu.Lock()
	defer r.in.mu.Unlock()
	r.in.at, r.in.atIsCut = at, cut
}

// Claim returns the claim to read some keys with. It has none of them if the transaction has locked enough.
func (r *LockingRead) Claim(keys []entity.Key) Claim {
	c := Claim{Owner: r.in.claimant.owner}
	var ok bool
	if c.Try, ok = r.in.claimant.askToRead(keys); ok {
		c.Keys = keys
	}
	return c
}

// Granted notes that a key has been read under its claim.
func (r *LockingRead) Granted(key entity.Key, shared bool) { r.in.claimant.granted(key, shared) }

// Show reports whether the read may return. If not, the transaction has given way since it made the claim, and must read again.
func (r *LockingRead) Show(c Claim) bool { return r.in.claimant.show(c.Try) }

// Requeue is for a query whose results have changed while it waited for them. All who want the first job of a queue would run
// their queries again each time that one was taken. So those that have lost once take turns at a key, in a group, that stands for the query.
func (r *LockingRead) Requeue(ctx context.Context, turnstile entity.Key) error {
	const patience = 5 * time.Second
	c, all := r.in.claimant, r.transactions.claims
	if !c.hasShown() {
		all.host.Propose(ctx, c.releases()...)
	}
	try, _ := c.askToRead([]entity.Key{turnstile})
	waiting := waitingCall{count: all.waitingCalls}
	defer waiting.end()
	p := claimProposal(turnstile.Root(), &raftgroup.Claim{
		Kind: raftgroup.ClaimWrite, Owner: c.owner, Try: try, Patience: all.within(ctx, patience), Keys: []raftgroup.ClaimKey{claimKey(turnstile)},
	}, &waiting)
	all.host.Propose(ctx, p)
	if errors.Is(p.Err, raftgroup.ErrClaimRefused) {
		return nil // It may still win out of turn.
	}
	return p.Err
}

// EchoesDeferred reports whether a lookup that begins a transaction asks only for what the first lookup of another has deferred.
// The client will drop its handle, so it must take no locks.
func (ts *Transactions) EchoesDeferred(keys []entity.Key) bool { return ts.claims.allDeferred(keys) }
