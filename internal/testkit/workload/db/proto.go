package db

import (
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

func keyToProto(path string) *pb.Key {
	wire := &pb.Key{}
	for key := parseKey(path); key != nil; key = key.Parent {
		element := &pb.Key_PathElement{Kind: key.Kind}
		if key.Name != "" {
			element.IdType = &pb.Key_PathElement_Name{Name: key.Name}
		} else if key.ID != 0 {
			element.IdType = &pb.Key_PathElement_Id{Id: key.ID}
		}
		wire.Path = append(wire.Path, element)
	}
	slices.Reverse(wire.Path)
	return wire
}

func integer(n int64) *pb.Value { return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: n}} }
func text(s string) *pb.Value   { return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: s}} }

func entityToProto(e history.Entity) *pb.Entity {
	properties := map[string]*pb.Value{headProperty: integer(e.Values[0])}
	if e.Tag != "" {
		properties[tagProperty] = text(e.Tag)
	}
	if at := expiry(e); !at.IsZero() {
		properties[ExpiryProperty] = &pb.Value{ValueType: &pb.Value_TimestampValue{TimestampValue: timestamppb.New(at)}}
	}
	if len(e.Values) > 1 {
		tail := each(e.Values[1:], integer)
		for _, value := range tail {
			value.ExcludeFromIndexes = true
		}
		properties[tailProperty] = &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: tail}}}
	}
	return &pb.Entity{Key: keyToProto(e.Key), Properties: properties}
}

func entityFromProto(result *pb.EntityResult) history.Entity {
	properties := result.GetEntity().GetProperties()
	values := append([]*pb.Value{properties[headProperty]}, properties[tailProperty].GetArrayValue().GetValues()...)
	return history.Entity{
		Key:    keyFromProto(result.GetEntity().GetKey()),
		Tag:    properties[tagProperty].GetStringValue(),
		Values: each(values, (*pb.Value).GetIntegerValue),
	}
}

func mutationToProto(m Mutation) *pb.Mutation {
	switch {
	case !m.Exists():
		return &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: keyToProto(m.Key)}}
	case m.Verb == Insert:
		return &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: entityToProto(m.Entity)}}
	case m.Verb == Increment:
		return &pb.Mutation{
			Operation:    &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: keyToProto(m.Key)}},
			PropertyMask: &pb.PropertyMask{},
			PropertyTransforms: []*pb.PropertyTransform{{
				Property: headProperty, TransformType: &pb.PropertyTransform_Increment{Increment: integer(m.Values[0])},
			}},
		}
	}
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: entityToProto(m.Entity)}}
}

func queryToProto(q Query) *pb.Query {
	filter := func(property string, op pb.PropertyFilter_Operator, value *pb.Value) *pb.Filter {
		return &pb.Filter{FilterType: &pb.Filter_PropertyFilter{PropertyFilter: &pb.PropertyFilter{
			Property: &pb.PropertyReference{Name: property}, Op: op, Value: value,
		}}}
	}
	query := &pb.Query{Kind: []*pb.KindExpression{{Name: q.Kind}}}
	switch {
	case q.Ancestor != "":
		query.Filter = filter("__key__", pb.PropertyFilter_HAS_ANCESTOR, &pb.Value{ValueType: &pb.Value_KeyValue{KeyValue: keyToProto(q.Ancestor)}})
	case q.Tag != "":
		query.Filter = filter(tagProperty, pb.PropertyFilter_EQUAL, text(q.Tag))
	default:
		query.Order = []*pb.PropertyOrder{{Property: &pb.PropertyReference{Name: headProperty}, Direction: pb.PropertyOrder_ASCENDING}}
	}
	return query
}
