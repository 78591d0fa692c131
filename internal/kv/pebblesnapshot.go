package kv

import (
	"sync"
	"sync/atomic"
)

// pebbleSnapshot is shared by all the readers that come between two commits.
// Opening and closing one of Pebble's takes the lock of the whole store.
type pebbleSnapshot struct {
	pebbleReader
	rows *rowCache
	// seen is a commit that the snapshot has, along with all before it.
	seen    uint64
	holders atomic.Int64
}

// latestSnapshot is itself one of its snapshot's holders.
type latestSnapshot struct {
	mu       sync.Mutex
	snapshot *pebbleSnapshot
}

// Snapshot implements Engine.
func (p *Pebble) Snapshot() Snapshot {
	l := &p.latest
	l.mu.Lock()
	defer l.mu.Unlock()
	if seen := p.rows.committed.Load(); l.snapshot == nil || l.snapshot.seen != seen {
		l.dropLocked()
		l.snapshot = &pebbleSnapshot{pebbleReader: pebbleReader{p.db.NewSnapshot()}, rows: p.rows, seen: seen}
		l.snapshot.holders.Store(1)
	}
	l.snapshot.holders.Add(1)
	return l.snapshot
}

func (l *latestSnapshot) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropLocked()
}

func (l *latestSnapshot) dropLocked() {
	if l.snapshot != nil {
		l.snapshot.Close()
		l.snapshot = nil
	}
}

func (s *pebbleSnapshot) Get(key []byte) ([]byte, bool, error) {
	return s.rows.get(key, s.seen, s.load)
}

func (s *pebbleSnapshot) Close() {
	if s.holders.Add(-1) == 0 {
		_ = s.from.Close() // It fails only on a closed store.
	}
}
