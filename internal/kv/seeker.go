package kv

import (
	"bytes"
	"errors"
)

// Seeker is a Reader for many short forward walks in rising order. It keeps one
// iterator open for each space, so a walk that finds nothing costs no seek.
// One walk of a space may be open at a time, within that space.
type Seeker struct {
	Reader
	walks []*walk
}

// Iter implements Reader. Any error is kept for the Seeker's own Close, so
// nothing that was read may be trusted before that.
func (s *Seeker) Iter(lower, upper []byte) Iterator {
	w := s.walkOf(lower[0])
	w.lower, w.upper = lower, upper
	return w
}

func (s *Seeker) walkOf(space byte) *walk {
	for _, w := range s.walks {
		if w.space == space {
			return w
		}
	}
	all := []byte{space}
	w := &walk{Iterator: s.Reader.Iter(all, PrefixEnd(all)), space: space}
	s.walks = append(s.walks, w)
	return w
}

// Close returns any error that cut a walk short.
func (s *Seeker) Close() (err error) {
	for _, w := range s.walks {
		err = errors.Join(err, w.Iterator.Close())
	}
	return err
}

type walk struct {
	Iterator
	space        byte
	lower, upper []byte
	// The iterator is at the first row from floor on, or has run out.
	floor []byte
	valid bool

	sections Sections
}

func (w *walk) inBounds() bool { return w.valid && bytes.Compare(w.Key(), w.upper) < 0 }

func (w *walk) First() bool { return w.SeekGE(w.lower) }

func (w *walk) SeekGE(key []byte) bool {
	if bytes.Compare(key, w.lower) < 0 {
		key = w.lower
	}
	if w.floor == nil || bytes.Compare(key, w.floor) < 0 || (w.valid && bytes.Compare(key, w.Key()) > 0) {
		w.floor, w.valid = append(w.floor[:0], key...), w.Iterator.SeekGE(key)
	}
	return w.inBounds()
}

func (w *walk) Next() bool {
	w.floor = append(append(w.floor[:0], w.Key()...), 0)
	w.valid = w.Iterator.Next()
	return w.inBounds()
}

const forwardsOnly = "kv: a Seeker reads only forwards"

func (w *walk) Last() bool         { panic(forwardsOnly) }
func (w *walk) Prev() bool         { panic(forwardsOnly) }
func (w *walk) SeekLT([]byte) bool { panic(forwardsOnly) }
func (w *walk) Close() error       { return nil }
