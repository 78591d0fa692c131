package kv

import (
	"bytes"
	"slices"
)

// over returns an iterator over [lower, upper) of older rows, with this layer's changes laid over them.
func (l *layer) over(older Iterator, lower, upper []byte) Iterator {
	if l.count == 0 {
		return older
	}
	var deleted []span
	for _, r := range l.ranges {
		if bytes.Compare(r.upper, lower) > 0 && (upper == nil || bytes.Compare(r.lower, upper) < 0) {
			deleted = append(deleted, r.span)
		}
	}
	if deleted != nil {
		older = &exceptIterator{Iterator: older, deleted: disjoint(deleted)}
	}
	for _, r := range l.runsWithin(lower, upper) {
		if len(r) > 0 {
			older = newOverlayIterator(older, &runIterator{layer: l, run: r})
		}
	}
	return older
}

func (l *layer) runsWithin(lower, upper []byte) (runs [2]run) {
	if space := spaceOf(lower); upper != nil && bytes.Compare(upper, []byte{byte(space) + 1}) <= 0 {
		runs[0], runs[1] = l.runsOf(space, false)
	} else {
		for _, space := range l.spacesUsed() {
			settled, recent := l.runsOf(space, false)
			runs[0], runs[1] = append(runs[0], settled...), append(runs[1], recent...)
		}
	}
	for i, r := range runs {
		r = r[l.search(r, lower):]
		switch {
		case upper == nil || len(r) == 0:
		case bytes.Compare(l.keyOf(r[0]), upper) >= 0:
			r = nil
		default:
			r = r[:l.search(r, upper)]
		}
		runs[i] = r
	}
	return runs
}

// runIterator walks the keys of a run that a layer has changed. Its values are marked.
type runIterator struct {
	layer       *layer
	run         run
	at          int
	key, marked []byte
	tombstones  int64
}

// land goes from a place in the run, by steps, to the first key that the layer has.
func (it *runIterator) land(at, step int) bool {
	for it.at = at; it.at >= 0 && it.at < len(it.run); it.at += step {
		if index, ok := it.layer.latest(it.run[it.at]); ok {
			it.key, it.marked = it.layer.data.at(it.layer.entries[index].offset)
			if it.marked[0] == markDeleted {
				it.tombstones++
			}
			return true
		}
	}
	it.at = min(max(it.at, -1), len(it.run))
	return false
}

func (it *runIterator) First() bool            { return it.land(0, 1) }
func (it *runIterator) Last() bool             { return it.land(len(it.run)-1, -1) }
func (it *runIterator) SeekGE(key []byte) bool { return it.land(it.layer.search(it.run, key), 1) }
func (it *runIterator) SeekLT(key []byte) bool { return it.land(it.layer.search(it.run, key)-1, -1) }
func (it *runIterator) Next() bool             { return it.land(it.at+1, 1) }
func (it *runIterator) Prev() bool             { return it.land(it.at-1, -1) }
func (it *runIterator) Key() []byte            { return it.key }
func (it *runIterator) Value() []byte          { return it.marked }

func (it *runIterator) Close() error {
	if it.tombstones > 0 {
		it.layer.waste.add(it.tombstones)
	}
	return nil
}

// exceptIterator hides the rows in some disjoint, sorted spans.
type exceptIterator struct {
	Iterator
	deleted []span
}

// leave moves out of any span that the iterator has landed in.
func (it *exceptIterator) leave(valid, backward bool) bool {
	for valid {
		i, inside := slices.BinarySearchFunc(it.deleted, it.Key(), span.compare)
		switch {
		case !inside:
			return true
		case backward:
			valid = it.Iterator.SeekLT(it.deleted[i].lower)
		default:
			valid = it.Iterator.SeekGE(it.deleted[i].upper)
		}
	}
	return false
}

func (it *exceptIterator) First() bool            { return it.leave(it.Iterator.First(), false) }
func (it *exceptIterator) Last() bool             { return it.leave(it.Iterator.Last(), true) }
func (it *exceptIterator) SeekGE(key []byte) bool { return it.leave(it.Iterator.SeekGE(key), false) }
func (it *exceptIterator) SeekLT(key []byte) bool { return it.leave(it.Iterator.SeekLT(key), true) }
func (it *exceptIterator) Next() bool             { return it.leave(it.Iterator.Next(), false) }
func (it *exceptIterator) Prev() bool             { return it.leave(it.Iterator.Prev(), true) }
