package kv

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"
	"sync/atomic"
)

// buffer holds recent changes in the order in which they were made. Placing each in a tree was most of the cost of a
// write, so here a hash table finds them, and keys are sorted only for a scan, or in bulk on their way to Pebble.
//
// One writer adds to it while any number read. Nothing that is added ever moves or changes, so a
// reader needs only to know how many changes there were at its moment: see layer.
type buffer struct {
	data changes
	// entries has one for each change. A key's ID is the index of its first.
	entries []entry
	// slots is a hash table of keys. Each is part of the hash and then the ID plus one, or zero if it is free.
	slots []atomic.Uint32
	order keyOrder
	waste scanWaste

	// replayed says that an earlier run may have put some of these changes in Pebble.
	replayed bool
	// sealed says that the log has all the changes. The log's lock guards it.
	sealed bool
	// drained is closed once Pebble has all the changes.
	drained chan struct{}
}

type entry struct {
	offset uint32
	// older is the key's change before this. newest is the key's last, in its first entry.
	older  uint32
	newest atomic.Uint32
	// space is the key's first byte. first says that the entry's index is the key's ID.
	space Space
	first bool
}

const (
	idBits = 20
	idMask = 1<<idBits - 1
	// bytesPerChange is the mean size of change at which a buffer runs out of entries and of bytes together.
	bytesPerChange = 80
	// lookAhead is how many places in memory are asked for before the first is needed.
	lookAhead = 32
)

var keySeed = maphash.MakeSeed()

// layer is a buffer as it was after one commit.
type layer struct {
	*buffer
	size, count uint32
	ranges      []deletedRange
}

// deletedRange hides the rows of older layers, and those that the changes before it set.
type deletedRange struct {
	span
	index uint32
}

// maxRanges fills a buffer, since every read looks at each.
const maxRanges = 64

// newLayer returns an empty buffer with room for so many bytes, and so many changes, which must be fewer than idMask.
func newLayer(size, count int) layer {
	return layer{buffer: &buffer{
		data: make(changes, size), entries: make([]entry, count), slots: make([]atomic.Uint32, 2<<bits.Len(uint(count))),
		drained: make(chan struct{}),
	}}
}

func (l layer) fits(size, count int) bool {
	return int(l.size)+size <= len(l.data) && int(l.count)+count <= len(l.entries)
}

func (b *buffer) keyOf(id uint32) []byte { return b.data.keyAt(b.entries[id].offset) }

// find returns a key's ID or, if it has none, the slot for it and the tag to put there.
func (b *buffer) find(key []byte, hash uint64) (id uint32, free *atomic.Uint32, tag uint32) {
	tag = uint32(hash>>32) &^ idMask
	for i := hash; ; i++ {
		slot := &b.slots[i&uint64(len(b.slots)-1)]
		held := slot.Load()
		if held == 0 {
			return 0, slot, tag
		}
		if id := held&idMask - 1; held&^idMask == tag && bytes.Equal(b.keyOf(id), key) {
			return id, nil, tag
		}
	}
}

// with returns the buffer's newest layer, which l must be, with changes added that fit.
func (l layer) with(added changes) layer {
	end := l.size + uint32(len(added))
	copy(l.data[l.size:], added)
	var hashes [lookAhead]uint64
	for l.size < end {
		// Each store to a slot waits for its cache miss. Loading several slots first lets the misses overlap.
		n := 0
		for at := l.size; at < end && n < lookAhead; n++ {
			key, marked := l.data.at(at)
			hashes[n], at = maphash.Bytes(keySeed, key), at+uint32(changeHeader+len(key)+len(marked))
		}
		for _, hash := range hashes[:n] {
			l.slots[hash&uint64(len(l.slots)-1)].Load()
		}
		for _, hash := range hashes[:n] {
			l.enterNext(hash)
		}
	}
	return l
}

// enterNext takes in the change at the layer's end, whose key has a hash.
func (l *layer) enterNext(hash uint64) {
	key, marked := l.data.at(l.size)
	e := &l.entries[l.count]
	e.offset = l.size
	if marked[0] == markRange {
		l.ranges = append(l.ranges, deletedRange{span{key, marked[1:]}, l.count})
	} else if id, free, tag := l.find(key, hash); free != nil {
		e.space, e.first = spaceOf(key), true
		free.Store(tag | (l.count + 1))
	} else {
		e.older = l.entries[id].newest.Load()
		l.entries[id].newest.Store(l.count)
	}
	l.size, l.count = l.size+uint32(changeHeader+len(key)+len(marked)), l.count+1
}

// latest returns the index of a key's last change in this layer. ok is false if it has none, or a range was deleted over it since.
func (l *layer) latest(id uint32) (index uint32, ok bool) {
	if id >= l.count {
		return 0, false
	}
	// Zero, in newest and in older, stands for the key's first change.
	for index = l.entries[id].newest.Load(); index >= l.count; {
		index = l.entries[index].older
	}
	index = max(index, id)
	return index, len(l.ranges) == 0 || !l.deletesSince(index, l.keyOf(id))
}

func (l *layer) deletesSince(index uint32, key []byte) bool {
	return slices.ContainsFunc(l.ranges, func(r deletedRange) bool { return r.index >= index && r.contains(key) })
}

var deletedRow = []byte{markDeleted}

// get returns a row's marked value, or nil if older layers must be asked.
func (l *layer) get(key []byte, hash uint64) (marked []byte) {
	if l.count == 0 {
		return nil
	}
	if id, free, _ := l.find(key, hash); free == nil {
		if index, ok := l.latest(id); ok {
			_, marked = l.data.at(l.entries[index].offset)
			return marked
		}
	}
	if l.deletesSince(0, key) {
		return deletedRow
	}
	return nil
}
