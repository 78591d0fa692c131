package txn

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// A client may read some of a transaction's entities outside it:
//
//  1. A lookup begins the transaction, and defers the keys that do not fit its reply.
//  2. The Go client sends those with the same options, which begin another transaction.
//  3. It drops that one's handle, and takes what it read there as part of the first.
//
// That is right only if the entities have not changed in between. A commit with mutations
// checks its read set, which has them. One with none would check nothing, so it checks these.

var errDeferredChanged = dberr.New(dberr.Aborted, "%s (the transaction's first lookup deferred some keys, and they may have been read at a later time)", contention)

// Unchanged reports whether entities still have the versions that were read.
type Unchanged func(ctx context.Context, reads []replica.Read) (bool, error)

// deferredReads are the deferred entities that have not been fetched under the transaction's own handle.
type deferredReads struct {
	reads     []replica.Read
	unchanged Unchanged
}

// Defer records what the lookup that began the transaction has deferred. It must come before Encode.
func (t *Transaction) Defer(reads []replica.Read, unchanged Unchanged) error {
	if len(reads) == 0 || t.dated { // With the same read time, the other transaction has the same snapshot.
		return nil
	}
	t.hasDeferred = true
	if t.claimant != nil {
		t.claims.noteDeferred(t.claimant, reads)
	}
	return t.remember(sizeOf(reads), func(r *readSet) { r.deferred = deferredReads{reads, unchanged} })
}

// Fetched records that a later lookup under the transaction's handle has returned some entities.
func (t *Transaction) Fetched(reads []replica.Read) {
	if !t.hasDeferred {
		return
	}
	fetched := make(map[entity.Key]bool, len(reads))
	for _, read := range reads {
		fetched[read.Key] = true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	d := &t.reads.deferred
	if t.phase == phaseOpen {
		d.reads = slices.DeleteFunc(d.reads, func(read replica.Read) bool { return fetched[read.Key] })
	}
}

func (d deferredReads) check(ctx context.Context) error {
	if len(d.reads) == 0 {
		return nil
	}
	same, err := d.unchanged(ctx, d.reads)
	if err == nil && !same {
		return errDeferredChanged
	}
	return err
}
