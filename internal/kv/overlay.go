package kv

import (
	"bytes"
	"errors"
)

// Overlay is a Reader with private changes laid over it. It is for one task.
type Overlay struct {
	base Reader
	// changes holds a mark and then the value, so that a deletion is a row too.
	changes *Memory
	batch   Batch
}

const (
	markDeleted = iota
	markSet
)

// NewOverlay returns an overlay with no changes yet.
func NewOverlay(base Reader) *Overlay {
	changes := NewMemory()
	return &Overlay{base, changes, changes.NewBatch()}
}

// Set implements Writer.
func (o *Overlay) Set(key, value []byte) { o.batch.Set(key, append([]byte{markSet}, value...)) }

// Delete implements Writer.
func (o *Overlay) Delete(key []byte) { o.batch.Set(key, []byte{markDeleted}) }

// DeleteRange implements Writer, for callers that never use it.
func (o *Overlay) DeleteRange(_, _ []byte) { panic("kv: an overlay cannot delete a range") }

func (o *Overlay) committed() *Memory {
	if o.batch.Size() > 0 {
		_ = o.batch.Commit() // Memory cannot fail.
	}
	return o.changes
}

// Get implements Reader.
func (o *Overlay) Get(key []byte) ([]byte, bool, error) {
	if change, found, _ := o.committed().Get(key); found {
		return change[1:], change[0] == markSet, nil
	}
	return o.base.Get(key)
}

// Iter implements Reader.
func (o *Overlay) Iter(lower, upper []byte) Iterator {
	return &overlayIterator{base: side{Iterator: o.base.Iter(lower, upper)}, top: side{Iterator: o.committed().Iter(lower, upper)}}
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
	key = bytes.Clone(key) // It may be our own Key.
	return it.position(false, func(s Iterator) bool { return s.SeekGE(key) })
}

func (it *overlayIterator) SeekLT(key []byte) bool {
	key = bytes.Clone(key)
	return it.position(true, func(s Iterator) bool { return s.SeekLT(key) })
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
