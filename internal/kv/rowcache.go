package kv

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// rowCache holds Pebble's latest values of records and entities that were used lately.
// Finding a row in Pebble means a search of each level, and one strong read needs several rows.
//
// A commit here is an ingestion. Commits are numbered. Before one takes effect, it replaces any cached copy of
// its rows with one marked by its number. A reader that is known to see every
// commit up to n may therefore use a copy marked n or less: no later commit has
// even begun to change the row, so it is the same whichever of them the reader sees.
type rowCache struct {
	seed maphash.Seed
	// commitMu orders the commits. committed is the last that has taken effect.
	commitMu  sync.Mutex
	committed atomic.Uint64
	shards    [cacheShards]cacheShard
}

const cacheShards = 256

type cacheShard struct {
	mu sync.Mutex
	rowTable
	// written is the last commit that wrote any of the shard's keys.
	written uint64
}

func newRowCache(size int) *rowCache {
	c := &rowCache{seed: maphash.MakeSeed()}
	for i := range c.shards {
		c.shards[i].limit = size / cacheShards
	}
	return c
}

var cachedSpaces = [...]Space{Records, Entities}

func cached(key []byte) bool { return spaceOf(key) == Records || spaceOf(key) == Entities }

func overlapsCached(lower, upper []byte) bool {
	return Records.overlaps(lower, upper) || Entities.overlaps(lower, upper)
}

func (c *rowCache) locate(key []byte) (s *cacheShard, hash uint64) {
	hash = maphash.Bytes(c.seed, key)
	return &c.shards[hash%cacheShards], hash / cacheShards
}

// get returns a row for a reader that sees every commit up to seen. load reads it from the store.
func (c *rowCache) get(key []byte, seen uint64, load func([]byte) (row, error)) ([]byte, bool, error) {
	if !cached(key) {
		r, err := load(key)
		return r.value(), r != nil, err
	}
	s, hash := c.locate(key)
	s.mu.Lock()
	kept := s.use(hash, key)
	s.mu.Unlock()
	if kept.row != nil && kept.since <= seen {
		return kept.value(), true, nil
	}

	r, err := load(key)
	if r != nil && kept.row == nil && s.fits(cap(r)) {
		s.mu.Lock()
		if s.written <= seen {
			s.remove(hash, key) // Another reader may have brought it meanwhile.
			s.add(hash, cachedRow{r, seen}, true)
		}
		s.mu.Unlock()
	}
	return r.value(), r != nil, err
}

// write tells the cache of a row that a commit is about to set or delete. What is written is
// often read next, but a stream of inserts must evict nothing, and should not fill the heap.
// So a row that nobody has read gets in only while the cache is mostly empty.
func (c *rowCache) write(commit uint64, key, value []byte, deletes bool) {
	s, hash := c.locate(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = commit
	kept, used := s.remove(hash, key)
	if !deletes && s.fits(len(key)+len(value)) && (kept || s.mostlyEmpty(hash)) {
		s.add(hash, cachedRow{newRow(key, value), commit}, used)
	}
}

// clear is write for a commit that deletes a range.
func (c *rowCache) clear(commit uint64) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		s.sets, s.bytes, s.written = nil, 0, commit
		s.mu.Unlock()
	}
}
