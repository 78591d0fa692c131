package query

import (
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// MissingIndexes returns the composite indexes that Google's service would want for the query, beyond those
// declared. Its rules are stricter than the planner's: it reads no index backwards, and sorts nothing.
func (q *Query) MissingIndexes(declared []index.Definition) []index.Definition {
	if q.nearest != nil {
		return q.nearest.missingIndexes(declared)
	}
	if q.kind == "" || entity.ReservedInKey(q.kind) || q.plainlyBuiltIn() {
		return nil
	}
	var missing []index.Definition
	for i := range q.branches {
		n := q.need(&q.branches[i])
		if len(n.tail) == 0 {
			continue
		}
		if d := n.recommended(); !d.BuiltIn() && !n.servedBy(declared) && !slices.ContainsFunc(missing, d.Equal) {
			missing = append(missing, d)
		}
	}
	return missing
}

// plainlyBuiltIn spares the commonest queries the full rules: equalities alone, and one order alone.
func (q *Query) plainlyBuiltIn() bool {
	if len(q.inequalities)+len(q.projected)+len(q.aggregated)+len(q.distinct) > 0 {
		return false
	}
	return len(q.orders) == 0 ||
		len(q.orders) == 1 && !q.orders[0].IsKey() && q.ancestor == "" && len(q.branches) == 1 && len(q.branches[0].equalities) == 0
}

// MissingIndexes is Query.MissingIndexes, with summed and averaged properties counting as projected.
func (a *Aggregation) MissingIndexes(declared []index.Definition) []index.Definition {
	return a.q.MissingIndexes(declared)
}

// MissingIndexError returns Google's refusal of a query that lacks indexes, or nil if it lacks none.
func MissingIndexError(missing []index.Definition) error {
	if len(missing) == 0 {
		return nil
	}
	var entries strings.Builder
	for _, d := range missing {
		entries.WriteString(d.YAML())
	}
	return dberr.New(dberr.Precondition, "no matching index found. recommended index is:\n%s", entries.String())
}

// need is the index that one branch calls for.
type need struct {
	kind     string
	ancestor bool
	// head holds the properties with equalities, and tail what must follow them.
	head, tail []index.Property
	// The first ordered columns of the tail must be as they are. The rest fall into
	// sets, which end at these offsets, and within which any order and direction serve.
	ordered int
	setEnds []int
}

func (q *Query) need(b *branch) need {
	n := need{kind: q.kind, ancestor: q.ancestor != ""}
	projected := slices.Sorted(slices.Values(slices.Concat(q.projected, q.aggregated)))
	bare := len(projected)+len(q.distinct) == 0
	ranged := slices.DeleteFunc(slices.Clone(q.inequalities), isKey)

	if !b.keyEqual {
		n.tail = slices.DeleteFunc(slices.Clone(q.orders), func(o index.Property) bool { return len(b.pinned(o.Name)) > 0 })
	}
	if last := len(n.tail) - 1; bare && last >= 0 && n.tail[last] == keyOrder[0] {
		n.tail = n.tail[:last]
	}
	n.ordered = len(n.tail)

	var equal []string
	for _, e := range b.equalities {
		equal = append(equal, e.name)
	}
	keyMatters := !bare || len(ranged) > 0
	if b.keyEqual && keyMatters {
		equal = append(equal, entity.KeyProperty)
	}
	slices.Sort(equal)
	n.head = withColumns(nil, equal...)

	var implied []string
	if len(n.tail) == 0 && len(q.inequalities) > 0 && keyMatters {
		implied = []string{q.impliedOrder()}
	}
	for _, set := range [][]string{implied, q.distinct, ranged, projected} {
		for _, name := range set {
			if len(b.pinned(name)) == 0 && (!isKey(name) || !b.keyEqual) {
				n.tail = withColumns(n.tail, name)
			}
		}
		n.setEnds = append(n.setEnds, len(n.tail))
	}
	return n
}

func (n need) recommended() index.Definition {
	return index.Definition{Kind: n.kind, Ancestor: n.ancestor, Properties: slices.Concat(n.head, n.tail)}
}

func (n need) servedBy(declared []index.Definition) bool {
	return len(withoutFinalKey(n.tail)) == 0 || len(n.servingTails(declared)) > 0
}

// servingTails returns each tail whose indexes cover the equalities and the ancestor between them.
func (n need) servingTails(declared []index.Definition) (tails [][]index.Property) {
	type part struct {
		ancestor   bool
		head, tail []index.Property
	}
	var parts []part
	wanted := withoutFinalKey(n.tail)
	for _, d := range declared {
		properties := withoutFinalKey(d.Properties)
		split := len(properties) - len(wanted)
		if d.Kind != n.kind || d.HasVector() || d.Ancestor && !n.ancestor || split < 0 {
			continue
		}
		p := part{d.Ancestor, properties[:split], properties[split:]}
		if n.acceptsTail(p.tail) && !slices.ContainsFunc(p.head, func(c index.Property) bool { return !hasColumn(n.head, c.Name) }) {
			parts = append(parts, p)
		}
	}
	for _, lead := range parts {
		uncovered := slices.Clone(n.head)
		for _, p := range parts {
			if slices.Equal(p.tail, lead.tail) {
				uncovered = slices.DeleteFunc(uncovered, func(c index.Property) bool { return hasColumn(p.head, c.Name) })
			}
		}
		if len(uncovered) == 0 && lead.ancestor == n.ancestor {
			tails = append(tails, lead.tail)
		}
	}
	return tails
}

// withoutFinalKey drops the ascending key that every index ends in, whether it says so or not.
func withoutFinalKey(columns []index.Property) []index.Property {
	if last := len(columns) - 1; last >= 0 && columns[last] == keyOrder[0] {
		return columns[:last]
	}
	return columns
}

func (n need) acceptsTail(tail []index.Property) bool {
	start := min(n.ordered, len(tail))
	if !slices.Equal(tail[:start], n.tail[:start]) {
		return false
	}
	for _, end := range n.setEnds {
		end = min(end, len(tail))
		if slices.ContainsFunc(n.tail[start:end], func(c index.Property) bool { return !hasColumn(tail[start:end], c.Name) }) {
			return false
		}
		start = end
	}
	return true
}
