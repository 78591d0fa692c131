package querymodel

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Kinds and Properties are the names that a Generator uses. They are few, so that queries often match.
var (
	Kinds      = []string{"A", "A", "A", "A\x00b"}
	Properties = []string{"a", "a", "b", "b", "c", "e.x"}
)

// Generator makes random entities and valid queries in one project.
type Generator struct {
	*rand.Rand
	Project string
}

// NewGenerator returns a generator whose output depends only on its arguments.
func NewGenerator(project string, seed uint64) Generator {
	return Generator{rand.New(rand.NewPCG(seed, 0)), project}
}

func pick[T any](g Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g Generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// Key returns a key of up to three elements, in one of a few entity groups.
func (g Generator) Key() *pb.Key {
	var path []any
	for range pick(g, 1, 2, 2, 2, 3) {
		path = append(path, pick(g, Kinds...), pick[any](g, 1, 1, 1, 2, -3, 255, 256, "n", "n\x00", "é"))
	}
	return Key(g.Project, path...)
}

// Scalar returns a small integer, or now and then an awkward value of any type.
func (g Generator) Scalar() *pb.Value {
	if !g.oneIn(4) {
		return Value(g.IntN(4))
	}
	return Value(pick[any](g,
		nil, true, false, -1, -257, 255, math.MaxInt64, math.MinInt64, time.UnixMicro(2), time.UnixMicro(-1),
		"", "s", "s\x00", "s\x01t", []byte("s"), []byte{0xff}, []byte{0xff, 0xff, 0},
		0.0, math.Copysign(0, -1), 0.1, 2.0, -2.5, 1e300, -1e300, pick(g, math.Inf(1), math.Inf(-1), math.NaN()),
		&latlng.LatLng{Latitude: 1, Longitude: -2}, &latlng.LatLng{Latitude: 1}, User("a@example.com", pick(g, "x", "y")), g.Key(), g.Key(),
	))
}

func (g Generator) array(element func() any) []any {
	elements := []any{}
	for range g.IntN(4) {
		elements = append(elements, element())
	}
	return elements
}

func (g Generator) property() any {
	scalar := func() any {
		if g.oneIn(20) {
			return Unindexed(g.Scalar())
		}
		return g.Scalar()
	}
	if g.oneIn(3) {
		return g.array(scalar)
	}
	return scalar()
}

// Entity returns an entity with mixed types, arrays and embedded entities. A few are in other namespaces.
func (g Generator) Entity() *pb.Entity {
	embedded := func() any { return Entity(pick(g, nil, nil, g.Key()), Props{"x": g.property(), "v": g.storedVector()}) }
	properties := Props{}
	for _, name := range []string{"a", "b", "c"} {
		if !g.oneIn(10) {
			properties[name] = g.property()
		}
	}
	if g.oneIn(3) {
		properties["e.x"] = g.property()
	}
	if !g.oneIn(10) {
		properties["v"] = g.storedVector()
	}
	if g.oneIn(4) {
		properties["e.v"] = g.storedVector()
	}
	if g.oneIn(30) {
		long := []any{}
		for i := range 40 {
			long = append(long, i-20)
		}
		properties["c"] = long
	}
	properties["e"] = pick(g, embedded(), embedded(), any(g.array(embedded)), any(Unindexed(embedded())))
	key := g.Key()
	if g.oneIn(15) {
		key.PartitionId.NamespaceId = pick(g, "m", "n")
	}
	return Entity(key, properties)
}

// Entities returns n entities with different keys. n must be at most a thousand.
func (g Generator) Entities(n int) []*pb.Entity {
	var entities []*pb.Entity
	for len(entities) < n {
		e := g.Entity()
		if !slices.ContainsFunc(entities, func(other *pb.Entity) bool { return CompareKeys(e.Key, other.Key) == 0 }) {
			entities = append(entities, e)
		}
	}
	return entities
}

// filterMaker keeps a random filter within the rules on operators.
type filterMaker struct {
	Generator
	names    []string
	key      func() *pb.Key
	negation string // the one that may still be used
	choices  bool
}

func (m *filterMaker) filter(depth int) *pb.Filter {
	if depth > 0 && m.oneIn(2) {
		children := []*pb.Filter{m.filter(depth - 1), m.filter(depth - 1)}
		if m.choices && m.oneIn(3) {
			return Or(children...)
		}
		return And(children...)
	}
	name, operator := pick(m.Generator, m.names...), pick(m.Generator, "=", "=", "=", "=", "in", "<", "<=", ">", ">=", m.negation)
	operand := func() any {
		if name == keyName {
			return m.key()
		}
		return m.Scalar()
	}
	switch {
	case operator == "" || operator == "in" && !m.choices:
		operator = "="
	case operator == m.negation:
		m.negation = ""
	}
	if operator == "in" || operator == "not in" {
		return Where(name, operator, append(m.array(operand), operand()))
	}
	return Where(name, operator, operand())
}

func (g Generator) filter(names []string, key func() *pb.Key, ancestor bool) *pb.Filter {
	for {
		m := filterMaker{g, names, key, "!=", true}
		if g.oneIn(6) {
			m.negation, m.choices = "not in", false
		}
		var filters []*pb.Filter
		if !g.oneIn(6) {
			filters = append(filters, m.filter(2))
		}
		if ancestor {
			under := key()
			under.Path = under.Path[:pick(g, 1, 1, 1, len(under.Path))]
			filters = append(filters, Where(keyName, "under", under))
		}
		if filters == nil {
			return nil
		}
		if f := And(filters...); len(expand(f)) <= 30 {
			return f
		}
	}
}

func (g Generator) metadataQuery() *pb.Query {
	kind := pick(g, "__namespace__", "__kind__", "__property__")
	key := func() *pb.Key {
		switch {
		case g.oneIn(8):
			return g.Key()
		case kind == "__namespace__":
			return Key(g.Project, kind, pick[any](g, 1, 2, "l", "m", "n"))
		case kind == "__kind__" || g.oneIn(3):
			return Key(g.Project, "__kind__", pick(g, Kinds...))
		}
		return Key(g.Project, "__kind__", pick(g, Kinds...), kind, pick(g, Properties...))
	}
	return Select(kind, g.filter([]string{keyName}, key, kind == "__property__" && g.oneIn(3)))
}

// Query returns a valid query with no cursors.
func (g Generator) Query() *pb.Query {
	var q *pb.Query
	switch g.IntN(20) {
	case 0:
		q = g.metadataQuery()
	case 1:
		q = Select("", g.filter([]string{keyName}, g.Key, g.oneIn(2)))
	default:
		q = g.kindQuery()
	}
	if len(q.Projection) == 0 && g.oneIn(3) {
		Project(q, keyName)
	}
	if g.oneIn(4) {
		q.Offset = g.Int32N(8)
	}
	if g.oneIn(3) {
		q.Limit = wrapperspb.Int32(g.Int32N(12))
	}
	return q
}

func (g Generator) kindQuery() *pb.Query {
	names := append(slices.Clone(Properties), keyName)
	filter := g.filter(names, g.Key, g.oneIn(4))
	branches := expand(filter)
	ranged := inequalities(branches)
	var orders []string
	for range pick(g, 0, 0, 1, 1, 1, 2, 3) {
		name := pick(g, names...)
		if len(orders) == 0 && len(ranged) > 0 {
			name = pick(g, ranged...)
		}
		orders = append(orders, pick(g, "", "-")+name)
	}
	q := Select(pick(g, Kinds...), filter, orders...)
	free := func(name string) bool {
		return name != keyName && !slices.ContainsFunc(slices.Concat(branches...), func(f *pb.PropertyFilter) bool {
			return f.Property.Name == name && f.Op == pb.PropertyFilter_EQUAL
		})
	}
	if g.oneIn(3) {
		for _, name := range slices.Compact(slices.Clone(Properties)) {
			if free(name) && g.oneIn(2) {
				Project(q, name)
			}
		}
	}
	// An equality on the key drops the orders, so the implied ones are found first.
	if g.oneIn(4) {
		for _, o := range newEvaluation(q).orders {
			if !free(o.name) || len(q.DistinctOn) > 0 && g.oneIn(2) {
				break
			}
			Distinct(q, o.name)
		}
	}
	return q
}

// Aggregation returns a valid aggregation query with no cursors.
func (g Generator) Aggregation() *pb.AggregationQuery {
	q := g.Query()
	names := newEvaluation(q).projection
	if len(names) == 0 && len(q.Kind) > 0 && slices.Contains(Kinds, q.Kind[0].Name) {
		names = Properties
	}
	var terms []string
	for range 1 + g.IntN(3) {
		if len(names) == 0 || g.oneIn(2) {
			terms = append(terms, "count")
		} else {
			terms = append(terms, pick(g, "sum ", "avg ")+pick(g, names...))
		}
	}
	a := Over(q, terms...)
	a.Aggregations[0].Alias = pick(g, "", "first")
	if count := a.Aggregations[0].GetCount(); count != nil && g.oneIn(3) {
		count.UpTo = wrapperspb.Int64(g.Int64N(8))
	}
	return a
}
