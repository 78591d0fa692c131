package kv

import (
	"bytes"
	"errors"
	"slices"
)

// Overlay is private changes, to be laid over a Reader. They are in memory until they are moved. It is for one task at a time.
type Overlay struct {
	// Under prefix, store holds a mark and then the value, so that a deletion is a row too.
	store      Engine
	prefix     []byte
	batch      Batch
	size       int
	key, value []byte
}

// NewOverlay returns an overlay with no changes yet.
func NewOverlay() *Overlay { return &Overlay{store: NewMemory()} }

func (o *Overlay) stage(key []byte, mark byte, value []byte) {
	const overhead = 48
	if o.batch == nil {
		o.batch = o.store.NewBatch()
	}
	o.key, o.value = append(append(o.key[:0], o.prefix...), key...), append(append(o.value[:0], mark), value...)
	o.batch.Set(o.key, o.value)
	o.size += overhead + len(key) + len(value)
}

// Set implements Writer.
func (o *Overlay) Set(key, value []byte) { o.stage(key, markSet, value) }

// Delete implements Writer.
func (o *Overlay) Delete(key []byte) { o.stage(key, markDeleted, nil) }

// DeleteRange implements Writer, for callers that never use it.
func (o *Overlay) DeleteRange(_, _ []byte) { panic("kv: an overlay cannot delete a range") }

// Size is roughly what all the changes would take in memory, and zero only if there are none.
func (o *Overlay) Size() int { return o.size }

// Commit makes the changes so far visible, and lets go of the buffers that staged them.
func (o *Overlay) Commit() error {
	batch := o.batch
	if batch == nil {
		return nil
	}
	o.batch, o.key, o.value = nil, nil, nil
	return batch.Commit()
}

// MoveTo commits the changes, and moves them from memory into a store, under a prefix that has no rows. The caller removes them.
func (o *Overlay) MoveTo(store Engine, prefix []byte) error {
	if err := o.Commit(); err != nil {
		return err
	}
	batch := store.NewBatch()
	if err := Scan(o.store, nil, func(key, value []byte) error {
		batch.Set(slices.Concat(prefix, key), value)
		return nil
	}); err != nil {
		return err
	}
	o.store, o.prefix = store, prefix
	return batch.Commit()
}

// Lookup returns the committed change to a row, if one is known.
func (o *Overlay) Lookup(key []byte) (value []byte, exists, known bool, err error) {
	change, known, err := o.store.Get(slices.Concat(o.prefix, key))
	if err != nil || !known {
		return nil, false, false, err
	}
	return change[1:], change[0] == markSet, true, nil
}

// Over returns base with the committed changes laid over it.
func (o *Overlay) Over(base Reader) Reader { return overlaid{o, base} }

type overlaid struct {
	top  *Overlay
	base Reader
}

func (o overlaid) Get(key []byte) ([]byte, bool, error) {
	if value, exists, known, err := o.top.Lookup(key); known || err != nil {
		return value, exists, err
	}
	return o.base.Get(key)
}

func (o overlaid) Iter(lower, upper []byte) Iterator {
	return newOverlayIterator(o.base.Iter(lower, upper), o.top.changes(lower, upper))
}

func (o *Overlay) changes(lower, upper []byte) Iterator {
	if o.prefix == nil {
		return o.store.Iter(lower, upper)
	}
	end := PrefixEnd(o.prefix)
	if upper != nil {
		end = slices.Concat(o.prefix, upper)
	}
	return unprefixed{o.store.Iter(slices.Concat(o.prefix, lower), end), o.prefix}
}

// unprefixed hides a prefix that all its rows have.
type unprefixed struct {
	Iterator
	prefix []byte
}

func (it unprefixed) Key() []byte { return it.Iterator.Key()[len(it.prefix):] }

func (it unprefixed) SeekGE(key []byte) bool {
	return it.Iterator.SeekGE(slices.Concat(it.prefix, key))
}

func (it unprefixed) SeekLT(key []byte) bool {
	return it.Iterator.SeekLT(slices.Concat(it.prefix, key))
}

type side struct {
	Iterator
	valid bool
}

func (s *side) step(backward bool) {
	if backward {
		s.valid = s.Prev()
	} else {
		s.valid = s.Next()
	}
}

// overlayIterator keeps both sides at or beyond the current row, in the direction of travel.
type overlayIterator struct {
	base, top side
	at        *side
	backward  bool
	// sought is a copy of the key of a seek, which may be the iterator's own.
	sought []byte
}

// newOverlayIterator lays changes, whose values are marked, over base.
func newOverlayIterator(base, changes Iterator) *overlayIterator {
	return &overlayIterator{base: side{Iterator: base}, top: side{Iterator: changes}}
}

func (it *overlayIterator) settle() bool {
	for it.top.valid {
		order := -1
		if it.base.valid {
			order = bytes.Compare(it.top.Key(), it.base.Key())
			if it.backward {
				order = -order
			}
		}
		if order > 0 {
			break
		}
		if order == 0 {
			it.base.step(it.backward)
		}
		if it.top.Value()[0] == markSet {
			it.at = &it.top
			return true
		}
		it.top.step(it.backward)
	}
	it.at = &it.base
	return it.base.valid
}

func (it *overlayIterator) position(backward bool, move func(Iterator) bool) bool {
	it.backward, it.base.valid, it.top.valid = backward, move(it.base.Iterator), move(it.top.Iterator)
	return it.settle()
}

func (it *overlayIterator) First() bool { return it.position(false, Iterator.First) }
func (it *overlayIterator) Last() bool  { return it.position(true, Iterator.Last) }

func (it *overlayIterator) SeekGE(key []byte) bool {
	it.sought = append(it.sought[:0], key...)
	return it.position(false, func(s Iterator) bool { return s.SeekGE(it.sought) })
}

func (it *overlayIterator) SeekLT(key []byte) bool {
	it.sought = append(it.sought[:0], key...)
	return it.position(true, func(s Iterator) bool { return s.SeekLT(it.sought) })
}

func (it *overlayIterator) Next() bool {
	switch {
	case !it.backward:
		return it.advance()
	case it.at.valid:
		return it.SeekGE(append(bytes.Clone(it.Key()), 0))
	}
	return it.First()
}

func (it *overlayIterator) Prev() bool {
	switch {
	case it.backward:
		return it.advance()
	case it.at.valid:
		return it.SeekLT(it.Key())
	}
	return it.Last()
}

func (it *overlayIterator) advance() bool {
	if it.at.valid {
		it.at.step(it.backward)
	}
	return it.settle()
}

func (it *overlayIterator) Key() []byte { return it.at.Key() }

func (it *overlayIterator) Value() []byte {
	if it.at == &it.top {
		return it.top.Value()[1:]
	}
	return it.base.Value()
}

func (it *overlayIterator) Close() error { return errors.Join(it.base.Close(), it.top.Close()) }
