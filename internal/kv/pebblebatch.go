package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// pebbleBatch hands its rows to Pebble in key order. Most of a write's cost is
// finding its place in the memtable, and Pebble starts each search from the last.
type pebbleBatch struct {
	batch *pebble.Batch
	store *Pebble
	// staged are the changes since the last range deletion or large value, which nothing may be sorted past. data holds their bytes.
	staged []stagedRow
	data   []byte
	// spill, if set, holds the changes that came before all those above. failure is why it could not.
	spill   *spill
	failure error
}

const (
	// largeValue is the size from which a copy costs more than sorting saves.
	largeValue = 64 << 10
	// worthKeeping bounds the buffers that a batch uses again.
	worthKeeping = 8 << 20
)

type stagedRow struct {
	key, value, end uint32 // offsets in data
	deletes         bool
}

func (b *pebbleBatch) stage(key, value []byte, deletes bool) {
	if len(value) >= largeValue {
		b.handOver()
		_ = b.batch.Set(key, value, nil) // As in handOver.
	} else {
		start := len(b.data)
		b.data = append(append(b.data, key...), value...)
		b.staged = append(b.staged, stagedRow{uint32(start), uint32(start + len(key)), uint32(len(b.data)), deletes})
	}
	if b.inMemory() > b.store.batchMemory {
		b.spillOver()
	}
}

// spillOver moves what is in memory to disk.
func (b *pebbleBatch) spillOver() {
	b.handOver()
	defer b.batch.Reset()
	if b.spill == nil && b.failure == nil {
		b.spill, b.failure = b.store.newSpill()
	}
	if b.failure == nil {
		b.failure = b.spill.add(b.batch)
	}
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
	b.staged, b.data = b.staged[:0], b.data[:0]
	if cap(b.data) > worthKeeping {
		b.staged, b.data = nil, nil
	}
}

func (b *pebbleBatch) Size() int {
	switch {
	case b.failure != nil:
		return b.store.batchMemory // It must not pass for empty, or the failure would go unreported.
	case b.spill != nil:
		return b.spill.size + b.inMemory()
	}
	return b.inMemory()
}

func (b *pebbleBatch) inMemory() int {
	if b.batch.Empty() {
		return len(b.data)
	}
	return len(b.data) + b.batch.Len()
}

func (b *pebbleBatch) Commit() error {
	if b.spill != nil || b.failure != nil {
		return b.commitSpilled()
	}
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
			b.store.deadBounds.excuse(key, value)
			if overlapsCached(key, value) {
				b.store.records.deleteRange(key, value)
				rows.clear(commit)
			}
		case cached(key):
			b.store.records.write(key, kind != pebble.InternalKeyKindSet)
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

func (b *pebbleBatch) commitSpilled() error {
	b.spillOver()
	s, err := b.spill, b.failure
	b.spill, b.failure = nil, nil
	if err == nil {
		err = b.store.ingest(s)
	}
	if s != nil {
		err = errors.Join(err, s.close())
	}
	if err != nil {
		return fmt.Errorf("commit a batch that is larger than memory: %w", err)
	}
	return nil
}

func (p *Pebble) ingest(s *spill) error {
	tables, err := s.writeTables()
	if err != nil {
		return err
	}
	p.rows.commitMu.Lock()
	defer p.rows.commitMu.Unlock()
	// Tables are durable as they go in, and a crash must keep every batch before them.
	if err := p.Sync(); err != nil {
		return err
	}
	if err := Scan(pebbleReader{s.scratch}, Records.Key(""), func(key, marked []byte) error {
		p.records.write(key, marked[0] == markDeleted)
		return nil
	}); err != nil {
		return err
	}
	for _, r := range s.ranges {
		p.records.deleteRange(r.lower, r.upper)
		p.deadBounds.excuse(r.lower, r.upper)
	}
	commit := p.rows.committed.Load() + 1
	p.rows.clear(commit)
	if err := p.db.Ingest(context.Background(), tables); err != nil {
		return err
	}
	p.rows.committed.Store(commit)
	p.latest.drop()
	return nil
}
