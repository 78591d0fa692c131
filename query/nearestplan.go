package query

import (
	"slices"

	"github.com/kindred-db/kindred/internal/model/index"
)

// plans returns a plan for each branch that can match anything. Its first span is of a vector index, if one will do.
func (n *nearest) plans(src Source) []*plan {
	plans := n.among.plans(src, true)
	for i, plain := range plans {
		p := planner{q: n.among, b: &n.among.branches[plain.branch], composites: src.Composites}
		if plain.reading == entityRows {
			continue
		}
		if sketched := p.sketched(n.vector); sketched != nil {
			sketched.branch, plans[i] = plain.branch, sketched
		}
	}
	return plans
}

// sketched returns the plan that leaves the least for entities to tell, among those that follow a vector index.
func (p *planner) sketched(v index.Vector) (best *plan) {
	leastUntold := 0
	for _, d := range p.composites {
		lead, usable := p.vectorOption(d, v)
		if !usable {
			continue
		}
		spans, answered := p.merge(lead, p.options(lead.tail[0]))
		// A column that is not in the tail must be pinned by the equalities, or the entity is needed to tell that it has a value in range.
		untold := 0
		for _, c := range p.q.columns {
			if !hasColumn(lead.tail, c.Name) && len(p.b.pinned(c.Name)) == 0 {
				untold++
			}
		}
		untold += len(p.b.equalities) - answered
		if best == nil || untold < leastUntold || untold == leastUntold && len(spans) < len(best.spans) {
			best, leastUntold = &plan{spans: spans, columns: lead.tail, exact: untold == 0}, untold
		}
	}
	return best
}

// vectorOption returns the use of an index for a search, if it lists every entity that the branch matches.
func (p *planner) vectorOption(d index.Definition, v index.Vector) (o option, usable bool) {
	if d.Kind != p.q.kind || d.Vector != v || d.Ancestor && p.q.ancestor == "" {
		return o, false
	}
	columns := d.Columns()
	head := slices.IndexFunc(columns, func(c index.Property) bool { return len(p.b.equalTo(c.Name)) == 0 })
	o = option{index: d, head: head, tail: columns[head:]}
	mayLack := func(c index.Property) bool { return !hasColumn(p.q.columns, c.Name) && len(p.b.equalTo(c.Name)) == 0 }
	// Only an ancestor index, or a range of keys, keeps a scan inside one entity group.
	return o, !slices.ContainsFunc(o.tail, mayLack) && (p.q.ancestor == "" || d.Ancestor || o.tail[0].IsKey())
}

// missingIndexes wants, for each branch, a vector index that answers it alone: the equalities, the other columns, and the key.
func (n *nearest) missingIndexes(declared []index.Definition) (missing []index.Definition) {
	q := n.among
	for i := range q.branches {
		p := planner{q: q, b: &q.branches[i]}
		d := index.Definition{Kind: q.kind, Ancestor: q.ancestor != ""}
		for _, e := range p.b.equalities {
			d.Properties = withColumns(d.Properties, e.name)
		}
		for _, c := range q.columns {
			if !c.IsKey() && c.Name != scatterProperty {
				d.Properties = withColumns(d.Properties, c.Name)
			}
		}
		d = d.WithVector(n.vector)
		serves := func(other index.Definition) bool {
			_, usable := p.vectorOption(other, n.vector)
			return usable && !slices.ContainsFunc(d.Properties, func(c index.Property) bool { return !hasColumn(other.Columns(), c.Name) })
		}
		if !slices.ContainsFunc(declared, serves) && !slices.ContainsFunc(missing, d.Equal) {
			missing = append(missing, d)
		}
	}
	return missing
}
