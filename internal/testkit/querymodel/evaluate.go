package querymodel

import (
	"maps"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
)

// Evaluate returns the results of a valid query in the default namespace. It ignores cursors.
func Evaluate(entities []*pb.Entity, q *pb.Query) []*pb.Entity {
	if q.FindNearest != nil {
		return evaluateNearest(entities, q)
	}
	e := newEvaluation(q)
	var results []*pb.Entity
	for _, r := range e.rows(entities, nil) {
		results = append(results, e.result(r))
	}
	return results
}

func (e *evaluation) result(r row) *pb.Entity {
	if len(e.q.Projection) == 0 {
		return r.entity
	}
	result := &pb.Entity{Key: r.entity.Key, Properties: map[string]*pb.Value{}}
	for _, name := range e.projection {
		result.Properties[name] = projected(r.values[e.column(name)])
	}
	return result
}

type order struct {
	name       string
	descending bool
}

type conjunction []*pb.PropertyFilter

type evaluation struct {
	q                    *pb.Query
	branches             []conjunction
	orders               []order
	projection, distinct []string
}

// row is an entity with one value for each order.
type row struct {
	entity *pb.Entity
	values []*pb.Value
}

func newEvaluation(q *pb.Query) *evaluation {
	e := &evaluation{q: q, branches: expand(q.Filter)}
	for _, p := range q.Projection {
		if p.Property.Name != keyName {
			e.projection = append(e.projection, p.Property.Name)
		}
	}
	for _, p := range q.DistinctOn {
		e.distinct = append(e.distinct, p.Name)
	}
	slices.Sort(e.projection)
	slices.Sort(e.distinct)

	ranged := inequalities(e.branches)
	for _, o := range q.Order {
		name := o.Property.Name
		useless := len(forcedValues(q.Filter, name)) > 0 && !slices.Contains(ranged, name)
		if !useless && len(forcedValues(q.Filter, keyName)) == 0 && e.column(keyName) < 0 && e.column(name) < 0 {
			e.orders = append(e.orders, order{name, o.Direction == pb.PropertyOrder_DESCENDING})
		}
	}
	properties := slices.DeleteFunc(slices.Clone(ranged), func(name string) bool { return name == keyName })
	var first []string
	if len(e.orders) == 0 && len(ranged) > 0 {
		distinct := slices.DeleteFunc(slices.Clone(ranged), func(name string) bool { return !slices.Contains(e.distinct, name) })
		first = slices.Concat(distinct, properties, ranged)[:1]
	}
	for _, name := range slices.Concat(first, e.distinct, properties, e.projection, []string{keyName}) {
		if e.column(name) < 0 {
			e.orders = append(e.orders, order{name: name})
		}
	}
	return e
}

func (e *evaluation) column(name string) int {
	return slices.IndexFunc(e.orders, func(o order) bool { return o.name == name })
}

// expand writes a filter as an OR of ANDs, with IN as an OR of equalities.
func expand(f *pb.Filter) []conjunction {
	var branches []conjunction
	switch p := f.GetPropertyFilter(); {
	case p.GetOp() == pb.PropertyFilter_IN:
		for _, v := range p.Value.GetArrayValue().Values {
			branches = append(branches, conjunction{{Property: p.Property, Op: pb.PropertyFilter_EQUAL, Value: v}})
		}
	case p != nil:
		branches = []conjunction{{p}}
	case f.GetCompositeFilter().GetOp() == pb.CompositeFilter_OR:
		for _, child := range f.GetCompositeFilter().Filters {
			branches = append(branches, expand(child)...)
		}
	default:
		branches = []conjunction{nil}
		for _, child := range f.GetCompositeFilter().GetFilters() {
			var longer []conjunction
			for _, tail := range expand(child) {
				for _, head := range branches {
					longer = append(longer, slices.Concat(head, tail))
				}
			}
			branches = longer
		}
	}
	return branches
}

func inequalities(branches []conjunction) []string {
	var names []string
	for _, f := range slices.Concat(branches...) {
		if f.Op != pb.PropertyFilter_EQUAL && f.Op != pb.PropertyFilter_HAS_ANCESTOR {
			names = append(names, f.Property.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// forcedValues returns the values that a filter's equalities demand of a property, however it is met.
func forcedValues(f *pb.Filter, name string) []*pb.Value {
	if p := f.GetPropertyFilter(); p.GetOp() == pb.PropertyFilter_EQUAL && p.Property.Name == name {
		return []*pb.Value{p.Value}
	}
	var forced []*pb.Value
	for i, child := range f.GetCompositeFilter().GetFilters() {
		some := forcedValues(child, name)
		if i == 0 || f.GetCompositeFilter().Op == pb.CompositeFilter_AND {
			forced = append(forced, some...)
		} else {
			forced = slices.DeleteFunc(forced, func(v *pb.Value) bool { return !contains(some, v) })
		}
	}
	return forced
}

func contains(values []*pb.Value, v *pb.Value) bool {
	return slices.ContainsFunc(values, func(other *pb.Value) bool { return Compare(v, other) == 0 })
}

func passes(v *pb.Value, f *pb.PropertyFilter) bool {
	switch f.Op {
	case pb.PropertyFilter_HAS_ANCESTOR:
		path, ancestor := v.GetKeyValue().Path, f.Value.GetKeyValue().Path
		return slices.CompareFunc(path[:min(len(path), len(ancestor))], ancestor, compareElements) == 0
	case pb.PropertyFilter_NOT_IN:
		return !contains(f.Value.GetArrayValue().Values, v)
	case pb.PropertyFilter_LESS_THAN:
		return Compare(v, f.Value) < 0
	case pb.PropertyFilter_LESS_THAN_OR_EQUAL:
		return Compare(v, f.Value) <= 0
	case pb.PropertyFilter_GREATER_THAN:
		return Compare(v, f.Value) > 0
	case pb.PropertyFilter_GREATER_THAN_OR_EQUAL:
		return Compare(v, f.Value) >= 0
	}
	return (Compare(v, f.Value) == 0) == (f.Op == pb.PropertyFilter_EQUAL)
}

// counting returns the values of a property that count in c: none if an equality fails,
// else those that pass every other filter on it, or with no such filter the equal ones.
func (c conjunction) counting(name string, values []*pb.Value) []*pb.Value {
	var equal []*pb.Value
	passing, ranged := slices.Clone(values), false
	for _, f := range c {
		switch {
		case f.Property.Name != name:
		case f.Op != pb.PropertyFilter_EQUAL:
			passing, ranged = slices.DeleteFunc(passing, func(v *pb.Value) bool { return !passes(v, f) }), true
		case !contains(values, f.Value):
			return nil
		default:
			equal = append(equal, f.Value)
		}
	}
	if !ranged && equal != nil {
		return equal
	}
	return passing
}

func (c conjunction) matches(values map[string][]*pb.Value) bool {
	return !slices.ContainsFunc(c, func(f *pb.PropertyFilter) bool { return len(c.counting(f.Property.Name, values[f.Property.Name])) == 0 })
}

func (e *evaluation) compare(a, b row, columns int) int {
	for i, o := range e.orders[:columns] {
		if c := Compare(a.values[i], b.values[i]); c != 0 && o.descending {
			return -c
		} else if c != 0 {
			return c
		}
	}
	return 0
}

// rows returns the query's rows among the entities that have all the required properties.
func (e *evaluation) rows(entities []*pb.Entity, required []string) []row {
	var rows []row
	for _, entity := range e.ofKind(entities) {
		values := indexed(entity)
		for _, c := range e.branches {
			if !c.matches(values) || slices.ContainsFunc(required, func(name string) bool { return values[name] == nil }) {
				continue
			}
			partial := []row{{entity: entity}}
			for _, o := range e.orders {
				var longer []row
				for _, v := range c.counting(o.name, values[o.name]) {
					for _, r := range partial {
						longer = append(longer, row{entity, append(slices.Clone(r.values), v)})
					}
				}
				partial = longer
			}
			rows = append(rows, partial...)
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return e.compare(a, b, len(e.orders)) })
	rows = slices.CompactFunc(rows, func(a, b row) bool { return e.compare(a, b, len(e.orders)) == 0 })
	if len(e.projection) == 0 {
		seen := map[*pb.Entity]int{}
		rows = slices.DeleteFunc(rows, func(r row) bool { seen[r.entity]++; return seen[r.entity] > 1 })
	}
	if len(e.distinct) > 0 {
		rows = slices.CompactFunc(rows, func(a, b row) bool { return e.compare(a, b, len(e.distinct)) == 0 })
	}
	return window(rows, e.q)
}

func window[T any](rows []T, q *pb.Query) []T {
	rows = rows[min(len(rows), int(q.Offset)):]
	if q.Limit != nil {
		rows = rows[:min(len(rows), int(q.Limit.Value))]
	}
	return rows
}

func kindOf(e *pb.Entity) string { return e.Key.Path[len(e.Key.Path)-1].Kind }

// ofKind returns the entities that the query ranges over, making up those of the metadata kinds.
func (e *evaluation) ofKind(entities []*pb.Entity) []*pb.Entity {
	var kind string
	if len(e.q.Kind) > 0 {
		kind = e.q.Kind[0].Name
	}
	var chosen []*pb.Entity
	for _, entity := range entities {
		project, namespace := entity.Key.PartitionId.ProjectId, entity.Key.PartitionId.NamespaceId
		switch {
		case kind == "__namespace__" && namespace == "":
			chosen = append(chosen, Entity(Key(project, kind, 1), nil))
		case kind == "__namespace__":
			chosen = append(chosen, Entity(Key(project, kind, namespace), nil))
		case namespace != "":
		case kind == "__kind__":
			chosen = append(chosen, Entity(Key(project, kind, kindOf(entity)), nil))
		case kind == "__property__":
			chosen = addProperties(chosen, entity)
		case kind == "" || kind == kindOf(entity):
			chosen = append(chosen, entity)
		}
	}
	slices.SortFunc(chosen, func(a, b *pb.Entity) int { return CompareKeys(a.Key, b.Key) })
	return slices.CompactFunc(chosen, func(a, b *pb.Entity) bool { return CompareKeys(a.Key, b.Key) == 0 })
}

func addProperties(described []*pb.Entity, e *pb.Entity) []*pb.Entity {
	values := indexed(e)
	delete(values, keyName)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key := Key(e.Key.PartitionId.ProjectId, "__kind__", kindOf(e), "__property__", name)
		i := slices.IndexFunc(described, func(d *pb.Entity) bool { return proto.Equal(d.Key, key) })
		if i < 0 {
			i, described = len(described), append(described, Entity(key, Props{"property_representation": []any{}}))
		}
		types := described[i].Properties["property_representation"].GetArrayValue()
		for _, v := range values[name] {
			types.Values = append(types.Values, Value(typeName(v)))
		}
		types.Values = distinctValues(types.Values)
	}
	return described
}

func distinctValues(values []*pb.Value) []*pb.Value {
	slices.SortFunc(values, Compare)
	return slices.CompactFunc(values, func(a, b *pb.Value) bool { return Compare(a, b) == 0 })
}
