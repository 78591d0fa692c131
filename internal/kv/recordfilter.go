package kv

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// recordFilter knows of most absent records that they are absent. Every new
// group begins with a search for its record, on every replica, and in Pebble a
// miss has to look in the memtable and in each level.
//
// It is a Bloom filter of fixed size, so it only gets less useful as a store
// grows. It is built by a scan, once misses have cost about as much as that will.
type recordFilter struct {
	seed   maphash.Seed
	misses atomic.Uint64
	begun  atomic.Bool
	// words is set before the scan begins, and complete once it has ended.
	words    atomic.Pointer[[filterWords]atomic.Uint64]
	complete atomic.Bool
	closing  atomic.Bool
	building sync.WaitGroup
}

const (
	filterWords = 1 << 20
	// Every so many misses, they are weighed against the scan. One miss costs as much as scanning missBytes of tables.
	missesPerLook = 5000
	missBytes     = 1 << 10
)

// place puts all of a key's bits in one word, so that a test costs one cache miss.
func (f *recordFilter) place(words *[filterWords]atomic.Uint64, key []byte) (word *atomic.Uint64, bits uint64) {
	h := maphash.Bytes(f.seed, key)
	for shift := 40; shift < 64; shift += 6 {
		bits |= 1 << (h >> shift & 63)
	}
	return &words[h%filterWords], bits
}

// add must be called, under the lock on commits, before a row is committed.
func (f *recordFilter) add(key []byte) {
	if words := f.words.Load(); words != nil && Space(key[0]) == Records {
		word, bits := f.place(words, key)
		word.Or(bits)
	}
}

// lacks reports whether the store surely has no such row now. It says nothing of a snapshot.
func (f *recordFilter) lacks(key []byte) bool {
	if !f.complete.Load() {
		return false
	}
	word, bits := f.place(f.words.Load(), key)
	return word.Load()&bits != bits
}

// missedRecord counts a search that the filter would have saved.
func (p *Pebble) missedRecord() {
	f := &p.records
	misses := f.misses.Add(1)
	if misses%missesPerLook != 0 {
		return
	}
	lower, upper := Records.Key(""), (Records + 1).Key("")
	if stored, err := p.db.EstimateDiskUsage(lower, upper); err != nil || stored > misses*missBytes || f.begun.Swap(true) {
		return
	}
	f.building.Go(func() {
		// Every commit is then either in the scan or sees the words.
		p.rows.commitMu.Lock()
		f.words.Store(new([filterWords]atomic.Uint64))
		p.rows.commitMu.Unlock()
		it := p.Iter(lower, upper)
		more := it.First()
		for ; more && !f.closing.Load(); more = it.Next() {
			f.add(it.Key())
		}
		f.complete.Store(it.Close() == nil && !more)
	})
}
