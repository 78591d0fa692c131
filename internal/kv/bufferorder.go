package kv

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// keyOrder sorts a buffer's keys, each space when it is first asked for, and then what has been added.
type keyOrder struct {
	spaces [256]atomic.Pointer[spaceOrder]
}

type spaceOrder struct {
	mu sync.Mutex
	// The runs have the keys among so many entries.
	covered uint32
	// recent is short, so that a scan after each commit copies little. A run is replaced, and never changed.
	settled, recent run
}

// run is the IDs of some keys, in the keys' order.
type run []uint32

const maxRecent = 1024

// runsOf returns a space's keys in this layer, and maybe some of later layers. With whole, they are all in settled.
func (l *layer) runsOf(space Space, whole bool) (settled, recent run) {
	place := &l.order.spaces[space]
	if place.Load() == nil {
		place.CompareAndSwap(nil, new(spaceOrder))
	}
	s := place.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	var added run
	for ; s.covered < l.count; s.covered++ {
		if e := &l.entries[s.covered]; e.space == space && e.first {
			added = append(added, s.covered)
		}
	}
	l.sort(added)
	s.recent = l.merge(s.recent, added)
	if whole || len(s.recent) > maxRecent {
		s.settled, s.recent = l.merge(s.settled, s.recent), nil
	}
	return s.settled, s.recent
}

// spacesUsed returns, in order, the spaces that have keys in this layer.
func (l *layer) spacesUsed() (spaces []Space) {
	var used [256]bool
	for i := range l.count {
		if e := &l.entries[i]; e.first && !used[e.space] {
			used[e.space], spaces = true, append(spaces, e.space)
		}
	}
	slices.Sort(spaces)
	return spaces
}

// search returns the number of keys in a run that are below one.
func (b *buffer) search(r run, key []byte) int {
	return sort.Search(len(r), func(i int) bool { return bytes.Compare(b.keyOf(r[i]), key) >= 0 })
}

// merge looks at few of the keys of the longer run.
func (b *buffer) merge(long, short run) run {
	if len(long) < len(short) {
		long, short = short, long
	}
	if len(short) == 0 {
		return long
	}
	merged, stride := make(run, 0, len(long)+len(short)), len(long)/len(short)
	for _, id := range short {
		key, from := b.keyOf(id), 0
		for from+stride <= len(long) && bytes.Compare(b.keyOf(long[from+stride-1]), key) < 0 {
			from += stride
		}
		below := from + b.search(long[from:min(from+stride-1, len(long))], key)
		merged, long = append(append(merged, long[:below]...), id), long[below:]
	}
	return append(merged, long...)
}

// A sortWord is digitBytes of a key, how many of those it has, and its ID. So words sort as numbers, with no look at their keys.
type sortWord = uint64

const digitBytes = 5

func (b *buffer) sort(ids run) {
	if len(ids) < 2 {
		return
	}
	words := make([]sortWord, len(ids))
	for i, id := range ids {
		words[i] = sortWord(id)
	}
	b.sortFrom(0, words)
	for i, word := range words {
		ids[i] = uint32(word & idMask)
	}
}

// sortFrom sorts two or more keys whose first depth bytes are the same.
func (b *buffer) sortFrom(depth int, words []sortWord) {
	rest := func(word sortWord) []byte { return b.keyOf(uint32(word & idMask))[depth:] }
	shared := rest(words[0])
	for i := 1; i < len(words) && len(shared) > 0; i++ {
		for key := rest(words[i]); !bytes.HasPrefix(key, shared); {
			shared = shared[:sharedLength(shared, key)]
		}
	}
	depth += len(shared)
	for i, word := range words {
		var digit [8]byte
		length := copy(digit[:digitBytes], rest(word))
		words[i] = binary.BigEndian.Uint64(digit[:]) | sortWord(length)<<idBits | word&idMask
	}
	slices.Sort(words)
	for len(words) > 0 {
		tied := 1
		for tied < len(words) && words[tied]>>idBits == words[0]>>idBits {
			tied++
		}
		if tied > 1 { // Keys differ, so these have more bytes.
			b.sortFrom(depth+digitBytes, words[:tied])
		}
		words = words[tied:]
	}
}

func sharedLength(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
