package kv

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// rowCache holds the latest values of records and entities that were read
// lately. Finding a row in Pebble means a search of the memtable and of each
// level, and one strong read needs several rows.
//
// Commits are numbered. Before one takes effect, it replaces any cached copy of
// its rows with one marked by its number. A reader that is known to see every
// commit up to n may therefore use a copy marked n or less: no later commit has
// even begun to change the row, so it is the same whichever of them the reader sees.
type rowCache struct {
	seed maphash.Seed
	// commitMu orders the commits. committed is the last that has taken effect.
	commitMu  sync.Mutex
	committed atomic.Uint64
	// halfBytes is the size at which a shard's young rows become its old ones, and the old ones go.
	halfBytes int
	shards    [256]cacheShard
}

type cacheShard struct {
	mu sync.Mutex
	// young and old are by the hash of the key. Of two keys with one hash, only one is kept.
	young, old map[uint64]cachedRow
	youngBytes int
	// written is the last commit that wrote any of the shard's keys.
	written uint64
}

type cachedRow struct {
	row
	since uint64
}

// cachedRowOverhead is roughly what the map and the headers take for each row.
const cachedRowOverhead = 96

func newRowCache(size int) *rowCache {
	c := &rowCache{seed: maphash.MakeSeed()}
	c.halfBytes = size / len(c.shards) / 2
	return c
}

func cached(key []byte) bool {
	return len(key) > 0 && (Space(key[0]) == Records || Space(key[0]) == Entities)
}

func overlapsCached(lower, upper []byte) bool {
	overlaps := func(s Space) bool {
		return bytes.Compare(lower, (s+1).Key("")) < 0 && bytes.Compare(upper, s.Key("")) > 0
	}
	return overlaps(Records) || overlaps(Entities)
}

func (c *rowCache) locate(key []byte) (s *cacheShard, hash uint64) {
	hash = maphash.Bytes(c.seed, key)
	return &c.shards[hash%uint64(len(c.shards))], hash
}

func (c *rowCache) add(s *cacheShard, hash uint64, r cachedRow) {
	size := cap(r.row) + cachedRowOverhead
	if s.youngBytes += size; s.young == nil || s.youngBytes > c.halfBytes {
		s.young, s.old, s.youngBytes = map[uint64]cachedRow{}, s.young, size
	}
	s.young[hash] = r
}

func (c *rowCache) fits(key, value []byte) bool { return len(key)+len(value) <= c.halfBytes/4 }

// get returns a row for a reader that sees every commit up to seen. load reads it from the store.
func (c *rowCache) get(key []byte, seen uint64, load func([]byte) (row, error)) ([]byte, bool, error) {
	if !cached(key) {
		r, err := load(key)
		return r.value(), r != nil, err
	}
	s, hash := c.locate(key)
	s.mu.Lock()
	kept, taken := s.young[hash]
	if !taken {
		if kept, taken = s.old[hash]; taken {
			delete(s.old, hash)
			c.add(s, hash, kept)
		}
	}
	s.mu.Unlock()
	if taken && kept.since <= seen && bytes.Equal(kept.row, key) {
		return kept.value(), true, nil
	}

	r, err := load(key)
	if r != nil && !taken && c.fits(key, r.value()) {
		s.mu.Lock()
		if s.written <= seen {
			c.add(s, hash, cachedRow{r, seen})
		}
		s.mu.Unlock()
	}
	return r.value(), r != nil, err
}

// write tells the cache of a row that a commit is about to set or delete.
// A row that is not cached stays out, so that a stream of inserts evicts nothing.
func (c *rowCache) write(commit uint64, key, value []byte, deletes bool) {
	s, hash := c.locate(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = commit
	delete(s.old, hash)
	switch kept, taken := s.young[hash]; {
	case !taken:
	case deletes || !c.fits(key, value):
		delete(s.young, hash)
	default:
		s.young[hash] = cachedRow{newRow(key, value), commit}
		if s.youngBytes += len(key) + len(value) - cap(kept.row); s.youngBytes > c.halfBytes {
			s.young, s.old, s.youngBytes = nil, s.young, 0
		}
	}
}

// clear is write for a commit that deletes a range.
func (c *rowCache) clear(commit uint64) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		s.young, s.old, s.youngBytes, s.written = nil, nil, 0, commit
		s.mu.Unlock()
	}
}
