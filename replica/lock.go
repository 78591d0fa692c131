package replica

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// accessSet is what a commit touches in one group.
type accessSet struct {
	writes bool
	// keys says of each entity whether it is written. Nil stands for the whole group.
	keys map[entity.Key]bool
}

func (c *Command) accessSet() accessSet {
	f := accessSet{writes: len(c.Mutations) > 0}
	if c.PerEntity {
		f.keys = make(map[entity.Key]bool, len(c.Reads)+len(c.Mutations))
		for _, read := range c.Reads {
			f.keys[read.Key] = false
		}
		for i := range c.Mutations {
			f.keys[c.Mutations[i].Key] = true
		}
	}
	return f
}

func (f accessSet) conflicts(other accessSet) bool {
	if f.keys == nil || other.keys == nil {
		return f.writes || other.writes
	}
	for key, writes := range f.keys {
		if otherWrites, shared := other.keys[key]; shared && (writes || otherWrites) {
			return true
		}
	}
	return false
}

// Lock is a prepared transaction in one group.
type Lock struct {
	Owner
	Group entity.Key
	// Stamp is the least that the transaction's commit time can be.
	Stamp hlc.Timestamp
	// Since is when this node took the lock, on its monotonic clock.
	Since time.Duration

	accessSet
	// command is the prepare. What it checked cannot change under the lock, so
	// evaluating it again at the resolve gives the same writes.
	command Command
	// found spares the resolve from reading the same entities.
	found foundEntities
	// result is the prepare's.
	result []byte

	released  atomic.Bool
	onRelease sched.Cond
}

// lockRow is a lock as it is stored: its stamp, and the prepare's result and command.
type lockRow struct {
	stamp           hlc.Timestamp
	result, command []byte
}

func (row lockRow) encode() []byte {
	b := make([]byte, 0, 16+len(row.result)+len(row.command))
	b = wire.AppendUint(b, row.stamp)
	b = wire.AppendBytes(b, row.result)
	return append(b, row.command...)
}

func decodeLockRow(value []byte) (lockRow, error) {
	r := wire.NewReader(value)
	row := lockRow{
		stamp:   hlc.Timestamp(r.Int()),
		result:  r.Bytes(),
		command: r.Rest(),
	}
	return row, r.Err()
}

// takeLock enters a stored lock in the table, which keeps value.
func (r *Replica) takeLock(group entity.Key, value []byte, found foundEntities) error {
	row, err := decodeLockRow(value)
	l := &Lock{Group: group, Stamp: row.stamp, result: row.result, found: found, Since: r.sched.Now()}
	if err == nil {
		l.command, err = decodeCommand(row.command)
	}
	if err != nil {
		return fmt.Errorf("a lock on %s: %w", group, err)
	}
	l.Owner, l.accessSet = l.command.Owner, l.command.accessSet()
	r.locks.add(l)
	return nil
}

func (r *Replica) loadLocks() error {
	r.locks.byGroup = map[entity.Key][]*Lock{}
	return kv.Scan(r.engine, kv.Locks.Key(""), func(key, value []byte) error {
		group, _ := splitCommitKey(key)
		return r.takeLock(group, bytes.Clone(value), foundEntities{})
	})
}

// lockTable mirrors the lock rows in memory.
type lockTable struct {
	mu sync.Mutex
	// byGroup's slices are sorted by ID, and are not changed once stored.
	byGroup map[entity.Key][]*Lock
	// releasing are the locks whose resolves are staged but not yet visible. Only the applier uses it.
	releasing []*Lock
	// superseded are the locks whose rows an unfinished import has removed. Only the applier uses it.
	superseded []*Lock
}

func compareLocks(a, b *Lock) int {
	return cmp.Or(cmp.Compare(a.ID.Expires, b.ID.Expires), cmp.Compare(a.ID.Nonce, b.ID.Nonce), cmp.Compare(a.Group, b.Group))
}

func (t *lockTable) of(group entity.Key) []*Lock {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byGroup[group]
}

func (t *lockTable) find(group entity.Key, id CommitID) *Lock {
	for _, l := range t.of(group) {
		if l.ID == id {
			return l
		}
	}
	return nil
}

func (t *lockTable) add(l *Lock) {
	t.mu.Lock()
	defer t.mu.Unlock()
	locks := append(slices.Clone(t.byGroup[l.Group]), l)
	slices.SortFunc(locks, compareLocks)
	t.byGroup[l.Group] = locks
}

// release leaves a lock in the table until the batch is visible. Otherwise:
//  1. A resolve stages a transaction's writes, and removes its lock.
//  2. A read finds no lock, and opens a view that lacks the writes.
//  3. It misses a commit that the client has been told of.
func (t *lockTable) release(l *Lock) { t.releasing = append(t.releasing, l) }

// supersede is release for a lock that an import has removed, which stays until endImport. Otherwise:
//  1. A query of all groups has caught up to its time, and waits for the lock.
//  2. An import's first chunk removes the lock. The transaction's writes are in a later one.
//  3. The query goes on, and misses them.
func (t *lockTable) supersede(l *Lock) { t.superseded = append(t.superseded, l) }

func (t *lockTable) endImport(group entity.Key) {
	t.superseded = slices.DeleteFunc(t.superseded, func(l *Lock) bool {
		if l.Group == group {
			t.release(l)
		}
		return l.Group == group
	})
}

func (t *lockTable) publishReleases() {
	if len(t.releasing) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, l := range t.releasing {
		locks := slices.DeleteFunc(slices.Clone(t.byGroup[l.Group]), func(other *Lock) bool { return other == l })
		t.byGroup[l.Group] = locks
		if len(locks) == 0 {
			delete(t.byGroup, l.Group)
		}
		t.releasing[i] = nil
		l.released.Store(true)
		l.onRelease.Broadcast()
	}
	t.releasing = t.releasing[:0]
}

// all returns the locks in no order.
func (t *lockTable) all() []*Lock {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := make([]*Lock, 0, len(t.byGroup))
	for _, locks := range t.byGroup {
		all = append(all, locks...)
	}
	return all
}

// Locks returns every lock that this node holds, those of one transaction together.
func (r *Replica) Locks() []*Lock { return r.LocksWhere(func(*Lock) bool { return true }) }

// LocksWhere returns the Locks that pass a test. Only those are sorted, which is most of the cost.
func (r *Replica) LocksWhere(passes func(*Lock) bool) []*Lock {
	locks := slices.DeleteFunc(r.locks.all(), func(l *Lock) bool { return !passes(l) })
	slices.SortFunc(locks, compareLocks)
	return locks
}

// OwnersWhere returns, in order, each transaction that has a lock which passes a test. It need not test them all.
func (r *Replica) OwnersWhere(passes func(*Lock) bool) (owners []Owner) {
	found := map[CommitID]bool{}
	for _, l := range r.LocksWhere(func(l *Lock) bool {
		first := !found[l.ID] && passes(l)
		if first {
			found[l.ID] = true
		}
		return first
	}) {
		owners = append(owners, l.Owner)
	}
	return owners
}

// EarliestLock returns the lowest stamp of a lock on the groups that matter, or limit if that is lower.
func (r *Replica) EarliestLock(limit hlc.Timestamp, matters func(group entity.Key) bool) hlc.Timestamp {
	r.locks.mu.Lock()
	defer r.locks.mu.Unlock()
	for group, held := range r.locks.byGroup {
		for _, l := range held {
			if l.Stamp < limit && matters(group) {
				limit = l.Stamp
			}
		}
	}
	return limit
}

// LockCount returns how many locks this node holds.
func (r *Replica) LockCount() (count int) {
	r.locks.mu.Lock()
	defer r.locks.mu.Unlock()
	for _, locks := range r.locks.byGroup {
		count += len(locks)
	}
	return count
}

// LocksOf returns the locks on one group.
func (r *Replica) LocksOf(group entity.Key) []*Lock { return r.locks.of(group) }

// Hides reports whether the lock may hide a write from a read at a time, or at zero for the latest.
func (l *Lock) Hides(at hlc.Timestamp, scope Scope) bool {
	return (at == 0 || l.Stamp <= at) && slices.ContainsFunc(l.command.Mutations, func(m entity.Mutation) bool { return scope.has(m.Key) })
}

// AwaitRelease returns once the lock is resolved here and its writes, if any,
// are visible. It fails with sched.ErrTimeout after timeout.
func (r *Replica) AwaitRelease(ctx context.Context, l *Lock, timeout time.Duration) error {
	defer calltrace.Begin(ctx).End(calltrace.Lock)
	return l.onRelease.Wait(ctx, r.sched, timeout, l.released.Load)
}
