package kv

import (
	"bytes"
	"slices"
)

// rowTable is a hash table of bounded bytes, which forgets the rows that go unused. It is
// set-associative, so that a miss reads one line of the processor's cache. A map reads four.
type rowTable struct {
	limit, bytes int
	// sets is made on first use. hand is the next that eviction looks at.
	sets []rowSet
	hand int
}

const (
	ways = 8
	// smallRow is the mean size of row at which a table runs out of places and of bytes together.
	smallRow = 192
)

type rowSet struct {
	// tags are part of each row's hash, and zero for a free place.
	tags [ways]uint16
	// used says which rows were read since eviction last passed.
	used [ways]bool
	rows [ways]cachedRow
}

type cachedRow struct {
	row
	since uint64
}

func (t *rowTable) fits(size int) bool { return size <= t.limit/8 }

func (t *rowTable) setOf(hash uint64) (set *rowSet, tag uint16) {
	if t.sets == nil {
		t.sets = make([]rowSet, t.limit/smallRow/ways+1)
	}
	return &t.sets[uint32(hash>>16)%uint32(len(t.sets))], max(uint16(hash), 1)
}

// find returns a way of -1 for a key that is absent.
func (t *rowTable) find(hash uint64, key []byte) (set *rowSet, way int) {
	set, tag := t.setOf(hash)
	for way := range set.tags {
		if set.tags[way] == tag && bytes.Equal(set.rows[way].row, key) {
			return set, way
		}
	}
	return set, -1
}

// use returns the zero row for a key that is absent.
func (t *rowTable) use(hash uint64, key []byte) cachedRow {
	set, way := t.find(hash, key)
	if way < 0 {
		return cachedRow{}
	}
	set.used[way] = true
	return set.rows[way]
}

func (t *rowTable) remove(hash uint64, key []byte) (found, used bool) {
	set, way := t.find(hash, key)
	if way < 0 {
		return false, false
	}
	used = set.used[way]
	t.free(set, way)
	return true, used
}

func (t *rowTable) free(set *rowSet, way int) {
	t.bytes -= cap(set.rows[way].row)
	set.tags[way], set.used[way], set.rows[way] = 0, false, cachedRow{}
}

// mostlyEmpty also promises that adding a row with this hash would evict none.
func (t *rowTable) mostlyEmpty(hash uint64) bool {
	set, _ := t.setOf(hash)
	return t.bytes < t.limit/3 && slices.Contains(set.tags[:], 0)
}

// add needs a row that fits, and whose key is absent.
func (t *rowTable) add(hash uint64, r cachedRow, used bool) {
	for t.bytes+cap(r.row) > t.limit {
		t.hand = (t.hand + 1) % len(t.sets)
		t.age(&t.sets[t.hand])
	}
	set, tag := t.setOf(hash)
	way := slices.Index(set.tags[:], 0)
	if way < 0 {
		if way = slices.Index(set.used[:], false); way < 0 {
			way, set.used = int(tag%ways), [ways]bool{}
		}
		t.free(set, way)
	}
	set.tags[way], set.used[way], set.rows[way] = tag, used, r
	t.bytes += cap(r.row)
}

// age frees the rows that have gone unused since it last ran.
func (t *rowTable) age(set *rowSet) {
	for way, used := range set.used {
		if !used {
			t.free(set, way)
		}
	}
	set.used = [ways]bool{}
}
