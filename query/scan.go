package query

import (
	"bytes"
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/index"
)

// stream yields distinct positions in ascending order. Each move reports whether it landed on one.
type stream interface {
	// seek moves to the first position at or after target, which is some whole columns and perhaps
	// the byte past. It must be the first move, and later targets must lie ahead of the stream.
	seek(target []byte) bool
	next() bool
	// position is valid until the next move.
	position() []byte
}

// scan is a stream of the entries of one span: what follows the prefix in each row, as the plan reads it.
type scan interface {
	stream
	// several reports whether the entry's entity may have other entries.
	several() bool
	// sketch returns the value of the entry's row in a vector index, which is read forwards.
	sketch() []byte
}

func (r *run) scan(p *plan, s span) scan {
	w := walk{r: r, it: r.iterate(s.lower, s.upper), prefix: s.prefix}
	switch p.reading {
	case backward:
		return &backwardScan{w}
	case backwardByValue:
		return &tiedScan{walk: w, values: p.columns[:len(p.columns)-1]}
	case entityRows:
		return &entityScan{w}
	}
	return &forwardScan{w}
}

// walk is what all scans have.
type walk struct {
	r             *run
	it            kv.Iterator
	prefix        []byte
	target, entry []byte
}

// landed counts a move of the iterator.
func (w *walk) landed(ok bool) bool {
	if ok {
		w.r.stats.IndexEntries++
	}
	return ok && w.r.step()
}

// rowKey returns the prefix and columns as one key, valid until the next call.
func (w *walk) rowKey(columns []byte, flip byte) []byte {
	w.target = index.AppendFlipped(append(w.target[:0], w.prefix...), columns, flip)
	return w.target
}

func (w *walk) suffix() []byte   { return w.it.Key()[len(w.prefix):] }
func (w *walk) position() []byte { return w.entry }
func (w *walk) sketch() []byte   { return w.it.Value() }
func (w *walk) several() bool    { return len(w.it.Value()) > 0 }

type forwardScan struct{ walk }

func (s *forwardScan) seek(target []byte) bool { return s.landed(s.it.SeekGE(s.rowKey(target, 0))) }
func (s *forwardScan) next() bool              { return s.landed(s.it.Next()) }
func (s *forwardScan) position() []byte        { return s.suffix() }

type backwardScan struct{ walk }

func (s *backwardScan) seek(target []byte) bool {
	ok := s.read(s.it.SeekLT(kv.PrefixEnd(s.rowKey(target, 0xff))))
	if ok && bytes.Compare(s.entry, target) < 0 {
		return s.next() // The target was just past this entry.
	}
	return ok
}

func (s *backwardScan) next() bool { return s.read(s.it.Prev()) }

func (s *backwardScan) read(ok bool) bool {
	if ok = s.landed(ok); ok {
		s.entry = index.AppendFlipped(s.entry[:0], s.suffix(), 0xff)
	}
	return ok
}

type entityScan struct{ walk }

func (s *entityScan) seek(target []byte) bool {
	return s.read(s.it.SeekGE(entityBound(s.rowKey(target, 0), len(s.prefix))))
}

func (s *entityScan) next() bool    { return s.read(s.it.Next()) }
func (s *entityScan) several() bool { return false }

func (s *entityScan) read(ok bool) bool {
	ok = ok && s.r.step()
	if ok {
		s.entry = index.AppendPath(s.entry[:0], s.suffix())
		s.r.remember(s.it)
	}
	return ok
}

// tiedScan reads values backwards, and the keys that tie on each value forwards. A
// short tie is read backwards into a stack. For a long one the iterator turns round.
type tiedScan struct {
	walk
	values []index.Property
	// tie is the prefix and values of the current rows.
	tie []byte
	// stack holds the rest of a short tie, the next row last. Each is a path and a byte for several.
	stack  []byte
	starts []int
	// turned means that the iterator is on the current row. Otherwise it is on
	// the last row of the next tie, if there is one, which more says.
	turned, more bool
	repeats      bool
}

func (s *tiedScan) several() bool { return s.repeats }

func (s *tiedScan) seek(target []byte) bool {
	s.stack, s.starts = s.stack[:0], s.starts[:0]
	if n := columnsLen(s.values, target); n >= 0 {
		s.tie = append(s.tie[:0], s.rowKey(target[:n], 0xff)...)
		s.target = append(s.target, target[n:]...)
		return s.readForward(s.it.SeekGE(s.target))
	}
	s.more = s.landed(s.it.SeekLT(kv.PrefixEnd(s.rowKey(target, 0xff))))
	return s.nextTie()
}

func (s *tiedScan) next() bool {
	switch {
	case s.turned:
		return s.readForward(s.it.Next())
	case len(s.starts) > 0:
		return s.pop()
	}
	return s.nextTie()
}

func (s *tiedScan) readForward(ok bool) bool {
	if s.landed(ok) && bytes.HasPrefix(s.it.Key(), s.tie) {
		s.turned = true
		return s.yield(s.it.Key()[len(s.tie):], s.walk.several())
	}
	s.more = s.landed(s.it.SeekLT(s.tie))
	return s.nextTie()
}

func (s *tiedScan) nextTie() bool {
	s.turned = false
	if !s.more {
		return false
	}
	s.entry = index.AppendFlipped(s.entry[:0], s.suffix(), 0xff)
	s.tie = append(s.tie[:0], s.it.Key()[:len(s.prefix)+columnsLen(s.values, s.entry)]...)
	for s.more && bytes.HasPrefix(s.it.Key(), s.tie) {
		if len(s.starts) == s.r.q.budgets.tieRows {
			s.stack, s.starts = s.stack[:0], s.starts[:0]
			return s.readForward(s.it.SeekGE(s.tie))
		}
		s.starts = append(s.starts, len(s.stack))
		s.stack = append(append(s.stack, s.it.Key()[len(s.tie):]...), byte(len(s.it.Value())))
		s.more = s.landed(s.it.Prev())
	}
	return s.r.err == nil && s.pop()
}

func (s *tiedScan) pop() bool {
	start := s.starts[len(s.starts)-1]
	row := s.stack[start:]
	s.stack, s.starts = s.stack[:start], s.starts[:len(s.starts)-1]
	return s.yield(row[:len(row)-1], row[len(row)-1] > 0)
}

func (s *tiedScan) yield(path []byte, several bool) bool {
	s.entry = append(index.AppendFlipped(s.entry[:0], s.tie[len(s.prefix):], 0xff), path...)
	s.repeats = several
	return true
}

// zigzag yields the entries that all of a plan's spans have, less those whose
// first column is excluded. Each scan leaps to wherever another has got to.
type zigzag struct {
	scans    []scan
	excluded [][]byte
}

func (r *run) zigzag(p *plan) scan {
	within := r.q.branches[p.branch].rangeOf(p.columns[0].Name)
	if len(p.spans) == 1 && (within == nil || len(within.excluded) == 0) {
		return r.scan(p, p.spans[0])
	}
	z := new(zigzag)
	for _, s := range p.spans {
		z.scans = append(z.scans, r.scan(p, s))
	}
	if within != nil {
		for _, value := range within.excluded {
			z.excluded = append(z.excluded, index.AppendFlipped(nil, value, p.columns[0].Flip()))
		}
	}
	return z
}

func (z *zigzag) position() []byte { return z.scans[0].position() }
func (z *zigzag) sketch() []byte   { return z.scans[0].sketch() }
func (z *zigzag) several() bool    { return z.scans[0].several() }
func (z *zigzag) next() bool       { return z.scans[0].next() && z.align() }

func (z *zigzag) seek(target []byte) bool {
	for _, s := range z.scans {
		if !s.seek(target) {
			return false
		}
	}
	return z.align()
}

func (z *zigzag) align() bool {
	lead, agreed := 0, 0
	for agreed < len(z.scans) {
		entry := z.scans[lead].position()
		if i := slices.IndexFunc(z.excluded, func(x []byte) bool { return bytes.HasPrefix(entry, x) }); agreed == 0 && i >= 0 {
			if !z.scans[lead].seek(after(z.excluded[i])) {
				return false
			}
			continue
		}
		other := (lead + agreed) % len(z.scans)
		if bytes.Compare(z.scans[other].position(), entry) < 0 && !z.scans[other].seek(entry) {
			return false
		}
		agreed++
		if !bytes.Equal(z.scans[other].position(), entry) {
			lead, agreed = other, 0
		}
	}
	return true
}
