package kv

import (
	"errors"
	"fmt"
)

type pebbleBatch struct {
	store *Pebble
	// staged has count changes.
	staged changes
	count  int
	// spill, if set, holds the changes that came before those. failure is why it could not.
	spill   *spill
	failure error
}

// worthKeeping bounds the memory that a batch uses again.
const worthKeeping = 8 << 20

// NewBatch implements Engine.
func (p *Pebble) NewBatch() Batch { return &pebbleBatch{store: p} }

func (b *pebbleBatch) Set(key, value []byte)           { b.stage(key, markSet, value) }
func (b *pebbleBatch) Delete(key []byte)               { b.stage(key, markDeleted, nil) }
func (b *pebbleBatch) DeleteRange(lower, upper []byte) { b.stage(lower, markRange, upper) }

func (b *pebbleBatch) stage(key []byte, mark byte, value []byte) {
	b.staged, b.count = b.staged.add(key, mark, value), b.count+1
	if len(b.staged) > b.store.batchMemory || b.count == idMask-1 {
		b.spillOver()
	}
}

// spillOver moves what is in memory to disk.
func (b *pebbleBatch) spillOver() {
	if b.spill == nil && b.failure == nil {
		b.spill, b.failure = b.store.newSpill()
	}
	if b.failure == nil {
		b.failure = b.spill.add(b.staged)
	}
	b.staged, b.count = b.staged[:0], 0
}

func (b *pebbleBatch) Size() int {
	switch {
	case b.failure != nil:
		return b.store.batchMemory // It must not pass for empty, or the failure would go unreported.
	case b.spill != nil:
		return b.spill.size + len(b.staged)
	}
	return len(b.staged)
}

func (b *pebbleBatch) Commit() (err error) {
	if b.spill != nil || b.failure != nil {
		err = b.commitSpilled()
	} else if b.count > 0 {
		err = b.store.buffer(b.staged, b.count)
	}
	if b.staged, b.count = b.staged[:0], 0; cap(b.staged) > worthKeeping {
		b.staged = nil
	}
	return err
}

func (b *pebbleBatch) commitSpilled() error {
	b.spillOver()
	s, err := b.spill, b.failure
	b.spill, b.failure = nil, nil
	if err == nil {
		err = s.commit()
	}
	if s != nil {
		err = errors.Join(err, s.close())
	}
	if err != nil {
		return fmt.Errorf("commit a batch that is larger than memory: %w", err)
	}
	return nil
}
