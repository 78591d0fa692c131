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
	mu         sync.Mutex
	young, old map[string]*cachedRow
	youngBytes int
	// written is the last commit that wrote any of the shard's keys.
	written uint64
}

type cachedRow struct {
	value []byte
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

func (c *rowCache) shard(key []byte) *cacheShard {
	return &c.shards[maphash.Bytes(c.seed, key)%uint64(len(c.shards))]
}

func (c *rowCache) add(s *cacheShard, key []byte, row *cachedRow) {
	size := len(key) + len(row.value) + cachedRowOverhead
	if size > c.halfBytes/4 {
		return
	}
	if s.youngBytes += size; s.young == nil || s.youngBytes > c.halfBytes {
		s.young, s.old, s.youngBytes = map[string]*cachedRow{}, s.young, size
	}
	s.young[string(key)] = row
}

// get returns a row for a reader that sees every commit up to seen. load reads it from the store.
func (c *rowCache) get(key []byte, seen uint64, load func([]byte) ([]byte, bool, error)) ([]byte, bool, error) {
	if !cached(key) {
		return load(key)
	}
	s := c.shard(key)
	s.mu.Lock()
	row := s.young[string(key)]
	if row == nil {
		if row = s.old[string(key)]; row != nil {
			delete(s.old, string(key))
			c.add(s, key, row)
		}
	}
	if row != nil && row.since <= seen {
		value := row.value
		s.mu.Unlock()
		return value, true, nil
	}
	s.mu.Unlock()

	value, found, err := load(key)
	if found && row == nil {
		s.mu.Lock()
		if s.written <= seen {
			c.add(s, key, &cachedRow{value, seen})
		}
		s.mu.Unlock()
	}
	return value, found, err
}

// write tells the cache of a row that a commit is about to set or, with no value, delete.
// A row that is not cached stays out, so that a stream of inserts evicts nothing.
func (c *rowCache) write(commit uint64, key, value []byte, deletes bool) {
	s := c.shard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = commit
	delete(s.old, string(key))
	switch row := s.young[string(key)]; {
	case row == nil:
	case deletes || len(value) > 2*len(row.value)+cachedRowOverhead:
		delete(s.young, string(key))
	default:
		s.youngBytes += len(value) - len(row.value)
		row.value, row.since = bytes.Clone(value), commit
		if s.youngBytes > 2*c.halfBytes {
			s.young, s.youngBytes = nil, 0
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
