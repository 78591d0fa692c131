package fastjson_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/model/fastjson"
)

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// fill gives about half of m's fields awkward values.
func fill(r *rand.Rand, m protoreflect.Message, depth int) {
	switch known := m.Interface().(type) {
	case *timestamppb.Timestamp:
		known.Seconds = oneOf[int64](r, 0, -1, -62135596800, 253402300799, r.Int64N(1<<32))
		known.Nanos = oneOf[int32](r, 0, 1, 1000, 1e6, 5e8, 120e3, r.Int32N(1e9))
		return
	case *anypb.Any:
		_ = known.MarshalFrom(&adminpb.Index{Kind: "K"})
		return
	case *durationpb.Duration:
		known.Nanos = r.Int32N(1e9)
		return
	case *structpb.Struct:
		known.Fields = map[string]*structpb.Value{"a": structpb.NewNumberValue(1)}
		return
	}
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len() && depth > 0; i++ {
		fd := fields.Get(i)
		for range r.IntN(2) * (1 + r.IntN(2)) {
			switch {
			case fd.IsMap():
				entries := m.Mutable(fd).Map()
				entries.Set(value(r, fd.MapKey(), nil, 0).MapKey(), value(r, fd.MapValue(), entries.NewValue, depth))
			case fd.IsList():
				list := m.Mutable(fd).List()
				list.Append(value(r, fd, list.NewElement, depth))
			default:
				m.Set(fd, value(r, fd, func() protoreflect.Value { return m.NewField(fd) }, depth))
			}
		}
	}
}

func value(r *rand.Rand, fd protoreflect.FieldDescriptor, empty func() protoreflect.Value, depth int) protoreflect.Value {
	switch fd.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOf(oneOf(r, "", "plain", `"`, `\`, "\x00\n\x1f", "\x7f", "é😀\u2028", "<a>&"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte("\xff\xfe\x00\xfb")[:r.IntN(5)])
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(oneOf(r, false, true))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(oneOf[int32](r, 0, -1, math.MinInt32, math.MaxInt32))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(oneOf[int64](r, 0, -1, math.MinInt64, math.MaxInt64))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(oneOf(r, 0, 1e6, 1e21, -1e-7, math.NaN(), math.Inf(1), math.Inf(-1), math.Float64frombits(r.Uint64())))
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(oneOf[protoreflect.EnumNumber](r, 0, 1, 2, 99, -1))
	}
	v := empty()
	fill(r, v.Message(), depth-1)
	return v
}

// agree requires that got says what protojson says of want.
func agree(t *testing.T, got, want proto.Message) {
	t.Helper()
	ours, err := fastjson.Marshal(got)
	theirs, theirErr := protojson.Marshal(want)
	if err != nil || theirErr != nil {
		t.Fatal(err, theirErr)
	}
	var a, b any
	if json.Unmarshal(ours, &a) != nil || json.Unmarshal(theirs, &b) != nil || !reflect.DeepEqual(a, b) {
		t.Fatalf("got\n%s\nwant\n%s", ours, theirs)
	}
}

func TestAgreesWithProtojson(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []proto.Message{
		&pb.Value{}, &pb.Entity{}, &pb.LookupResponse{}, &pb.RunQueryResponse{}, &pb.RunAggregationQueryResponse{}, &pb.CommitResponse{},
		&adminpb.ListIndexesResponse{}, &adminpb.ExportEntitiesMetadata{}, &longrunningpb.ListOperationsResponse{},
	} {
		for range 200 {
			m := kind.ProtoReflect().New()
			fill(r, m, 5)
			agree(t, m.Interface(), m.Interface())
		}
	}
}

func TestUndecodedFields(t *testing.T) {
	properties := map[string]*pb.Value{"a": {ValueType: &pb.Value_NullValue{}}, "b": {ValueType: &pb.Value_BooleanValue{}}}
	stored, err := proto.Marshal(&pb.Entity{Properties: properties})
	if err != nil {
		t.Fatal(err)
	}
	carrier := &pb.Entity{Key: &pb.Key{}}
	carrier.ProtoReflect().SetUnknown(append(stored, 15<<3, 1))
	agree(t, carrier, &pb.Entity{Key: &pb.Key{}, Properties: properties})

	for name, damaged := range map[string][]byte{"cut short": stored[:len(stored)-1], "a second key": {1<<3 | 2, 0}} {
		carrier.ProtoReflect().SetUnknown(damaged)
		if text, err := fastjson.Marshal(carrier); err == nil {
			t.Errorf("%s gave %s", name, text)
		}
	}
	if text, err := fastjson.Marshal(&timestamppb.Timestamp{Seconds: 1 << 40}); err == nil {
		t.Errorf("a timestamp out of range gave %s", text)
	}
}

func BenchmarkMarshal(b *testing.B) {
	e := &pb.Entity{Key: &pb.Key{Path: []*pb.Key_PathElement{{Kind: "Task"}}}, Properties: map[string]*pb.Value{}}
	for _, name := range []string{"a", "b", "c", "d"} {
		e.Properties[name] = &pb.Value{ValueType: &pb.Value_StringValue{StringValue: "some text"}}
	}
	stored, _ := proto.Marshal(e)
	result := &pb.EntityResult{Entity: &pb.Entity{}, CreateTime: timestamppb.Now(), UpdateTime: timestamppb.Now()}
	result.Entity.ProtoReflect().SetUnknown(stored)
	b.Run("fastjson", func(b *testing.B) {
		for b.Loop() {
			_, _ = fastjson.Marshal(result)
		}
	})
	b.Run("protojson", func(b *testing.B) {
		for b.Loop() {
			encoded, _ := proto.Marshal(result)
			decoded := &pb.EntityResult{}
			_ = proto.Unmarshal(encoded, decoded)
			_, _ = protojson.Marshal(decoded)
		}
	})
}
