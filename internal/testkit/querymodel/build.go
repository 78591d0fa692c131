// Package querymodel makes random entities and queries, and says what a query must
// return by the plainest means. It shares no code with the real query engine.
package querymodel

import (
	"fmt"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const keyName = "__key__"

// Key makes a key in a project's default namespace from kinds, each followed by an int, a string, or nil for neither.
func Key(project string, path ...any) *pb.Key {
	key := &pb.Key{PartitionId: &pb.PartitionId{ProjectId: project}}
	for ; len(path) > 0; path = path[2:] {
		e := &pb.Key_PathElement{Kind: path[0].(string)}
		switch id := path[1].(type) {
		case int:
			e.IdType = &pb.Key_PathElement_Id{Id: int64(id)}
		case string:
			e.IdType = &pb.Key_PathElement_Name{Name: id}
		}
		key.Path = append(key.Path, e)
	}
	return key
}

// Props is an entity's properties as Go values.
type Props map[string]any

// Entity makes an entity.
func Entity(key *pb.Key, properties Props) *pb.Entity {
	e := &pb.Entity{Key: key, Properties: map[string]*pb.Value{}}
	for name, v := range properties {
		e.Properties[name] = Value(v)
	}
	return e
}

// Value converts a Go value. A []any is an array, and Props is an embedded entity.
func Value(v any) *pb.Value {
	switch v := v.(type) {
	case *pb.Value:
		return v
	case nil:
		return &pb.Value{ValueType: &pb.Value_NullValue{}}
	case bool:
		return &pb.Value{ValueType: &pb.Value_BooleanValue{BooleanValue: v}}
	case int:
		return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: int64(v)}}
	case float64:
		return &pb.Value{ValueType: &pb.Value_DoubleValue{DoubleValue: v}}
	case string:
		return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: v}}
	case []byte:
		return &pb.Value{ValueType: &pb.Value_BlobValue{BlobValue: v}}
	case time.Time:
		return &pb.Value{ValueType: &pb.Value_TimestampValue{TimestampValue: timestamppb.New(v)}}
	case *latlng.LatLng:
		return &pb.Value{ValueType: &pb.Value_GeoPointValue{GeoPointValue: v}}
	case *pb.Key:
		return &pb.Value{ValueType: &pb.Value_KeyValue{KeyValue: v}}
	case *pb.Entity:
		return &pb.Value{ValueType: &pb.Value_EntityValue{EntityValue: v}}
	case Props:
		return Value(Entity(nil, v))
	case []any:
		array := new(pb.ArrayValue)
		for _, element := range v {
			array.Values = append(array.Values, Value(element))
		}
		return &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: array}}
	}
	panic(fmt.Sprintf("querymodel: no value for %T", v))
}

// Unindexed is Value, excluded from indexes.
func Unindexed(v any) *pb.Value {
	value := Value(v)
	value.ExcludeFromIndexes = true
	return value
}

// User makes App Engine's user value.
func User(email, domain string) *pb.Value {
	v := Value(Props{"email": Unindexed(email), "auth_domain": Unindexed(domain)})
	v.Meaning = meaningUser
	return v
}

var operators = map[string]pb.PropertyFilter_Operator{
	"=": pb.PropertyFilter_EQUAL, "!=": pb.PropertyFilter_NOT_EQUAL, "in": pb.PropertyFilter_IN, "not in": pb.PropertyFilter_NOT_IN,
	"<": pb.PropertyFilter_LESS_THAN, "<=": pb.PropertyFilter_LESS_THAN_OR_EQUAL,
	">": pb.PropertyFilter_GREATER_THAN, ">=": pb.PropertyFilter_GREATER_THAN_OR_EQUAL, "under": pb.PropertyFilter_HAS_ANCESTOR,
}

// Where makes a filter. The operator is a comparison, "in", "not in", or "under" for an ancestor.
func Where(name, operator string, operand any) *pb.Filter {
	return &pb.Filter{FilterType: &pb.Filter_PropertyFilter{PropertyFilter: &pb.PropertyFilter{
		Property: &pb.PropertyReference{Name: name}, Op: operators[operator], Value: Value(operand),
	}}}
}

// And joins filters.
func And(filters ...*pb.Filter) *pb.Filter { return join(pb.CompositeFilter_AND, filters) }

// Or joins filters.
func Or(filters ...*pb.Filter) *pb.Filter { return join(pb.CompositeFilter_OR, filters) }

func join(op pb.CompositeFilter_Operator, filters []*pb.Filter) *pb.Filter {
	return &pb.Filter{FilterType: &pb.Filter_CompositeFilter{CompositeFilter: &pb.CompositeFilter{Op: op, Filters: filters}}}
}

// Select makes a query. The kind may be empty and the filter nil. An order is a name, after a minus sign if it descends.
func Select(kind string, filter *pb.Filter, orders ...string) *pb.Query {
	q := &pb.Query{Filter: filter}
	if kind != "" {
		q.Kind = []*pb.KindExpression{{Name: kind}}
	}
	for _, o := range orders {
		order := &pb.PropertyOrder{Property: &pb.PropertyReference{Name: strings.TrimPrefix(o, "-")}}
		if strings.HasPrefix(o, "-") {
			order.Direction = pb.PropertyOrder_DESCENDING
		}
		q.Order = append(q.Order, order)
	}
	return q
}

// Project adds to q's projection, and returns q.
func Project(q *pb.Query, names ...string) *pb.Query {
	for _, name := range names {
		q.Projection = append(q.Projection, &pb.Projection{Property: &pb.PropertyReference{Name: name}})
	}
	return q
}

// Distinct adds to q's distinct_on, and returns q.
func Distinct(q *pb.Query, names ...string) *pb.Query {
	for _, name := range names {
		q.DistinctOn = append(q.DistinctOn, &pb.PropertyReference{Name: name})
	}
	return q
}

// Over makes an aggregation query from terms such as "count", "sum a" and "avg a".
func Over(q *pb.Query, terms ...string) *pb.AggregationQuery {
	a := &pb.AggregationQuery{QueryType: &pb.AggregationQuery_NestedQuery{NestedQuery: q}}
	for _, term := range terms {
		function, name, _ := strings.Cut(term, " ")
		one, property := new(pb.AggregationQuery_Aggregation), &pb.PropertyReference{Name: name}
		switch function {
		case "count":
			one.Operator = &pb.AggregationQuery_Aggregation_Count_{Count: new(pb.AggregationQuery_Aggregation_Count)}
		case "sum":
			one.Operator = &pb.AggregationQuery_Aggregation_Sum_{Sum: &pb.AggregationQuery_Aggregation_Sum{Property: property}}
		case "avg":
			one.Operator = &pb.AggregationQuery_Aggregation_Avg_{Avg: &pb.AggregationQuery_Aggregation_Avg{Property: property}}
		}
		a.Aggregations = append(a.Aggregations, one)
	}
	return a
}
