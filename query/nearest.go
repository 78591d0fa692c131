package query

import (
	"fmt"
	"math"
	"slices"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/model/vector"
)

// A search for nearest neighbours is a query like any other to batches, cursors and Gather. Its columns
// are the rank of the distance, the key and any projected values, and it has only its first few rows.

const (
	maxNeighbours = 100
	rankColumn    = "__distance__"
)

// nearest is a query's find_nearest, checked.
type nearest struct {
	// among is the rest of the query. It gives each entity once, and the projected properties are among its columns.
	among   *Query
	vector  index.Vector
	target  []float64
	measure vector.Measure
	limit   int
	// maxRank is the threshold's rank, or NaN if there is none.
	maxRank          float64
	distanceProperty string
	projectsVector   bool
}

var measures = map[pb.FindNearest_DistanceMeasure]vector.Measure{
	pb.FindNearest_EUCLIDEAN: vector.Euclidean, pb.FindNearest_COSINE: vector.Cosine, pb.FindNearest_DOT_PRODUCT: vector.DotProduct,
}

func compileNearest(p entity.Partition, sent *pb.Query, mask *pb.PropertyMask) (*Query, error) {
	n, err := newNearest(sent.FindNearest)
	switch {
	case err != nil:
		return nil, err
	case sent.Limit != nil || sent.Offset != 0:
		return nil, dberr.Invalidf("A query's limit or offset cannot be used with find_nearest. Set find_nearest.limit.")
	case len(sent.DistinctOn) > 0:
		return nil, dberr.Invalidf("distinct_on cannot be used with find_nearest.")
	case mask != nil && len(sent.Projection) > 0:
		return nil, errMaskAndProjection
	}
	// No index has a value for the vector or for the distance, so they are not columns.
	rest, projects := &pb.Query{Kind: sent.Kind, Filter: sent.Filter, Order: sent.Order}, false
	for _, projection := range sent.Projection {
		name := projection.GetProperty().GetName()
		projects = projects || !isKey(name)
		if name == n.vector.Name {
			n.projectsVector = true
		} else if name == "" || name != n.distanceProperty {
			rest.Projection = append(rest.Projection, projection)
		}
	}
	if n.among, err = Compile(p, rest, mask); err != nil {
		return nil, err
	}
	if n.among.kind == "" || entity.ReservedInKey(n.among.kind) {
		return nil, dberr.Invalidf("find_nearest needs a kind, and one that is not reserved.")
	}
	q := *n.among
	q.nearest, q.columns = n, withColumns(nil, slices.Concat([]string{rankColumn, entity.KeyProperty}, q.projected)...)
	q.open = [2]columnRun{}
	if projects {
		q.resultType = pb.EntityResult_PROJECTION
	}
	n.among.resultType = pb.EntityResult_KEY_ONLY
	if err := q.setWindow(sent); err != nil {
		return nil, err
	}
	return &q, nil
}

func newNearest(sent *pb.FindNearest) (n *nearest, err error) {
	n = &nearest{limit: int(sent.GetLimit().GetValue()), maxRank: math.NaN(), distanceProperty: sent.DistanceResultProperty}
	if n.target, err = readTarget(sent.QueryVector); err != nil {
		return nil, err
	}
	n.vector = index.Vector{Name: sent.GetVectorProperty().GetName(), Dimension: len(n.target)}
	if err := entity.CheckName("find_nearest.vector_property", n.vector.Name, false); err != nil {
		return nil, err
	}
	var known bool
	n.measure, known = measures[sent.DistanceMeasure]
	if sent.DistanceThreshold != nil {
		n.maxRank = n.measure.Rank(sent.DistanceThreshold.Value)
	}
	switch {
	case !known:
		return nil, dberr.Invalidf("find_nearest.distance_measure must be EUCLIDEAN, COSINE or DOT_PRODUCT, and is %v.", sent.DistanceMeasure)
	case n.limit < 1 || n.limit > maxNeighbours:
		return nil, dberr.Invalidf("find_nearest.limit must be from 1 to %d, and is %d.", maxNeighbours, n.limit)
	case sent.DistanceThreshold != nil && math.IsNaN(n.maxRank):
		return nil, dberr.Invalidf("find_nearest.distance_threshold is NaN.")
	case n.measure == vector.Cosine && !slices.ContainsFunc(n.target, func(x float64) bool { return x != 0 }):
		return nil, dberr.Invalidf("find_nearest.query_vector is all zeros, so it has no COSINE distance from any vector.")
	case n.distanceProperty != "":
		return n, entity.CheckName("find_nearest.distance_result_property", n.distanceProperty, false)
	}
	return n, nil
}

func readTarget(sent *pb.Value) ([]float64, error) {
	elements := sent.GetArrayValue().GetValues()
	switch {
	case sent.GetArrayValue() == nil || sent.Meaning != entity.MeaningVector:
		return nil, dberr.Invalidf("find_nearest.query_vector must be a vector: an array of doubles with meaning %d.", entity.MeaningVector)
	case len(elements) < 1 || len(elements) > entity.MaxVectorDimension:
		return nil, dberr.Invalidf("The dimension of find_nearest.query_vector must be from 1 to %d, and is %d.", entity.MaxVectorDimension, len(elements))
	}
	target := make([]float64, len(elements))
	for i, element := range elements {
		double, ok := element.GetValueType().(*pb.Value_DoubleValue)
		if !ok || math.IsNaN(double.DoubleValue) {
			return nil, dberr.Invalidf("Element %d of find_nearest.query_vector is NaN, or is not a double.", i)
		}
		target[i] = double.DoubleValue
	}
	return target, nil
}

// CheckDimension refuses a search whose property has vector indexes, if none is of its dimension.
func (q *Query) CheckDimension(declared []index.Definition) error {
	if q.nearest == nil {
		return nil
	}
	v := q.nearest.vector
	if others := index.OtherDimensions(declared, q.kind, v); others != nil {
		return dberr.Invalidf("find_nearest.query_vector has dimension %d, but %q is indexed with dimension %s.",
			v.Dimension, v.Name, strings.ReplaceAll(strings.Trim(fmt.Sprint(others), "[]"), " ", " or "))
	}
	return nil
}

// neighbour is result for a search.
func (q *Query) neighbour(position, payload []byte) (*pb.EntityResult, error) {
	n := q.nearest
	result, err := q.result(position, payload)
	if err != nil {
		return nil, err
	}
	if n.projectsVector {
		elements, err := n.vectorIn(nil, payload)
		if err != nil {
			return nil, err
		}
		result.Entity.Properties[n.vector.Name] = vectorValue(elements)
	}
	if n.distanceProperty == "" {
		return result, nil
	}
	rank, _ := index.Double(appendColumn(nil, q.columns, position, rankColumn))
	return result, entity.SetProperty(result, n.distanceProperty, doubleValue(n.measure.Rank(rank)))
}

// vectorIn appends the vector of a stored entity, if it has one of the right dimension.
func (n *nearest) vectorIn(elements []float64, row []byte) ([]float64, error) {
	stored, err := entity.DecodeStored(row)
	if err != nil {
		return elements, err
	}
	return n.vector.Append(elements, stored.Properties)
}

func doubleValue(x float64) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_DoubleValue{DoubleValue: x}}
}

func vectorValue(elements []float64) *pb.Value {
	array := &pb.ArrayValue{Values: make([]*pb.Value, len(elements))}
	for i, x := range elements {
		array.Values[i] = doubleValue(x)
	}
	return &pb.Value{Meaning: entity.MeaningVector, ValueType: &pb.Value_ArrayValue{ArrayValue: array}}
}
