package kv

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// recordFilter knows of most absent records that they are absent. Every new
// group begins with a search for its record, on every replica, and in Pebble a
// miss has to look in each level. It knows nothing of the write buffers.
//
// It is a Bloom filter of fixed size, so it only gets less useful as a store
// grows. It is built by a scan, once misses have cost about as much as that will.
// It cannot forget, so it is built again, by the same rule, once much that it holds is deleted.
type recordFilter struct {
	misses atomic.Uint64
	// serving is complete. next, if set, is being filled to replace it. Both change under the lock on commits.
	serving, next atomic.Pointer[bloomFilter]
	scanning      atomic.Bool
	building      sync.WaitGroup
}

const (
	filterWords = 1 << 20
	// Every so many misses, they are weighed against the scan. One miss costs as much as scanning missBytes of tables.
	missesPerLook = 5000
	missBytes     = 1 << 10
	// A filter is stale once one in so many of its keys is deleted.
	staleShare = 4
)

type bloomFilter struct {
	seed  maphash.Seed
	words *[filterWords]atomic.Uint64
	// held and deleted count keys, roughly.
	held, deleted atomic.Uint64
}

// place puts all of a key's bits in one word, so that a test costs one cache miss.
func (b *bloomFilter) place(key []byte) (word *atomic.Uint64, bits uint64) {
	h := maphash.Bytes(b.seed, key)
	for shift := 40; shift < 64; shift += 6 {
		bits |= 1 << (h >> shift & 63)
	}
	return &b.words[h%filterWords], bits
}

func (b *bloomFilter) add(key []byte) {
	if word, bits := b.place(key); word.Load()&bits != bits {
		word.Or(bits)
		b.held.Add(1)
	}
}

func (b *bloomFilter) stale() bool { return b.deleted.Load()*staleShare > b.held.Load() }

// write must be called, under the lock on commits, before a row is set or deleted.
func (f *recordFilter) write(key []byte, deletes bool) {
	if Space(key[0]) != Records {
		return
	}
	for _, b := range [...]*bloomFilter{f.serving.Load(), f.next.Load()} {
		switch {
		case b == nil:
		case deletes:
			b.deleted.Add(1)
		default:
			b.add(key)
		}
	}
}

// deleteRange is write for a range, which may hold any number of records.
func (f *recordFilter) deleteRange(lower, upper []byte) {
	for _, b := range [...]*bloomFilter{f.serving.Load(), f.next.Load()} {
		if b != nil && Records.overlaps(lower, upper) {
			b.deleted.Add(b.held.Load())
		}
	}
}

// lacks reports whether the store surely has no such row now. It says nothing of a snapshot.
func (f *recordFilter) lacks(key []byte) bool {
	b := f.serving.Load()
	if b == nil {
		return false
	}
	word, bits := b.place(key)
	return word.Load()&bits != bits
}

// missedRecord counts a search that a fresh filter would have saved.
func (p *Pebble) missedRecord() {
	f := &p.records
	misses := f.misses.Add(1)
	if misses%missesPerLook != 0 {
		return
	}
	if b := f.serving.Load(); b != nil && !b.stale() {
		return
	}
	stored, err := p.db.EstimateDiskUsage(Records.Key(""), (Records + 1).Key(""))
	if err == nil && stored <= misses*missBytes && !f.scanning.Swap(true) {
		f.building.Go(p.buildRecordFilter)
	}
}

func (p *Pebble) buildRecordFilter() {
	f := &p.records
	defer f.scanning.Store(false)
	next := &bloomFilter{seed: maphash.MakeSeed(), words: new([filterWords]atomic.Uint64)}
	// Every commit is then either in the scan or sees the new filter.
	p.rows.commitMu.Lock()
	f.next.Store(next)
	p.rows.commitMu.Unlock()

	err := Scan(p.latest, Records.Key(""), func(key, _ []byte) error {
		next.add(key)
		return p.open.Err()
	})

	p.rows.commitMu.Lock()
	defer p.rows.commitMu.Unlock()
	if err == nil {
		f.serving.Store(next)
	}
	f.next.Store(nil)
	f.misses.Store(0)
}
