package txn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

const (
	lifetime = 270 * time.Second
	idleTime = 60 * time.Second
	// resendTime is how long after a transaction's last moment its outcome is remembered.
	resendTime = 5 * time.Minute
)

type phase uint8

const (
	phaseOpen phase = iota
	phaseCommitting
	// phaseAborted means that the transaction wrote nothing, and never will.
	phaseAborted
	// phaseGone means that only its groups know how the transaction ended.
	phaseGone
)

// Transaction is a transaction at the node that began it.
type Transaction struct {
	Handle
	began         time.Duration
	nodeReadBytes *atomic.Int64
	rules         placement.Rules
	// dated says that the client chose the snapshot's time.
	dated   bool
	project string

	mu     sync.Mutex
	phase  phase
	usedAt time.Duration
	// at is the snapshot's time, which the first read picks.
	at    hlc.Timestamp
	reads readSet
	// failure is the answer to any Commit of an aborted transaction. ErrOwnerGone leaves that to its groups.
	failure error
	// ended is told when a commit is over.
	ended sched.Cond
}

// Options say what transaction to begin.
type Options struct {
	Project  string
	ReadOnly bool
	// At is a read-only transaction's time, already passed by CheckReadTime, or zero.
	At hlc.Timestamp
	// Previous is the handle of the attempt that this one retries, if any.
	Previous []byte
}

// Begin opens a transaction.
func (c *Coordinator) Begin(ctx context.Context, o Options) (*Transaction, error) {
	if err := c.awaitClock(ctx); err != nil {
		return nil, err
	}
	now := c.Clock.Now()
	t := &Transaction{began: c.Sched.Now(), at: o.At, dated: o.At != 0, project: o.Project, rules: c.Settings().Mode.Rules()}
	t.usedAt, t.nodeReadBytes = t.began, &c.open.readBytes
	t.Handle = Handle{Node: c.Endpoint.ID(), ReadOnly: o.ReadOnly, project: o.Project, age: now}
	t.ID = replica.CommitID{Expires: now.Add(lifetime + resendTime), Nonce: c.Sched.Random()}
	if previous, err := ParseHandle(o.Previous, o.Project); err == nil {
		if previous.ReadOnly {
			return nil, dberr.Invalidf("previous_transaction names a read-only transaction, which cannot be retried as a read-write one")
		}
		// Growing older with each retry, it wins in the end against every rival.
		t.age = min(now, previous.age)
		if before := c.open.find(previous.name()); before != nil {
			before.abandon(c.Sched.Now())
		}
	}
	if !o.ReadOnly {
		var err error
		if t.rootID, err = c.nextID(ctx); err != nil {
			return nil, err
		}
	}
	return t, c.open.add(t)
}

// Resume returns an open transaction that this node began.
func (c *Coordinator) Resume(h Handle) (*Transaction, error) {
	if t := c.open.find(h.name()); t != nil {
		return t, nil
	}
	if h.begunAt() < c.started {
		return nil, ErrOwnerGone // Clients run a transaction again only if it is aborted.
	}
	return nil, errExpired
}

// Discard forgets a transaction whose handle no client has seen.
func (c *Coordinator) Discard(t *Transaction) { c.open.remove(t) }

// abandon aborts the transaction if it is still open.
func (t *Transaction) abandon(now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.phase == phaseOpen {
		t.abortLocked(errExpired, now)
	}
}

func (t *Transaction) abortLocked(failure error, now time.Duration) {
	t.phase, t.failure, t.usedAt = phaseAborted, failure, now
	t.dropReadsLocked()
}

// expireLocked aborts an open transaction that has run out of time.
func (t *Transaction) expireLocked(now time.Duration) {
	if t.phase == phaseOpen && (now-t.began > lifetime || now-t.usedAt > idleTime) {
		t.abortLocked(errExpired, now)
	}
}

// ReadIn returns how a transaction is to read some groups or, given none, any.
// In classic mode it adds them to its read set.
func (c *Coordinator) ReadIn(ctx context.Context, t *Transaction, groups []entity.Key) (Consistency, error) {
	at, err := t.touch(groups, c.Sched.Now())
	if err != nil || at != 0 {
		return Consistency{At: at}, err
	}
	how, err := c.Snapshot(ctx, groups)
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

// ReadFailure returns the client's error for a read in the transaction. If no replica
// has the snapshot that was picked for it, a new attempt will pick one that they have.
func (t *Transaction) ReadFailure(err error) error {
	if errors.Is(err, replica.ErrNoHistory) && !t.dated {
		return errSnapshotLost
	}
	return err
}

func (t *Transaction) touch(groups []entity.Key, now time.Duration) (hlc.Timestamp, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expireLocked(now); t.phase != phaseOpen {
		return 0, t.errNotOpenLocked()
	}
	if t.usedAt = now; t.rules.PerEntity {
		return t.at, nil
	}
	return t.at, t.reads.addGroups(groups, t.rules.MaxGroups)
}

// errNotOpenLocked is the answer to a read that comes after the transaction's end.
func (t *Transaction) errNotOpenLocked() error {
	if errors.Is(t.failure, ErrOwnerGone) {
		return ErrOwnerGone
	}
	return errExpired
}

// leaveOpen waits for any commit in progress. If the transaction is then open it
// moves it to the next phase. It returns the phase that it found.
func (t *Transaction) leaveOpen(ctx context.Context, s sched.Scheduler, next phase) (found phase, err error) {
	try := func() bool {
		found = t.tryLeaveOpen(next, s.Now())
		return found != phaseCommitting
	}
	if try() {
		return found, nil
	}
	if err := t.ended.Wait(ctx, s, sched.Forever, try); err != nil {
		return found, errUndecided(err, true)
	}
	return found, nil
}

func (t *Transaction) tryLeaveOpen(next phase, now time.Duration) (found phase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expireLocked(now)
	found = t.phase
	switch {
	case found == phaseOpen && next == phaseAborted:
		t.abortLocked(errExpired, now)
	case found == phaseOpen:
		t.phase = next
	}
	return found
}

// CommitTransaction commits a transaction that this node began. It completes the mutations' keys in place.
func (c *Coordinator) CommitTransaction(ctx context.Context, h Handle, mutations []entity.Mutation) (Outcome, error) {
	t := c.open.find(h.name())
	if t == nil {
		return c.Replay(ctx, h, mutations)
	}
	switch found, err := t.leaveOpen(ctx, c.Sched, phaseCommitting); {
	case err != nil:
		return Outcome{}, err
	case found == phaseAborted && !errors.Is(t.failure, ErrOwnerGone):
		return Outcome{}, t.failure
	case found != phaseOpen:
		return c.Replay(ctx, h, mutations)
	}

	t.mu.Lock()
	at, read := t.at, t.reads
	t.mu.Unlock()
	var out Outcome
	var err error
	switch {
	case len(mutations) == 0:
		if out.At = at; at == 0 {
			out.At = c.Clock.Now()
		}
		err = read.deferred.check(ctx)
	case t.ReadOnly:
		err = errReadOnly
	default:
		t.nameAnchor(mutations)
		m := c.newCommit(t.owner(), mutations)
		m.recognisable, m.rules = true, t.rules
		if h.mark != escort.None {
			m.consent = h.consentGroup()
		}
		out, err = c.commitReads(ctx, m, at, read)
	}
	c.end(t, err)
	return out, err
}

// CommitOnce commits mutations atomically, as a transaction with no reads and no handle.
func (c *Coordinator) CommitOnce(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	if err := c.awaitClock(ctx); err != nil {
		return Outcome{}, err
	}
	if len(mutations) == 0 {
		return Outcome{At: c.Clock.Now()}, nil
	}
	return c.commitReads(ctx, c.newCommit(c.newOwner(ctx), mutations), 0, readSet{})
}

// commitReads commits if what was read at a time has not changed since.
func (c *Coordinator) commitReads(ctx context.Context, m *commit, at hlc.Timestamp, read readSet) (Outcome, error) {
	held, err := c.admit(ctx, m.mutations)
	if err != nil {
		return Outcome{}, err
	}
	defer c.writing.Give(held)
	if err := c.allocate(ctx, m.mutations); err != nil {
		return Outcome{}, err
	}
	m.divide(c.Clock.Now())
	// With no time, no read has returned anything.
	for _, group := range read.groups {
		m.part(group).command.ReadAt = at
	}
	for _, seen := range read.entities {
		p := m.part(seen.Key.Root())
		p.command.Reads = append(p.command.Reads, seen)
	}
	if m.queries = read.queries; m.rules.MaxGroups > 0 && len(m.parts) > m.rules.MaxGroups {
		return Outcome{}, errTooManyGroups
	}
	if m.consent != "" {
		m.part(m.consent)
	}
	if m.recognisable {
		m.parts[0].command.Note = noteOf(m.mutations)
	}
	return c.commitAtomically(ctx, m)
}

// end records how a commit came out. Only an abort is kept: Rollback must know of it.
func (c *Coordinator) end(t *Transaction, err error) {
	_, inDoubt := errors.AsType[undecided](err)
	t.mu.Lock()
	switch {
	case err == nil || inDoubt:
		t.phase = phaseGone
	case dberr.Is(err, dberr.Unavailable) || dberr.Is(err, dberr.Deadline) || dberr.Is(err, dberr.Canceled):
		t.abortLocked(dberr.New(dberr.Aborted, "the commit failed with nothing written: %v", err), c.Sched.Now())
	default:
		t.abortLocked(err, c.Sched.Now())
	}
	gone := t.phase == phaseGone
	t.mu.Unlock()
	if gone {
		c.open.remove(t)
	}
	t.ended.Broadcast()
}

// Fail aborts a transaction that this node began, because its Commit was malformed.
func (c *Coordinator) Fail(h Handle) {
	if t := c.open.find(h.name()); t != nil {
		t.abandon(c.Sched.Now())
	}
}
