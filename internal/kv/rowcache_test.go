package kv

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

// cachedStore is a map behind a row cache that is far too small for it.
type cachedStore struct {
	*rowCache
	rows  map[string][]byte
	loads int
}

func newCachedStore() *cachedStore {
	return &cachedStore{rowCache: newRowCache(cacheShards * 4 << 10), rows: map[string][]byte{}}
}

func numbered(n int) []byte { return Entities.Key(fmt.Sprint(n)) }

// put deletes the row if value is nil.
func (s *cachedStore) put(key, value []byte) {
	s.write(s.committed.Load()+1, key, value, value == nil)
	s.rows[string(key)] = value
	s.committed.Add(1)
}

func (s *cachedStore) read(t *testing.T, key []byte) {
	t.Helper()
	want := s.rows[string(key)]
	got, found, err := s.get(key, s.committed.Load(), func(key []byte) (row, error) {
		s.loads++
		if want == nil {
			return nil, nil
		}
		return newRow(key, want), nil
	})
	if err != nil || found != (want != nil) || !bytes.Equal(got, want) {
		t.Fatalf("row %q is %q, %v, %v; want %q", key, got, found, err, want)
	}
}

func TestRowCacheStaysTrueAndWithinItsSize(t *testing.T) {
	for _, largest := range []int{16, 700} { // Places run out first, or bytes do.
		s, random := newCachedStore(), rand.New(rand.NewPCG(1, 2))
		for step := range 200_000 {
			key := numbered(random.IntN(20_000))
			switch random.IntN(8) {
			case 0:
				s.put(key, nil)
			case 1, 2, 3:
				s.put(key, fmt.Append(make([]byte, random.IntN(largest)), step))
			default:
				s.read(t, key)
			}
		}
		for i := range s.shards {
			held, table := 0, &s.shards[i].rowTable
			for _, set := range table.sets {
				for _, r := range set.rows {
					held += cap(r.row)
				}
			}
			if held == 0 || held != table.bytes || held > table.limit {
				t.Fatalf("a shard holds %d bytes, counts %d and may have %d", held, table.bytes, table.limit)
			}
		}
	}
}

func TestInsertsEvictNothingThatIsRead(t *testing.T) {
	const hot = 20
	s, value := newCachedStore(), make([]byte, 100)
	for n := range 100_000 {
		s.put(numbered(n), value)
		if n < hot {
			s.read(t, numbered(n))
		}
	}
	for n := range hot {
		s.read(t, numbered(n))
	}
	if s.loads != 0 {
		t.Errorf("%d reads of the first %d rows went to the store", s.loads, hot)
	}
}
