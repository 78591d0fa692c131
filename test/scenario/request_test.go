package scenario

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

// FuzzRequests sends requests in which any field may hold anything. It runs in the simulator,
// where no front end hides a panic, and where the replicas are compared afterwards.
func FuzzRequests(f *testing.F) {
	for seed := range 2 * *takes {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		shape := trial.Shape{Nodes: 3 + int(seed/2%2)}
		if seed%2 == 1 {
			shape.Settings.Mode = placement.Firestore
		}
		playOnce(t, seed, shape, func(s *script) {
			m := &monkey{script: s, Rand: s.World.Rand, served: map[protoreflect.Name]int{}}
			for range 250 {
				node := s.Client(m.IntN(shape.Nodes))
				try(m, node.BeginTransaction)
				try(m, node.Lookup)
				try(m, node.RunQuery)
				try(m, node.RunAggregationQuery)
				try(m, node.AllocateIds)
				try(m, node.ReserveIds)
				try(m, node.Commit)
				try(m, node.Commit)
				try(m, node.Rollback)
			}
			t.Log(m.served)
			if len(m.served) < 8 {
				s.failf("some RPC refused every request, so little of it was tried: %v", m.served)
			}
		})
	})
}

// monkey fills messages at random, mostly with what is nearly right.
type monkey struct {
	*script
	*rand.Rand
	// handles and cursors are from earlier answers.
	handles, cursors [][]byte
	served           map[protoreflect.Name]int
}

func try[Req, Resp proto.Message](m *monkey, rpc func(context.Context, Req) (Resp, error)) {
	var none Req
	req := none.ProtoReflect().New()
	m.fill(req, 0)
	resp, err := call(m.script, rpc, req.Interface().(Req))
	if err != nil {
		if _, rollback := any(none).(*pb.RollbackRequest); rollback && dberr.Is(err, dberr.Unknown) {
			m.refused(err, dberr.Unknown, mayHaveCommitted) // Some handles have been committed.
		} else if !slices.Contains([]dberr.Kind{dberr.Invalid, dberr.NotFound, dberr.Exists, dberr.Precondition, dberr.Aborted, dberr.Unsupported}, dberr.From(err).Kind) {
			m.failf("a healthy cluster answered %#v to %T{%.2000v}", err, none, req.Interface())
		}
		return
	}
	m.served[req.Descriptor().Name()]++
	if begun, ok := any(resp).(interface{ GetTransaction() []byte }); ok && begun.GetTransaction() != nil {
		m.handles = append(m.handles, begun.GetTransaction())
	}
	if ran, ok := any(resp).(*pb.RunQueryResponse); ok {
		m.cursors = append(m.cursors, ran.GetBatch().GetEndCursor())
	}
}

func oneOf[T any](m *monkey, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m *monkey) rarely() bool { return m.IntN(40) == 0 }

// likelihood is the chance that a field is set. Without it nearly every request would fail at its first check.
func likelihood(field protoreflect.FieldDescriptor) float64 {
	switch field.Name() {
	case "project_id", "key", "keys", "mutations", "mode", "properties", "kind", "name", "property", "op", "value", "values",
		"filters", "transaction", "nested_query", "aggregations", "query_string", "allow_literals", "paths":
		return 0.97
	case "database_id", "meaning", "exclude_from_indexes", "conflict_resolution_strategy", "find_nearest", "partition_id":
		return 0.04
	}
	return 0.2
}

func (m *monkey) fill(message protoreflect.Message, depth int) {
	switch typed := message.Interface().(type) {
	case *pb.Key:
		if !m.rarely() {
			typed.Path = m.path()
			return
		}
	case *timestamppb.Timestamp:
		if m.IntN(4) > 0 {
			typed.Seconds = m.process.Wall().Unix()
			return
		}
	}
	if depth > 8 {
		return
	}
	all := message.Descriptor().Fields()
	for i := range all.Len() {
		field := all.Get(i)
		if choice := field.ContainingOneof(); choice == nil {
			if m.Float64() < likelihood(field) {
				m.set(message, field, depth)
			}
		} else if optional := choice.Name() == "conflict_detection_strategy" || choice.Name() == "transaction_selector"; choice.Fields().Get(0) == field && !m.rarely() && (!optional || m.IntN(3) == 0) {
			m.set(message, choice.Fields().Get(m.IntN(choice.Fields().Len())), depth)
		}
	}
}

func (m *monkey) path() (path []*pb.Key_PathElement) {
	for range 1 + m.IntN(2) {
		path = append(path, named(oneOf(m, "a", "b", "c")))
	}
	if m.IntN(5) == 0 {
		path[len(path)-1].IdType = nil
	}
	return path
}

func (m *monkey) set(message protoreflect.Message, field protoreflect.FieldDescriptor, depth int) {
	switch {
	case field.IsMap():
		entries, n := message.Mutable(field).Map(), m.IntN(3)
		for ; n > 0; n-- {
			entries.Set(protoreflect.ValueOfString(m.text("name")).MapKey(), m.value(field.MapValue(), entries.NewValue(), depth))
		}
	case field.IsList():
		list, n := message.Mutable(field).List(), oneOf(m, 1, 1, 1, 2, 3)
		for ; n > 0; n-- {
			list.Append(m.value(field, list.NewElement(), depth))
		}
	default:
		message.Set(field, m.value(field, message.NewField(field), depth))
	}
}

func (m *monkey) value(field protoreflect.FieldDescriptor, empty protoreflect.Value, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		m.fill(empty.Message(), depth+1)
		return empty
	case protoreflect.EnumKind:
		known := field.Enum().Values()
		if !m.rarely() {
			return protoreflect.ValueOfEnum(known.Get(m.IntN(known.Len())).Number())
		}
		return protoreflect.ValueOfEnum(oneOf[protoreflect.EnumNumber](m, -1, 99))
	case protoreflect.StringKind:
		if field.ContainingMessage().Name() == "KindExpression" {
			return protoreflect.ValueOf(m.text("kind"))
		}
		return protoreflect.ValueOf(m.text(field.Name()))
	case protoreflect.BytesKind:
		if strings.HasSuffix(string(field.Name()), "transaction") {
			return protoreflect.ValueOf(m.recent(m.handles))
		}
		return protoreflect.ValueOf(m.recent(m.cursors))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(m.IntN(4) > 0)
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(oneOf(m, 0, 1, 1.5, -90, math.MaxFloat64, math.NaN(), math.Inf(-1)))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(oneOf[int32](m, 0, 1, 1, 2, 7, 15, 18, 20, 31, -1, math.MaxInt32, math.MinInt32))
	default:
		return protoreflect.ValueOf(oneOf[int64](m, 0, 0, 1, 2, -1, 1<<52+5, math.MaxInt64, math.MinInt64))
	}
}

func (m *monkey) text(field protoreflect.Name) string {
	switch {
	case m.rarely():
		return oneOf(m, "", "\x00", "__x__", "`", "a..b", "é", "(default)", strings.Repeat("x", 1501))
	case field == "project_id":
		return project
	case field == "kind":
		return oneOf(m, kind, kind, kind, kind, kind, "__kind__", "__namespace__", "__property__", "__entity_group__")
	case field == "query_string":
		return oneOf(m, "SELECT * FROM K WHERE a > 1 LIMIT 2", "SELECT a, b FROM K WHERE a = @1 OFFSET @a", "SELECT COUNT(*) FROM K", "SELECT __key__")
	}
	return oneOf(m, "a", "a", "a", "a", "b", "b", "a.b", "__key__")
}

// recent returns one of the latest values, at times cut short or with a byte changed.
func (m *monkey) recent(seen [][]byte) []byte {
	if len(seen) == 0 {
		return nil
	}
	b := slices.Clone(oneOf(m, seen[max(0, len(seen)-4):]...))
	switch damage := m.IntN(8); {
	case len(b) == 0:
	case damage == 0:
		b = b[:m.IntN(len(b))]
	case damage == 1:
		b[m.IntN(len(b))] = byte(m.Uint32())
	}
	return b
}
