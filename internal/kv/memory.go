package kv

import (
	"bytes"
	"sync"

	"github.com/tidwall/btree"
)

type row struct{ key, value []byte }

type tree = btree.BTreeG[row]

// Memory is an Engine that keeps its rows in a copy-on-write tree.
type Memory struct {
	mu   sync.RWMutex
	rows *tree
	// frozen is a copy of rows that readers share until the next commit.
	frozen *tree
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	less := func(a, b row) bool { return bytes.Compare(a.key, b.key) < 0 }
	return &Memory{rows: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})}
}

// Clone returns an independent store with the same rows, in constant time.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Memory{rows: m.rows.Copy()}
}

func (m *Memory) freeze() memorySnapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.frozen == nil {
		m.frozen = m.rows.Copy()
	}
	return memorySnapshot{m.frozen}
}

// Get implements Reader.
func (m *Memory) Get(key []byte) ([]byte, bool, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return memorySnapshot{m.rows}.Get(key)
}

// Iter implements Reader.
func (m *Memory) Iter(lower, upper []byte) Iterator { return m.freeze().Iter(lower, upper) }

// Snapshot implements Engine.
func (m *Memory) Snapshot() Snapshot { return m.freeze() }

// NewBatch implements Engine.
func (m *Memory) NewBatch() Batch { return &memoryBatch{store: m} }

// Sync implements Engine.
func (m *Memory) Sync() error { return nil }

// Close implements Engine. The rows stay, so a node can start on them again.
func (m *Memory) Close() error { return nil }

type memorySnapshot struct{ rows *tree }

func (s memorySnapshot) Get(key []byte) ([]byte, bool, error) {
	r, found := s.rows.Get(row{key: key})
	return r.value, found, nil
}

func (s memorySnapshot) Iter(lower, upper []byte) Iterator {
	return &memoryIterator{at: s.rows.Iter(), lower: lower, upper: upper}
}

func (memorySnapshot) Close() {}

// memoryIterator follows Pebble in one detail: from beyond either end, a step
// back the other way lands on the nearest row.
type memoryIterator struct {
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
	return it.forward(it.at.Seek(row{key: key}))
}

func (it *memoryIterator) SeekLT(key []byte) bool {
	if it.upper != nil && bytes.Compare(key, it.upper) > 0 {
		key = it.upper
	}
	if it.at.Seek(row{key: key}) {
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

func (it *memoryIterator) Key() []byte   { return it.at.Item().key }
func (it *memoryIterator) Value() []byte { return it.at.Item().value }

func (it *memoryIterator) Close() error {
	it.at.Release()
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

func (b *memoryBatch) add(kind changeKind, key, value []byte) {
	both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	b.changes = append(b.changes, change{kind, row{both[:len(key):len(key)], both[len(key):]}})
	b.size += 1 + len(both)
}

func (b *memoryBatch) Set(key, value []byte)           { b.add(setRow, key, value) }
func (b *memoryBatch) Delete(key []byte)               { b.add(deleteRow, key, nil) }
func (b *memoryBatch) DeleteRange(lower, upper []byte) { b.add(deleteRange, lower, upper) }
func (b *memoryBatch) Size() int                       { return b.size }

func (b *memoryBatch) Commit() error {
	m := b.store
	m.mu.Lock()
	defer m.mu.Unlock()
	m.frozen = nil
	for _, c := range b.changes {
		switch c.kind {
		case setRow:
			m.rows.Set(c.row)
		case deleteRow:
			m.rows.Delete(c.row)
		case deleteRange:
			var doomed []row
			m.rows.Ascend(c.row, func(r row) bool {
				within := bytes.Compare(r.key, c.value) < 0
				if within {
					doomed = append(doomed, r)
				}
				return within
			})
			for _, r := range doomed {
				m.rows.Delete(r)
			}
		}
	}
	clear(b.changes)
	b.changes, b.size = b.changes[:0], 0
	return nil
}
