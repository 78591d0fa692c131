package txn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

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
	// dated says that the client chose the read time.
	dated bool
	// claimant is nil unless the transaction takes locks.
	claims   *claims
	claimant *claimant

	mu     sync.Mutex
	phase  phase
	usedAt time.Duration
	// at is the read time, which the first read picks. A LockingRead moves it, and it may then not be a cut's.
	at      hlc.Timestamp
	atIsCut bool
	reads   readSet
	// reading is set during a LockingRead, and readEnded is told when that is over.
	reading   bool
	readEnded sched.Cond
	// failure is the answer to any Commit of an aborted transaction. ErrCoordinatorGone leaves that to its groups.
	failure error
	// ended is told when a commit is over.
	ended sched.Cond
}

// abandon aborts the transaction if it is still open.
func (t *Transaction) abandon(now time.Duration) (wasOpen bool) {
	return t.tryLeaveOpen(phaseAborted, now) == phaseOpen
}

// releaseClaims follows the transaction's end. Without it, each leader finds out once someone waits.
func (t *Transaction) releaseClaims() {
	if t.claimant != nil {
		t.claims.release(t.claimant)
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
	t.expireLocked(now)
	if t.phase != phaseOpen {
		return 0, t.errNotOpenLocked()
	}
	t.usedAt = now
	if t.rules.PerEntity {
		return t.at, nil
	}
	return t.at, t.reads.addGroups(groups, t.rules.MaxGroups)
}

// errNotOpenLocked is the answer to a read that comes after the transaction's end.
func (t *Transaction) errNotOpenLocked() error {
	if errors.Is(t.failure, ErrCoordinatorGone) {
		return ErrCoordinatorGone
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
