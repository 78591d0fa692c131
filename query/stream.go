package query

import "bytes"

// open returns the rows of a plan's branch. want is how many the caller expects to read.
func (r *run) open(p *plan, want, sortBytes int) stream {
	if p.ifFew != nil && r.hasFew(p.ifFew) {
		p = p.ifFew
	}
	entries := r.entries(p)
	if p.fit == allColumns {
		return &directStream{r: r, p: p, entries: entries}
	}
	return &sortedStream{want: want, budget: sortBytes, fill: func(s *selection) { r.offerRows(p, entries, s.from, s) }}
}

// entries opens the plan that will be followed.
func (r *run) entries(p *plan) scan {
	r.stats.use(p)
	return r.zigzag(p)
}

// hasFew reports whether a plan's last entry turns up within a small budget of index rows.
func (r *run) hasFew(p *plan) bool {
	entries, enough := r.zigzag(p), r.stats.IndexEntries+int64(r.q.budgets.fewRows)
	for ok := entries.seek(nil); ok; ok = entries.next() {
		if r.stats.IndexEntries > enough {
			return false
		}
	}
	return true
}

// entryTarget turns a target among rows into one among a plan's entries. It returns false if the target is past them all.
func (p *plan) entryTarget(target []byte) ([]byte, bool) {
	if rest, within := bytes.CutPrefix(target, p.constant); within {
		return rest, true
	}
	return nil, bytes.Compare(target, p.constant) < 0
}

// directStream yields the rows of a plan whose entries are in the query's order.
type directStream struct {
	r       *run
	p       *plan
	entries scan
	// alone makes it leave to earlier branches the rows that they have too, for a caller that does not merge.
	alone bool
	row   []byte
}

func (s *directStream) position() []byte { return s.row }
func (s *directStream) next() bool       { return s.settle(s.entries.next()) }

func (s *directStream) seek(target []byte) bool {
	target, ok := s.p.entryTarget(target)
	return ok && s.settle(s.entries.seek(target))
}

func (s *directStream) settle(ok bool) bool {
	for ; ok; ok = s.entries.next() {
		s.row = append(append(s.row[:0], s.p.constant...), s.entries.position()...)
		if s.accept() {
			return true
		}
	}
	return false
}

func (s *directStream) accept() bool {
	r, q := s.r, s.r.q
	// An entity that is returned once has its place at its first row, which another entry or branch may hold.
	mayRepeat := q.oncePerEntity() && len(q.columns) > 1 && (len(q.branches) > 1 || s.entries.several())
	certain := s.p.exact && !mayRepeat && !s.alone && (len(q.aggregated) == 0 || !q.oncePerEntity())
	if certain && r.src.Keep == nil {
		return true
	}
	path := r.pathOf(q.columns, s.row)
	return r.visible(path) && (certain || r.examine(path, s.row) && r.matcher.owns(q, s.p.branch, s.row))
}

// union merges streams, yielding once a position that several have.
type union struct {
	// streams holds those that have not ended, and least is the one that is furthest behind.
	streams []stream
	least   stream
	started bool
	last    []byte
}

func newUnion(streams []stream) stream {
	if len(streams) == 1 {
		return streams[0]
	}
	return &union{streams: streams}
}

func (u *union) position() []byte { return u.least.position() }

func (u *union) seek(target []byte) bool {
	started := u.started
	u.started = true
	return u.advance(func(s stream) bool { return started && bytes.Compare(s.position(), target) >= 0 || s.seek(target) })
}

func (u *union) next() bool {
	u.last = append(u.last[:0], u.position()...)
	return u.advance(func(s stream) bool { return !bytes.Equal(s.position(), u.last) || s.next() })
}

func (u *union) advance(move func(stream) bool) bool {
	live := u.streams[:0]
	u.least = nil
	for _, s := range u.streams {
		if !move(s) {
			continue
		}
		live = append(live, s)
		if u.least == nil || bytes.Compare(s.position(), u.least.position()) < 0 {
			u.least = s
		}
	}
	u.streams = live
	return u.least != nil
}

// distinctStream leaps from each row past all that share its distinct columns.
type distinctStream struct {
	stream
	q *Query
}

func (q *Query) firstOfEachGroup(rows stream) stream {
	if len(q.distinct) == 0 {
		return rows
	}
	return distinctStream{rows, q}
}

func (s distinctStream) next() bool { return s.seek(after(s.q.group(s.position()))) }
