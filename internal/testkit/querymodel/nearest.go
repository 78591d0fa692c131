package querymodel

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Vector makes a vector.
func Vector(elements ...float64) *pb.Value {
	array := new(pb.ArrayValue)
	for _, x := range elements {
		array.Values = append(array.Values, Value(x))
	}
	return &pb.Value{Meaning: meaningVector, ValueType: &pb.Value_ArrayValue{ArrayValue: array}}
}

// Nearest makes q a search, and returns q.
func Nearest(q *pb.Query, name string, measure pb.FindNearest_DistanceMeasure, limit int32, target ...float64) *pb.Query {
	q.FindNearest = &pb.FindNearest{
		VectorProperty: &pb.PropertyReference{Name: name}, QueryVector: Vector(target...), DistanceMeasure: measure, Limit: wrapperspb.Int32(limit),
	}
	return q
}

const dimension = 5

// elements are such that distances often tie, or differ by less than a float32 can tell.
func (g Generator) elements(n int) []float64 {
	elements, shape := make([]float64, n), pick(g, 0, 0, 1, 1, 2, 2, 3, 4)
	for i := range elements {
		elements[i] = []float64{
			float64(g.IntN(2)), g.NormFloat64(), 1 + g.Float64()*1e-9, float64(float32(g.NormFloat64())),
			pick(g, 0, 0, 0, 0, 0, 0, 1e200, -1e-200, math.Inf(1)),
		}[shape]
	}
	return elements
}

// storedVector is mostly a vector that searches find.
func (g Generator) storedVector() *pb.Value {
	v := Vector(g.elements(dimension)...)
	switch g.IntN(20) {
	case 0:
		v = Vector(g.elements(dimension + 1)...)
	case 1:
		v.ExcludeFromIndexes = true
	case 2:
		v.Meaning = 0
	}
	return v
}

// Search returns a valid query with find_nearest.
func (g Generator) Search() *pb.Query {
	q := Select("A", nil)
	if !g.oneIn(5) {
		q = g.kindQuery()
	}
	q.DistinctOn = nil
	target := g.elements(dimension)
	if slices.Max(target) == 0 {
		target[0] = 1
	}
	name := pick(g, "v", "v", "v", "e.v")
	measure := pick(g, pb.FindNearest_EUCLIDEAN, pb.FindNearest_COSINE, pb.FindNearest_DOT_PRODUCT)
	find := Nearest(q, name, measure, pick[int32](g, 1, 2, 3, 5, 10, 100), target...).FindNearest
	find.DistanceResultProperty = pick(g, "", "distance", "distance", "c", name)
	if g.oneIn(3) {
		find.DistanceThreshold = wrapperspb.Double(pick(g, 0, 0.5, 1, 2, -1))
	}
	if g.oneIn(4) {
		Project(q, pick(g, keyName, keyName, name))
	}
	return q
}

// vectorAt returns the indexed vector of a dimension under a dotted name, or nil.
func vectorAt(e *pb.Entity, name string, dimension int) *pb.Value {
	for _, outer := range slices.Sorted(maps.Keys(e.GetProperties())) {
		v := e.Properties[outer]
		if v.ExcludeFromIndexes {
			continue
		}
		if outer == name && v.Meaning == meaningVector && len(v.GetArrayValue().Values) == dimension {
			return v
		}
		if inner, within := strings.CutPrefix(name, outer+"."); within {
			if found := vectorAt(v.GetEntityValue(), inner, dimension); found != nil {
				return found
			}
		}
	}
	return nil
}

func distance(measure pb.FindNearest_DistanceMeasure, a, b *pb.Value) float64 {
	var apart, product, aSquared, bSquared float64
	for i, element := range a.GetArrayValue().Values {
		x, y := element.GetDoubleValue(), b.GetArrayValue().Values[i].GetDoubleValue()
		apart += float64((x - y) * (x - y))
		product += float64(x * y)
		aSquared += float64(x * x)
		bSquared += float64(y * y)
	}
	switch measure {
	case pb.FindNearest_EUCLIDEAN:
		return math.Sqrt(apart)
	case pb.FindNearest_COSINE:
		return 1 - product/(math.Sqrt(aSquared)*math.Sqrt(bSquared))
	}
	return product
}

// evaluateNearest measures every result of the rest of the query, and sorts them all.
func evaluateNearest(entities []*pb.Entity, q *pb.Query) (results []*pb.Entity) {
	find, rest := q.FindNearest, proto.CloneOf(q)
	name, sign := find.VectorProperty.Name, 1.0
	if find.DistanceMeasure == pb.FindNearest_DOT_PRODUCT {
		sign = -1
	}
	rest.FindNearest = nil
	rest.Projection = slices.DeleteFunc(rest.Projection, func(p *pb.Projection) bool {
		return p.Property.Name == name || p.Property.Name == find.DistanceResultProperty
	})
	if len(q.Projection) > 0 && len(rest.Projection) == 0 {
		Project(rest, keyName)
	}

	type neighbour struct {
		row
		vector   *pb.Value
		distance float64
	}
	var all []neighbour
	e := newEvaluation(rest)
	for _, r := range e.rows(entities, nil) {
		v := vectorAt(r.entity, name, len(find.QueryVector.GetArrayValue().Values))
		if v == nil {
			continue
		}
		d := distance(find.DistanceMeasure, find.QueryVector, v)
		if find.DistanceThreshold == nil || sign*d <= sign*find.DistanceThreshold.Value {
			all = append(all, neighbour{r, v, d})
		}
	}
	compare := func(a, b neighbour) int {
		order := cmp.Or(Compare(Value(sign*a.distance), Value(sign*b.distance)), CompareKeys(a.entity.Key, b.entity.Key))
		for _, name := range e.projection {
			order = cmp.Or(order, Compare(a.values[e.column(name)], b.values[e.column(name)]))
		}
		return order
	}
	slices.SortFunc(all, compare)
	all = slices.CompactFunc(all, func(a, b neighbour) bool { return compare(a, b) == 0 })

	for _, n := range all[:min(len(all), int(find.Limit.Value))] {
		result := proto.CloneOf(e.result(n.row))
		if result.Properties == nil {
			result.Properties = map[string]*pb.Value{}
		}
		if slices.ContainsFunc(q.Projection, func(p *pb.Projection) bool { return p.Property.Name == name }) {
			result.Properties[name] = n.vector
		}
		if find.DistanceResultProperty != "" {
			result.Properties[find.DistanceResultProperty] = Value(n.distance)
		}
		results = append(results, result)
	}
	return results
}
