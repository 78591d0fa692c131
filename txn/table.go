package txn

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

const (
	// maxTransactions bounds the open and the lately aborted transactions of one node.
	maxTransactions = 200_000
	// abortTime is how long an abort is remembered for the Rollback that follows it.
	abortTime = time.Minute
	// crowdedAbortTime is the same when the table is half full.
	crowdedAbortTime = 2 * time.Second
)

// name is a transaction's key in the table, so that no request reaches another project's.
type name struct {
	Project string           `json:"Project"`
	ID      replica.CommitID `json:"ID"`
}

// table has the transactions that a node knows of.
type table struct {
	mu        sync.Mutex
	byName    map[name]*Transaction
	readBytes atomic.Int64
	// closed is set once the node is stopping.
	closed bool
}

func (all *table) find(id name) *Transaction {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byName[id]
}

func (all *table) add(t *Transaction) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return raftgroup.ErrStopped
	}
	if len(all.byName) >= maxTransactions {
		return dberr.New(dberr.Exhausted, "this node has %d open transactions; commit or roll back the ones that are done", maxTransactions)
	}
	if all.byName[t.name()] == nil {
		all.byName[t.name()] = t
	}
	return nil
}

func (all *table) remove(t *Transaction) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byName, t.name())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropReadsLocked()
}

// noteAbort remembers that a transaction, perhaps another node's, was refused for good.
func (all *table) noteAbort(h Handle, failure error, now time.Duration) {
	_ = all.add(&Transaction{Handle: h, phase: phaseAborted, failure: failure, usedAt: now}) // Unremembered, its Rollback fails, which is safe.
}

// close aborts the open transactions and refuses new ones. It returns all the aborted ones that might have written.
func (all *table) close(now time.Duration) (aborted []name) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closed = true
	for id, t := range all.byName {
		t.mu.Lock()
		if t.phase == phaseOpen {
			t.abortLocked(ErrCoordinatorGone, now)
		}
		if t.phase == phaseAborted && !t.ReadOnly {
			aborted = append(aborted, id)
		}
		t.mu.Unlock()
	}
	slices.SortFunc(aborted, func(a, b name) int { return cmp.Compare(a.ID.Nonce, b.ID.Nonce) })
	return aborted
}

// expire aborts abandoned transactions, and forgets old aborts.
func (all *table) expire(now time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	remembered := abortTime
	if len(all.byName) > maxTransactions/2 {
		remembered = crowdedAbortTime
	}
	for id, t := range all.byName {
		t.mu.Lock()
		t.expireLocked(now)
		if t.phase == phaseAborted && now-t.usedAt > remembered {
			delete(all.byName, id)
		}
		t.mu.Unlock()
	}
}
