package query

import (
	"bytes"
	"math"
	"slices"
)

// rowOverhead is what holding a position costs beyond its bytes.
const rowOverhead = 32

// sink takes rows in any order.
type sink interface {
	// wants reports whether any row that starts with prefix, or sorts after it, is still of use.
	wants(prefix []byte) bool
	offer(position []byte)
}

// selection is a sink that keeps the least rows at or after from, within a count and a budget of bytes.
type selection struct {
	from          []byte
	count, budget int

	rows [][]byte
	size int
	// cutoff, once set, is the last row that is kept. Any after it have been turned away.
	cutoff []byte
	trimAt int
}

func (s *selection) wants(prefix []byte) bool {
	return s.cutoff == nil || bytes.Compare(prefix, s.cutoff) <= 0
}

func (s *selection) offer(position []byte) {
	if bytes.Compare(position, s.from) < 0 || !s.wants(position) {
		return
	}
	s.rows, s.size = append(s.rows, bytes.Clone(position)), s.size+len(position)+rowOverhead
	if len(s.rows) >= max(s.trimAt, s.count) || s.size > s.budget {
		s.trim()
	}
}

// trim sorts the rows and keeps at most half the budget, so that its cost is spread over as many offers again.
func (s *selection) trim() {
	slices.SortFunc(s.rows, bytes.Compare)
	s.rows, s.size = slices.CompactFunc(s.rows, bytes.Equal), 0
	for i, row := range s.rows {
		s.size += len(row) + rowOverhead
		if i+1 == s.count || s.size > s.budget/2 {
			clear(s.rows[i+1:])
			s.rows, s.cutoff = s.rows[:i+1], row
			break
		}
	}
	s.trimAt = len(s.rows) + s.count
}

// sortedStream puts rows in order in bounded memory and with no disk: it selects
// the least few, and goes over its input again if the caller reads past them.
type sortedStream struct {
	fill         func(*selection)
	want, budget int

	rows [][]byte
	// resume is where the next pass starts, and is nil if there is nothing left for one.
	resume  []byte
	started bool
}

func (s *sortedStream) position() []byte { return s.rows[0] }

func (s *sortedStream) next() bool {
	s.rows = s.rows[1:]
	return len(s.rows) > 0 || s.resume != nil && s.pass(s.resume)
}

func (s *sortedStream) seek(target []byte) bool {
	skip, _ := slices.BinarySearchFunc(s.rows, target, bytes.Compare)
	s.rows = s.rows[skip:]
	return len(s.rows) > 0 || (!s.started || s.resume != nil) && s.pass(target)
}

func (s *sortedStream) pass(from []byte) bool {
	chosen := &selection{from: from, count: max(s.want, 1), budget: s.budget}
	s.fill(chosen)
	chosen.trim()
	s.rows, s.resume, s.started = chosen.rows, nil, true
	if chosen.cutoff != nil {
		s.resume = after(chosen.cutoff)
	}
	s.want = 8 * min(s.want, math.MaxInt32/8)
	return len(s.rows) > 0
}

// offerRows gives a sink the rows at or after from of a plan whose entries are not wholly in order. If
// they are in order of the first column, it starts at from and stops as soon as the sink has its fill.
func (r *run) offerRows(p *plan, entries scan, from []byte, to sink) {
	var target, lead []byte
	if p.fit == firstColumn {
		var ok bool
		if target, ok = p.entryTarget(from); !ok {
			return
		}
		if n := p.columns[0].Len(target); n >= 0 && !bytes.Equal(target[n:], []byte{past}) {
			target = target[:n]
		}
	}
	for ok := entries.seek(target); ok; ok = entries.next() {
		entry := entries.position()
		if p.fit == firstColumn {
			lead = append(append(lead[:0], p.constant...), entry[:p.columns[0].Len(entry)]...)
		}
		if !to.wants(lead) {
			return
		}
		if path := r.pathOf(p.columns, entry); r.visible(path) && r.examine(path, lead) {
			r.offerEntity(p.branch, from, lead, to)
		}
	}
}

// offerEntity offers the examined entity's rows in a branch that start with lead.
func (r *run) offerEntity(branch int, from, lead []byte, to sink) {
	m := &r.matcher
	offer := func(row []byte) bool {
		if !bytes.HasPrefix(row, lead) || !to.wants(row) || !r.step() {
			return false
		}
		if m.owns(r.q, branch, row) {
			to.offer(row)
		}
		return true
	}
	if bytes.Compare(from, lead) < 0 {
		from = lead
	}
	switch {
	case r.q.oncePerEntity():
		offer(m.first)
	case m.branches[branch].matches:
		m.row = m.row[:0]
		m.enumerate(r.q.columns, m.branches[branch].columns, from, offer)
	}
}
