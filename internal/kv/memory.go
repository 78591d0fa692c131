package kv

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"
)

// Memory is an Engine that keeps its rows in a copy-on-write tree.
type Memory struct {
	mu     sync.RWMutex
	latest *version
	newRow func(key, value []byte) row
}

// version is a tree that is changed in place unless someone is reading it.
type version struct {
	rows    *btree.BTreeG[row]
	readers atomic.Int64
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	less := func(a, b row) bool { return bytes.Compare(a, b) < 0 }
	return &Memory{latest: &version{rows: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})}, newRow: newRow}
}

// Clone returns an independent store with the same rows, in constant time.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Memory{latest: &version{rows: m.latest.rows.Copy()}, newRow: m.newRow}
}

// Get implements Reader.
func (m *Memory) Get(key []byte) ([]byte, bool, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.latest.Get(key)
}

// Iter implements Reader.
func (m *Memory) Iter(lower, upper []byte) Iterator {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.latest.Iter(lower, upper)
}

// Snapshot implements Engine.
func (m *Memory) Snapshot() Snapshot {
	m.mu.RLock()
	defer m.mu.RUnlock()
	m.latest.readers.Add(1)
	return m.latest
}

// NewBatch implements Engine.
func (m *Memory) NewBatch() Batch { return &memoryBatch{store: m} }

// Sync implements Engine.
func (m *Memory) Sync() error { return nil }

// Close implements Engine. The rows stay, so a node can start on them again.
func (m *Memory) Close() error { return nil }

func (v *version) Get(key []byte) ([]byte, bool, error) {
	r, found := v.rows.Get(key)
	return r.value(), found, nil
}

func (v *version) Iter(lower, upper []byte) Iterator {
	v.readers.Add(1)
	return &memoryIterator{of: v, at: v.rows.Iter(), lower: lower, upper: upper}
}

func (v *version) Close() {
	if v.readers.Add(-1) < 0 {
		panic("kv: a reader was closed twice")
	}
}

// memoryIterator follows Pebble in one detail: from beyond either end, a step
// back the other way lands on the nearest row.
type memoryIterator struct {
	of           *version
	at           btree.IterG[row]
	lower, upper []byte
	pastEnd      bool
	beforeStart  bool
}

func (it *memoryIterator) forward(ok bool) bool {
	ok = ok && (it.upper == nil || bytes.Compare(it.Key(), it.upper) < 0)
	it.pastEnd, it.beforeStart = !ok, false
	return ok
}

func (it *memoryIterator) backward(ok bool) bool {
	ok = ok && bytes.Compare(it.Key(), it.lower) >= 0
	it.pastEnd, it.beforeStart = false, !ok
	return ok
}

func (it *memoryIterator) First() bool { return it.SeekGE(it.lower) }

func (it *memoryIterator) Last() bool {
	if it.upper == nil {
		return it.backward(it.at.Last())
	}
	return it.SeekLT(it.upper)
}

func (it *memoryIterator) SeekGE(key []byte) bool {
	if bytes.Compare(key, it.lower) < 0 {
		key = it.lower
	}
	return it.forward(it.at.Seek(key))
}

func (it *memoryIterator) SeekLT(key []byte) bool {
	if it.upper != nil && bytes.Compare(key, it.upper) > 0 {
		key = it.upper
	}
	if it.at.Seek(key) {
		return it.backward(it.at.Prev())
	}
	return it.backward(it.at.Last())
}

func (it *memoryIterator) Next() bool {
	if it.beforeStart {
		return it.First()
	}
	return it.forward(!it.pastEnd && it.at.Next())
}

func (it *memoryIterator) Prev() bool {
	if it.pastEnd {
		return it.Last()
	}
	return it.backward(!it.beforeStart && it.at.Prev())
}

func (it *memoryIterator) Key() []byte   { return it.at.Item().key() }
func (it *memoryIterator) Value() []byte { return it.at.Item().value() }

func (it *memoryIterator) Close() error {
	it.at.Release()
	it.of.Close()
	return nil
}

type changeKind uint8

const (
	setRow changeKind = iota
	deleteRow
	deleteRange // from key up to value
)

type change struct {
	kind changeKind
	row
}

type memoryBatch struct {
	store   *Memory
	changes []change
	size    int
}

func (b *memoryBatch) add(kind changeKind, r row) {
	b.changes = append(b.changes, change{kind, r})
	b.size += 1 + cap(r)
}

func (b *memoryBatch) Set(key, value []byte)           { b.add(setRow, b.store.newRow(key, value)) }
func (b *memoryBatch) Delete(key []byte)               { b.add(deleteRow, newRow(key, nil)) }
func (b *memoryBatch) DeleteRange(lower, upper []byte) { b.add(deleteRange, newRow(lower, upper)) }
func (b *memoryBatch) Size() int                       { return b.size }

func (b *memoryBatch) Commit() error {
	m := b.store
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest.readers.Load() > 0 {
		m.latest = &version{rows: m.latest.rows.Copy()}
	}
	rows := m.latest.rows
	for _, c := range b.changes {
		switch c.kind {
		case setRow:
			rows.Set(c.row)
		case deleteRow:
			rows.Delete(c.row)
		case deleteRange:
			var doomed []row
			rows.Ascend(c.row, func(r row) bool {
				within := bytes.Compare(r, c.value()) < 0
				if within {
					doomed = append(doomed, r)
				}
				return within
			})
			for _, r := range doomed {
				rows.Delete(r)
			}
		}
	}
	clear(b.changes)
	b.changes, b.size = b.changes[:0], 0
	return nil
}
