// Package kv is the ordered store beneath a node: Pebble on disk, or a tree in
// memory for emulators and the simulator. It also divides the key space.
package kv

import "context"

// Reader reads rows.
type Reader interface {
	// Get returns a row's value, which the caller may keep but not change.
	Get(key []byte) (value []byte, found bool, err error)
	Walker
}

// Walker reads rows in order.
type Walker interface {
	// Iter returns an unpositioned iterator over [lower, upper). The caller
	// must not change the bounds until it closes the iterator.
	Iter(lower, upper []byte) Iterator
}

// Iterator walks the rows that existed when it was made. Each move reports
// whether it landed on a row. Key and Value are valid until the next move.
type Iterator interface {
	First() bool
	Last() bool
	SeekGE(key []byte) bool
	SeekLT(key []byte) bool
	Next() bool
	Prev() bool
	Key() []byte
	Value() []byte
	// Close returns any error that cut the walk short, so it must be checked.
	Close() error
}

// Snapshot is a Reader that no later write affects. One of a store on disk keeps its moment's write buffers in memory.
type Snapshot interface {
	Reader
	Close()
}

// Writer stages changes. It copies its arguments.
type Writer interface {
	Set(key, value []byte)
	Delete(key []byte)
	// DeleteRange removes [lower, upper). It slows reads for a while, so it is for rare, large removals.
	DeleteRange(lower, upper []byte)
}

// Batch is a set of changes that take effect together. No Reader sees them before Commit.
// A batch of a store on disk may be larger than memory.
type Batch interface {
	Writer
	// Size is roughly the bytes staged, and zero only for an empty batch.
	Size() int
	// Commit makes the changes visible, but not yet durable, and empties the batch for reuse.
	Commit() error
}

// Engine is a store, safe for concurrent use. A crash keeps a prefix of the
// committed batches, which includes all those that a Sync has covered.
type Engine interface {
	Reader
	Snapshot() Snapshot
	NewBatch() Batch
	// Sync makes every batch committed before the call durable.
	Sync() error
	Close() error
}

// Flush makes every batch committed before the call durable, in files that any version of Kindred looks at.
func Flush(e Engine) error {
	if p, onDisk := e.(*Pebble); onDisk {
		return p.flushBuffers(p.open)
	}
	return e.Sync()
}

// AwaitRoom returns once the write buffers that are full now have been drained.
func AwaitRoom(ctx context.Context, e Engine) error {
	if p, onDisk := e.(*Pebble); onDisk {
		return p.awaitFrozen(ctx)
	}
	return nil
}

// PrefixEnd returns the least key above every key that starts with prefix, or
// nil, which leaves a range unbounded, if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			end := append([]byte(nil), prefix[:i+1]...)
			end[i]++
			return end
		}
	}
	return nil
}

// Scan visits the rows that start with prefix, in order, until visit fails.
// The slices are valid only during the call.
func Scan(r Walker, prefix []byte, visit func(key, value []byte) error) error {
	it := r.Iter(prefix, PrefixEnd(prefix))
	for ok := it.First(); ok; ok = it.Next() {
		if err := visit(it.Key(), it.Value()); err != nil {
			_ = it.Close() // The visitor's error is the one to report.
			return err
		}
	}
	return it.Close()
}
