package kv

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync/atomic"
)

// view is the whole store as of one commit. It never changes, and is the Snapshot of all who read before the next.
type view struct {
	top layer
	// frozen are the full buffers that tables does not have yet, oldest first.
	frozen []layer
	tables *tableSnapshot
}

// tableSnapshot is Pebble as of one ingestion. The store holds the latest.
type tableSnapshot struct {
	pebbleReader
	rows *rowCache
	// seen is the row cache's number for that ingestion.
	seen    uint64
	holders atomic.Int64
}

// renewTables gives the view Pebble as it is now. It needs the lock on the row cache's commits.
func (p *Pebble) renewTables() {
	s := &tableSnapshot{pebbleReader: pebbleReader{p.db.NewSnapshot()}, rows: p.rows, seen: p.rows.committed.Load()}
	s.holders.Store(1)
	was := p.view.Load().tables
	p.changeView(func(v *view) { v.tables = s })
	if was != nil {
		was.release()
	}
}

// hold fails once the last holder has let go.
func (s *tableSnapshot) hold() bool {
	for n := s.holders.Load(); n > 0; n = s.holders.Load() {
		if s.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (s *tableSnapshot) release() {
	if s.holders.Add(-1) == 0 {
		_ = s.from.Close() // It fails only on a closed store.
	}
}

// changeView publishes the next view.
func (p *Pebble) changeView(change func(*view)) {
	p.viewMu.Lock()
	defer p.viewMu.Unlock()
	next := *p.view.Load()
	change(&next)
	p.view.Store(&next)
}

// Snapshot implements Engine.
func (p *Pebble) Snapshot() Snapshot {
	for {
		v := p.view.Load()
		if v.tables.hold() {
			return v
		}
		if p.view.Load() == v {
			panic("kv: the store is closed")
		}
	}
}

// Iter implements Reader.
func (p *Pebble) Iter(lower, upper []byte) Iterator {
	v := p.Snapshot()
	defer v.Close()
	return v.Iter(lower, upper)
}

// Get implements Reader. Pebble may be newer than the view by the time that it is asked, which does one row no harm.
func (p *Pebble) Get(key []byte) ([]byte, bool, error) {
	if marked := p.view.Load().buffered(key); marked != nil {
		return unmark(marked)
	}
	return p.rows.get(key, p.rows.committed.Load(), p.loadLatest)
}

func (v *view) Get(key []byte) ([]byte, bool, error) {
	if marked := v.buffered(key); marked != nil {
		return unmark(marked)
	}
	return v.tables.rows.get(key, v.tables.seen, v.tables.load)
}

// unmark copies the value, since one that was kept would keep its whole buffer.
func unmark(marked []byte) ([]byte, bool, error) {
	if marked[0] == markDeleted {
		return nil, false, nil
	}
	return bytes.Clone(marked[1:]), true, nil
}

// buffered returns a row's marked value, or nil if no buffer has changed it.
func (v *view) buffered(key []byte) []byte {
	hash := maphash.Bytes(keySeed, key)
	marked := v.top.get(key, hash)
	for i := range slices.Backward(v.frozen) {
		if marked == nil {
			marked = v.frozen[i].get(key, hash)
		}
	}
	return marked
}

func (v *view) Iter(lower, upper []byte) Iterator {
	it := v.tables.Iter(lower, upper)
	for i := range v.frozen {
		it = v.frozen[i].over(it, lower, upper)
	}
	return v.top.over(it, lower, upper)
}

func (v *view) Close() { v.tables.release() }
