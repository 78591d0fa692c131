package query

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/model/vector"
)

// search finds one Source's nearest rows. It holds those rows, and a bounded list of candidates.
type search struct {
	*nearest
	// run reads the rest of the query.
	run *run
	// projected are the columns of a row after its rank and its key.
	projected []index.Property
	best      selection
	// worst is the highest rank that may still be a result, or NaN if any may.
	worst float64

	screen *vector.Screen
	// candidates are the entities that their sketches have not ruled out. paths backs their paths.
	candidates []candidate
	paths      []byte
	packed     kv.Iterator

	elements    []float64
	row, column []byte
}

type candidate struct {
	leastRank float64
	path      []byte
}

func (r *run) nearestFeed() feed {
	q, n := r.q, r.q.nearest
	s := &search{nearest: n, run: n.among.newRun(r.ctx, r.src), projected: q.columns[2:], worst: n.maxRank, best: selection{count: n.limit, budget: math.MaxInt}}
	for _, p := range n.plans(r.src) {
		if p.spans[0].index.HasVector() {
			s.followSketches(p, q.budgets.candidates)
		} else {
			s.followEntities(p)
		}
	}
	r.fail(s.run.close())
	r.stats = s.run.stats
	rows := &sortedStream{rows: s.best.rows, started: true}
	return feed{rows, func() ([]byte, bool) {
		needsEntity := q.resultType == pb.EntityResult_FULL || n.projectsVector
		if !needsEntity || q.counting || bytes.Compare(rows.position(), q.start) < 0 {
			return nil, true
		}
		return r.entityAt(rows.position())
	}}
}

// followEntities measures the vector of every entity that a plan finds.
func (s *search) followEntities(p *plan) {
	r := s.run
	if p.ifFew != nil && r.hasFew(p.ifFew) {
		p = p.ifFew
	}
	entries := r.entries(p)
	for ok := entries.seek(nil); ok; ok = entries.next() {
		path := r.pathOf(p.columns, entries.position())
		if !r.visible(path) || !r.examine(path, nil) {
			continue
		}
		var err error
		if s.elements, err = s.vectorIn(s.elements[:0], r.fetch(path)); err != nil {
			r.fail(fmt.Errorf("query %s: %w", r.q.key(path), err))
		} else if len(s.elements) > 0 {
			s.offer(path, true)
		}
	}
}

// followSketches scans a vector index. Candidates are measured a list at a time, the most promising first, so that few need be.
func (s *search) followSketches(p *plan, atOnce int) {
	r, d := s.run, p.spans[0].index
	if s.screen == nil {
		s.screen = vector.NewScreen(s.measure, s.target)
	}
	packed := d.AppendPackedRow(nil, r.q.prefix, nil)
	s.packed = r.iterate(packed, after(packed))
	entries := r.entries(p)
	for ok := entries.seek(nil); ok; ok = entries.next() {
		if !s.inRange(p, entries.position()) {
			continue
		}
		leastRank := s.screen.LeastRank(entries.sketch())
		if leastRank > s.worst {
			continue
		}
		if path := r.pathOf(p.columns, entries.position()); r.visible(path) {
			s.paths = append(s.paths, path...)
			s.candidates = append(s.candidates, candidate{leastRank, s.paths[len(s.paths)-len(path):]})
		}
		if len(s.candidates) >= atOnce {
			s.measureCandidates(p)
		}
	}
	s.measureCandidates(p)
}

// inRange reports whether an entry passes its branch's inequalities. The span has seen to its first column.
func (s *search) inRange(p *plan, entry []byte) bool {
	for i := 1; i < len(p.columns); i++ {
		entry = entry[p.columns[i-1].Len(entry):]
		c := p.columns[i]
		if within := s.among.branches[p.branch].rangeOf(c.Name); within != nil {
			s.column = index.AppendFlipped(s.column[:0], entry[:c.Len(entry)], c.Flip())
			if !within.contains(s.column) {
				return false
			}
		}
	}
	return true
}

func (s *search) measureCandidates(p *plan) {
	r, d := s.run, p.spans[0].index
	s.elements = slices.Grow(s.elements[:0], len(s.target))[:len(s.target)]
	slices.SortFunc(s.candidates, func(a, b candidate) int { return cmp.Compare(a.leastRank, b.leastRank) })
	for _, c := range s.candidates {
		if c.leastRank > s.worst || !r.step() {
			break
		}
		s.row = d.AppendPackedRow(s.row[:0], r.q.prefix, c.path)
		if !s.packed.SeekGE(s.row) || !bytes.Equal(s.packed.Key(), s.row) {
			continue // The reader is not a snapshot, or has failed.
		}
		r.stats.IndexEntries++
		if !vector.Unpack(s.elements, s.packed.Value()) {
			r.fail(fmt.Errorf("query %s: its vector in index %d is malformed", r.q.key(c.path), d.ID))
			break
		}
		s.offer(c.path, p.exact)
	}
	s.candidates, s.paths = s.candidates[:0], s.paths[:0]
}

// offer offers the rows of the entity whose vector is in s.elements. matches says that it is known to pass the filter.
func (s *search) offer(path []byte, matches bool) {
	r, m := s.run, &s.run.matcher
	rank := s.measure.Rank(s.measure.Distance(s.target, s.elements))
	if within := math.IsNaN(s.maxRank) || rank <= s.maxRank; !within {
		return
	}
	s.row = append(index.AppendDouble(s.row[:0], rank), path...)
	if !s.best.wants(s.row) || (!matches || len(s.projected) > 0) && !r.examine(path, nil) {
		return
	}
	if len(s.projected) == 0 {
		s.keep(s.row)
		return
	}
	values := make([][][]byte, len(s.projected))
	for _, rows := range m.branches {
		if !rows.matches {
			continue
		}
		for i, c := range s.projected {
			values[i] = rows.columns[slices.IndexFunc(r.q.columns, func(other index.Property) bool { return other.Name == c.Name })]
		}
		m.row = append(m.row[:0], s.row...)
		m.enumerate(s.projected, values, nil, s.keep)
	}
}

// keep takes a row if it is among the best so far, and reports whether it is.
func (s *search) keep(row []byte) bool {
	if !s.best.wants(row) {
		return false
	}
	s.best.offer(row)
	s.best.trim()
	if last := s.best.cutoff; last != nil {
		s.worst, _ = index.Double(last[:index.Property{}.Len(last)])
	}
	return true
}

// firstRows ends a stream after so many rows, counting those that a seek passes.
type firstRows struct {
	stream
	left    int
	started bool
}

func (s *firstRows) next() bool {
	s.left--
	return s.left > 0 && s.stream.next()
}

func (s *firstRows) seek(target []byte) bool {
	ok := s.started || s.stream.seek(nil)
	s.started = true
	for ok && bytes.Compare(s.position(), target) < 0 {
		ok = s.next()
	}
	return ok
}
