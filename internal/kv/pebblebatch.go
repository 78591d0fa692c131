package kv

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// pebbleBatch hands its rows to Pebble in key order. Most of a write's cost is
// finding its place in the memtable, and Pebble starts each search from the last.
type pebbleBatch struct {
	batch *pebble.Batch
	store *Pebble
	// staged are the changes since the last range deletion, which nothing may be sorted past. data holds their bytes.
	staged []stagedRow
	data   []byte
}

type stagedRow struct {
	key, value, end uint32 // offsets in data
	deletes         bool
}

func (b *pebbleBatch) stage(key, value []byte, deletes bool) {
	start := len(b.data)
	b.data = append(append(b.data, key...), value...)
	b.staged = append(b.staged, stagedRow{uint32(start), uint32(start + len(key)), uint32(len(b.data)), deletes})
}

func (b *pebbleBatch) Set(key, value []byte) { b.stage(key, value, false) }
func (b *pebbleBatch) Delete(key []byte)     { b.stage(key, nil, true) }

func (b *pebbleBatch) DeleteRange(lower, upper []byte) {
	b.handOver()
	_ = b.batch.DeleteRange(lower, upper, nil) // As in handOver.
}

// handOver passes on the last change to each key. It ignores Pebble's errors: only an indexed batch returns any.
func (b *pebbleBatch) handOver() {
	keyOf := func(r stagedRow) []byte { return b.data[r.key:r.value] }
	slices.SortFunc(b.staged, func(x, y stagedRow) int {
		if order := bytes.Compare(keyOf(x), keyOf(y)); order != 0 {
			return order
		}
		return cmp.Compare(x.key, y.key)
	})
	for i, r := range b.staged {
		switch {
		case i+1 < len(b.staged) && bytes.Equal(keyOf(r), keyOf(b.staged[i+1])):
		case r.deletes:
			_ = b.batch.Delete(keyOf(r), nil)
		default:
			_ = b.batch.Set(keyOf(r), b.data[r.value:r.end], nil)
		}
	}
	const worthKeeping = 4 << 20
	if b.staged, b.data = b.staged[:0], b.data[:0]; cap(b.data) > worthKeeping {
		b.staged, b.data = nil, nil
	}
}

func (b *pebbleBatch) Size() int {
	if b.batch.Empty() {
		return len(b.data)
	}
	return len(b.data) + b.batch.Len()
}

func (b *pebbleBatch) Commit() error {
	b.handOver()
	defer b.batch.Reset()
	rows := b.store.rows
	rows.commitMu.Lock()
	defer rows.commitMu.Unlock()
	commit := rows.committed.Load() + 1
	for changes := b.batch.Reader(); len(changes) > 0; {
		switch kind, key, value, _, err := changes.Next(); {
		case err != nil:
			return err
		case kind == pebble.InternalKeyKindRangeDelete:
			if overlapsCached(key, value) {
				rows.clear(commit)
			}
		case cached(key):
			b.store.records.add(key)
			rows.write(commit, key, value, kind != pebble.InternalKeyKindSet)
		}
	}
	if err := b.batch.Commit(pebble.NoSync); err != nil {
		rows.clear(commit)
		return err
	}
	rows.committed.Store(commit)
	b.store.latest.drop()
	return nil
}
