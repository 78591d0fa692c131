package query

import (
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// reading is a way to walk a span.
type reading uint8

const (
	forward reading = iota
	backward
	// backwardByValue reverses the values but not the keys under each, so one row serves both directions.
	backwardByValue
	// entityRows walks the entities themselves, forwards.
	entityRows
)

// fit is how much of a query's order a plan's spans deliver.
type fit uint8

const (
	unsorted fit = iota
	firstColumn
	allColumns
)

// span is the rows of one index that share a prefix, within a range.
type span struct {
	index                index.Definition
	prefix, lower, upper []byte
}

// plan finds the rows of one branch, as the entries that all its spans have in common.
type plan struct {
	branch  int
	spans   []span
	reading reading
	// columns are those of an entry as it is read.
	columns []index.Property
	// constant holds the query's first columns if equalities pin them. Entries continue from there.
	constant []byte
	fit      fit
	// exact means that every entry meets every filter, so entities need not be read to tell.
	exact bool
	// ifFew, when set, is better than this plan if it has few entries, which only reading them can tell.
	ifFew *plan
}

// planner plans one branch. It is pure: it knows which indexes exist, but nothing of their contents.
type planner struct {
	q          *Query
	b          *branch
	composites []index.Definition
	// rest is the query's columns after the constant ones.
	rest []index.Property
	// anyOrder means that rows may come in any order, but each only once.
	anyOrder bool
}

// plans returns a plan for each branch that can match anything.
func (q *Query) plans(src Source, anyOrder bool) []*plan {
	plans := make([]*plan, 0, len(q.branches))
	for i := range q.branches {
		p := planner{q: q, b: &q.branches[i], composites: src.Composites, rest: q.columns, anyOrder: anyOrder}
		if p.b.impossible() {
			continue
		}
		var constant []byte
		for len(p.b.pinned(p.rest[0].Name)) == 1 {
			constant = index.AppendFlipped(constant, p.b.pinned(p.rest[0].Name)[0].value, p.rest[0].Flip())
			p.rest = p.rest[1:]
		}
		chosen := p.choose(src.EntitiesOnly)
		chosen.branch, chosen.constant = i, constant
		if chosen.ifFew != nil {
			chosen.ifFew.branch = i
		}
		plans = append(plans, chosen)
	}
	return plans
}

// EntitiesOnly reports whether the query reads no index row, whatever its source offers.
func (q *Query) EntitiesOnly() bool {
	if q.Metadata() {
		return q.kind == namespaceKind
	}
	return q.kind == "" || !slices.ContainsFunc(q.branches, func(b branch) bool { return !b.keyEqual })
}

func (p *planner) choose(entitiesOnly bool) *plan {
	if entitiesOnly || p.q.kind == "" || p.b.keyEqual {
		return p.entities()
	}
	ordered, narrow := p.best(p.rest)
	switch {
	case ordered == nil || !narrow && p.anyOrder:
		return p.byKey()
	case !narrow:
		ordered.ifFew = p.byKey()
	}
	return ordered
}

func (p *planner) entities() *plan {
	s := span{prefix: kv.Entities.Key(p.q.prefix), index: index.Definition{Ancestor: p.q.ancestor != ""}}
	s.lower, s.upper = p.b.keys.bounds(s.prefix, 0)
	s.lower, s.upper = entityBound(s.lower, len(s.prefix)), entityBound(s.upper, len(s.prefix))
	whole := &plan{spans: []span{s}, reading: entityRows, columns: keyOrder, exact: p.q.kind == ""}
	if p.rest[0] == keyOrder[0] {
		whole.fit = firstColumn
		if len(p.rest) == 1 {
			whole.fit = allColumns
		}
	}
	return whole
}

// entityBound turns a bound on paths that end in a zero, as columns do, into one on entity rows, which do not.
func entityBound(bound []byte, prefixLen int) []byte {
	if len(bound) > prefixLen && bound[len(bound)-1] == 0 {
		return bound[:len(bound)-1]
	}
	return bound
}

// byKey finds candidates by their equalities and keys, which the built-in indexes always can, and leaves the order to a sort.
func (p *planner) byKey() *plan {
	candidates, _ := p.best(keyOrder)
	candidates.fit, candidates.exact = unsorted, false
	return candidates
}

// option is a way to use an index: equalities fill its first head properties, and the tail is scanned.
type option struct {
	index   index.Definition
	builtIn bool
	head    int
	tail    []index.Property
}

// options lists the uses of indexes whose tail starts with a column, composite indexes first.
func (p *planner) options(first index.Property) []option {
	var options []option
	for _, d := range p.composites {
		if d.Kind != p.q.kind || d.HasVector() || d.Ancestor && p.q.ancestor == "" {
			continue
		}
		columns := d.Columns()
		for head, c := range columns {
			if c.Name == first.Name {
				options = append(options, option{index: d, head: head, tail: columns[head:]})
			}
			if len(p.b.equalTo(c.Name)) == 0 {
				break
			}
		}
	}
	builtIn := func(head int, columns ...index.Property) {
		d := index.Definition{Kind: p.q.kind, Properties: columns[:len(columns)-1]}
		options = append(options, option{index: d, builtIn: true, head: head, tail: columns[head:]})
	}
	switch {
	case first.IsKey():
		for _, e := range p.b.equalities {
			builtIn(1, index.Property{Name: e.name}, keyOrder[0])
		}
		builtIn(0, keyOrder[0])
	case first.Name != scatterProperty:
		builtIn(0, index.Property{Name: first.Name}, keyOrder[0])
	}
	return options
}

// best returns the plan that starts with the wanted order and answers the most equalities, or nil. It
// is narrow if it answers all of them and the key filters, so that a scan in key order could do no better.
func (p *planner) best(wanted []index.Property) (best *plan, narrow bool) {
	options := p.options(wanted[0])
	var chosen []span
	var lead option
	bestScore := -1
	for _, o := range options {
		// Only an ancestor index, or a range of keys, keeps a scan inside one entity group.
		if p.q.ancestor != "" && !o.index.Ancestor && !wanted[0].IsKey() {
			continue
		}
		_, fit := p.read(o.tail, wanted)
		if fit == unsorted || fit == firstColumn && bestScore >= 2*len(p.b.equalities) {
			continue
		}
		spans, answered := p.merge(o, options)
		if score := 2*answered + int(fit-firstColumn); score > bestScore {
			chosen, lead, bestScore = spans, o, score
		}
		if bestScore > 2*len(p.b.equalities) {
			break
		}
	}
	if chosen == nil {
		return nil, false
	}
	best = &plan{spans: chosen, columns: wanted}
	best.reading, best.fit = p.read(lead.tail, wanted)
	if best.fit == firstColumn {
		best.columns = slices.Clone(lead.tail)
		for i := range best.columns {
			best.columns[i].Descending = best.columns[i].Descending != (best.reading == backward)
		}
	}
	narrow = bestScore/2 == len(p.b.equalities) && (!p.b.keyFiltered || wanted[0].IsKey())
	best.exact = narrow && !slices.ContainsFunc(p.b.ranges, func(r valueRange) bool { return r.name != wanted[0].Name }) &&
		!slices.ContainsFunc(wanted, func(c index.Property) bool { return len(p.b.pinned(c.Name)) > 0 })
	return best, narrow
}

// read says how to read a tail that starts with the first wanted column, and what order that delivers.
func (p *planner) read(tail, wanted []index.Property) (reading, fit) {
	way := forward
	if tail[0].Descending != wanted[0].Descending {
		way = backward
	}
	agree := func(t, w index.Property) bool {
		return t.Name == w.Name && (t.Descending != w.Descending) == (way == backward)
	}
	last := len(tail) - 1
	if len(tail) == len(wanted) && slices.EqualFunc(tail[:last], wanted[:last], agree) {
		if agree(tail[last], wanted[last]) {
			return way, allColumns
		}
		if way == backward && tail[last].IsKey() && tail[last] == wanted[last] {
			return backwardByValue, allColumns
		}
	}
	// An index lacks the entities that lack any of its properties, and with more
	// properties than one it can list an entity twice under one first value.
	for _, c := range tail[1:] {
		if !c.IsKey() && (p.anyOrder || !hasColumn(p.q.columns, c.Name) || wanted[0].IsKey() && !p.rest[0].IsKey()) {
			return way, unsorted
		}
	}
	return way, firstColumn
}

// merge returns a span of lead, and spans of any options with the same tail that answer further equalities.
func (p *planner) merge(lead option, options []option) (spans []span, answered int) {
	used := make([]bool, len(p.b.equalities))
	add := func(o option) {
		s, gained := p.span(o, used)
		spans, answered = append(spans, s), answered+gained
	}
	helps := func(o option) bool {
		for i, e := range p.b.equalities {
			if !used[i] && hasColumn(o.index.Properties[:o.head], e.name) {
				return true
			}
		}
		return false
	}
	add(lead)
	for _, o := range options {
		for slices.Equal(o.tail, lead.tail) && helps(o) {
			add(o)
		}
	}
	return spans, answered
}

// span fills o's head, with equalities that are not yet used where it can, and counts those.
func (p *planner) span(o option, used []bool) (s span, gained int) {
	prefix := make([]byte, 0, 96)
	switch {
	case !o.builtIn:
		prefix = append(o.index.AppendPrefix(prefix), p.q.prefix...)
		if o.index.Ancestor {
			prefix = index.AppendPath(prefix, p.q.ancestor[len(p.q.prefix):])
		}
	case len(o.index.Properties) == 0:
		prefix = index.AppendKindPrefix(prefix, kv.KindIndex, p.q.prefix, p.q.kind)
	default:
		prefix = entity.AppendText(index.AppendKindPrefix(prefix, kv.PropertyIndex, p.q.prefix, p.q.kind), o.index.Properties[0].Name)
	}
	for _, c := range o.index.Properties[:o.head] {
		value := p.b.equalTo(c.Name)[0].value
		for i, e := range p.b.equalities {
			if e.name == c.Name && !used[i] {
				value, used[i] = e.value, true
				gained++
				break
			}
		}
		prefix = index.AppendFlipped(prefix, value, c.Flip())
	}
	s = span{index: o.index, prefix: prefix}
	s.lower, s.upper = p.b.rangeOf(o.tail[0].Name).bounds(prefix, o.tail[0].Flip())
	return s, gained
}
