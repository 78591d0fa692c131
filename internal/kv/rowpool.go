package kv

import (
	"bytes"
	"hash/maphash"
	"sync"
)

// RowPool lets the replicas in one process share the bytes of their rows, which never change.
// They write the same rows at nearly the same time, so it keeps one only until each has taken it.
type RowPool struct {
	copies int
	seed   maphash.Seed

	mu      sync.Mutex
	waiting map[uint64]pooledRow
	bytes   int
}

type pooledRow struct {
	row
	taken int
}

// NewRowPool returns a pool for stores that keep so many copies of each row between them.
func NewRowPool(copies int) *RowPool {
	return &RowPool{copies: copies, seed: maphash.MakeSeed(), waiting: map[uint64]pooledRow{}}
}

// NewMemory returns an empty store whose rows come from the pool.
func (p *RowPool) NewMemory() *Memory {
	m := NewMemory()
	if p.copies > 1 {
		m.newRow = p.row
	}
	return m
}

func (p *RowPool) row(key, value []byte) row {
	// maxWaiting bounds the rows that some replica never takes, as when it is stopped.
	const maxWaiting = 32 << 20
	if len(key) == 0 || (Space(key[0]) < Entities && Space(key[0]) != History) {
		return newRow(key, value) // The rest are few, or differ from node to node.
	}
	hash := maphash.Bytes(p.seed, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	pooled := p.waiting[hash]
	p.bytes -= cap(pooled.row)
	if !bytes.Equal(pooled.key(), key) || !bytes.Equal(pooled.value(), value) {
		pooled = pooledRow{row: newRow(key, value)}
	}
	pooled.taken++
	if pooled.taken == p.copies {
		delete(p.waiting, hash)
		return pooled.row
	}
	if p.bytes > maxWaiting {
		p.waiting, p.bytes = map[uint64]pooledRow{}, 0
	}
	p.waiting[hash] = pooled
	p.bytes += cap(pooled.row)
	return pooled.row
}
