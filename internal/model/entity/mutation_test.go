package entity

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func upsert(properties qt.Props) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: qt.Entity(key("K", 1), properties)}}
}

func bare(op operation) *pb.Mutation {
	e := qt.Entity(key("K", 1), nil)
	return [...]*pb.Mutation{
		opUpsert: upsert(nil), opInsert: {Operation: &pb.Mutation_Insert{Insert: e}},
		opUpdate: {Operation: &pb.Mutation_Update{Update: e}}, opDelete: {Operation: &pb.Mutation_Delete{Delete: e.Key}},
	}[op]
}

func based(m *pb.Mutation, version int64) *pb.Mutation {
	m.ConflictDetectionStrategy = &pb.Mutation_BaseVersion{BaseVersion: version}
	return m
}

func masked(m *pb.Mutation, paths ...string) *pb.Mutation {
	m.PropertyMask = &pb.PropertyMask{Paths: paths}
	return m
}

func transformed(m *pb.Mutation, property, operator string, operand any) *pb.Mutation {
	v, t := qt.Value(operand), &pb.PropertyTransform{Property: property}
	switch operator {
	case "now":
		t.TransformType = &pb.PropertyTransform_SetToServerValue{SetToServerValue: pb.PropertyTransform_REQUEST_TIME}
	case "add":
		t.TransformType = &pb.PropertyTransform_Increment{Increment: v}
	case "max":
		t.TransformType = &pb.PropertyTransform_Maximum{Maximum: v}
	case "min":
		t.TransformType = &pb.PropertyTransform_Minimum{Minimum: v}
	case "append":
		t.TransformType = &pb.PropertyTransform_AppendMissingElements{AppendMissingElements: v.GetArrayValue()}
	case "remove":
		t.TransformType = &pb.PropertyTransform_RemoveAllFromArray{RemoveAllFromArray: v.GetArrayValue()}
	}
	m.PropertyTransforms = append(m.PropertyTransforms, t)
	return m
}

func meaning(v any, n int32) *pb.Value {
	value := qt.Value(v)
	value.Meaning = n
	return value
}

func nested(depth int) qt.Props {
	if depth == 0 {
		return qt.Props{"x": 1}
	}
	return qt.Props{"x": nested(depth - 1)}
}

// logged validates a mutation and passes it through a log entry.
func logged(t *testing.T, sent *pb.Mutation) Mutation {
	t.Helper()
	ms, err := partition.Mutations([]*pb.Mutation{sent}, false)
	if err != nil {
		t.Fatal(err)
	}
	r := wire.NewReader(ms[0].Append(nil))
	m := ReadMutation(r)
	if err := r.Done(); err != nil {
		t.Fatal(err)
	}
	return m
}

func stored(t *testing.T, properties qt.Props) *Stored {
	return &Stored{Version: 5, Created: 2, Properties: logged(t, upsert(properties)).Properties()}
}

func wantProperties(t *testing.T, encoded []byte, want qt.Props) {
	t.Helper()
	if got, err := DecodeProperties(encoded); err != nil || !proto.Equal(got, qt.Entity(nil, want)) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestInvalidMutations(t *testing.T) {
	x := func(v any) *pb.Mutation { return upsert(qt.Props{"x": v}) }
	half := qt.Unindexed(make([]byte, 600_000))
	for _, c := range []struct {
		m    *pb.Mutation
		want string
	}{
		{nil, "must be an insert"},
		{&pb.Mutation{Operation: &pb.Mutation_Upsert{}}, "Key path is empty."},
		{&pb.Mutation{Operation: &pb.Mutation_Delete{Delete: key("K", nil)}}, "must not be incomplete"},
		{x(&pb.Value{}), `The value "x" does not contain a value.`},
		{x(strings.Repeat("x", 1501)), `The value of property "x" is longer than 1500 bytes.`},
		{x(qt.Unindexed(make([]byte, 1048488))), "longer than 1048487 bytes"},
		{upsert(qt.Props{"x": half, "y": half}), "entity is too big"},
		{x(slices.Repeat([]any{qt.Unindexed(nil)}, 600_000)), "entity is too big"},
		{x(slices.Repeat([]any{1}, 20001)), "Too many indexed properties"},
		{x(qt.Unindexed([]any{1})), "Exclude from indexes cannot be set on a list value"},
		{x([]any{[]any{}}), "Nested arrays are not allowed"},
		{x(qt.Props{"__y__": 1}), `The property.name "__y__" is reserved.`},
		{x(qt.Props{strings.Repeat("y", 1499): 1}), "dotted name"},
		{upsert(nested(21)), "more than 20 deep"},
		{x(key("K", nil)), "must not be incomplete"},
		{x(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)), "years 1 to 9999"},
		{x(&latlng.LatLng{Latitude: math.NaN()}), "latitude"},
		{x(meaning("text", 15)), "Indexed value has meaning 15."},
		{x([]any{qt.Props{"y": meaning(1, 18)}}), "from a projection"},
		{x(meaning(101, 13)), "meaning 13"},
		{x(meaning(qt.Props{}, 20)), "meaning 20"},
		{x(meaning([]any{1}, 31)), "meaning 31"},
		{based(bare(opInsert), 1), "Cannot insert an entity with a base version greater than zero"},
		{based(bare(opUpdate), 0), "Cannot update an entity with a base version set to zero"},
		{based(bare(opDelete), -1), "negative"},
		{&pb.Mutation{Operation: bare(opUpsert).Operation, ConflictResolutionStrategy: pb.Mutation_FAIL}, "needs a base version"},
		{masked(x(1), "a..b"), "empty string"},
		{masked(x(1), "`a"), "ends inside"},
		{masked(x(1), "a.__b__"), "reserved"},
		{masked(x([]any{}), "x.y"), "inside an array"},
		{transformed(bare(opDelete), "x", "now", nil), "delete cannot have"},
		{transformed(x(1), "x", "add", "one"), "integer or double"},
		{transformed(x(1), "x", "append", slices.Repeat([]any{1}, 501)), "at most 500 transforms"},
	} {
		_, err := partition.Mutations([]*pb.Mutation{c.m}, true)
		wantError(t, err, dberr.Invalid, c.want)
	}
}

func TestValuesAreNormalised(t *testing.T) {
	local, long := key("K", 2), strings.Repeat("x", 2000)
	local.PartitionId = nil
	kept := qt.Props{
		"deep": nested(18), "foreign": qt.Key("other", "__k__", 1), "text": meaning(qt.Unindexed(long), 15),
		"hidden": qt.Unindexed(qt.Props{"long": long}), "vector": meaning(qt.Unindexed([]any{1.0}), 31), "user": qt.User("a", "b"),
	}
	wantProperties(t, stored(t, qt.Props{"key": local, "time": time.Unix(-1, 1999), "kept": kept}).Properties,
		qt.Props{"key": key("K", 2), "time": time.Unix(-1, 1000), "kept": kept})
}

func TestSeveralMutationsOfOneKey(t *testing.T) {
	refused := []string{"insert then insert", "update then insert", "upsert then insert", "delete then update"}
	for first := range opDelete + 1 {
		for second := range opDelete + 1 {
			pair, name := []*pb.Mutation{bare(first), bare(second)}, fmt.Sprint(first, " then ", second)
			_, err := partition.Mutations(pair, true)
			if slices.Contains(refused, name) {
				wantError(t, err, dberr.Invalid, "Cannot "+name)
			} else if err != nil {
				t.Errorf("%s: %v", name, err)
			}
			_, err = partition.Mutations(pair, false)
			wantError(t, err, dberr.Invalid, "non-transactional commit may not")
		}
	}
	_, err := partition.Mutations([]*pb.Mutation{based(bare(opUpsert), 1), bare(opUpsert)}, true)
	wantError(t, err, dberr.Invalid, "same base version")
	ms, err := partition.Mutations([]*pb.Mutation{based(bare(opUpsert), 1), based(bare(opDelete), 1)}, true)
	if err != nil || ms[0].Chained() || !ms[1].Chained() {
		t.Fatalf("got %v, %v", ms, err)
	}
	if effect, err := ms[1].Apply(&Stored{Version: 9}, 0); err != nil || !effect.Changed {
		t.Errorf("a chained mutation checked its base again: %+v, %v", effect, err)
	}
}

func TestApply(t *testing.T) {
	old := stored(t, qt.Props{"a": 1, "b": 2})
	failing := based(bare(opUpsert), 4)
	failing.ConflictResolutionStrategy = pb.Mutation_FAIL
	timed := bare(opUpsert)
	timed.ConflictDetectionStrategy = &pb.Mutation_UpdateTime{UpdateTime: Timestamp(6)}
	for _, c := range []struct {
		m    *pb.Mutation
		old  *Stored
		want string
	}{
		{bare(opInsert), nil, "exists changed"},
		{bare(opInsert), old, "entity already exists: p[K: 1]"},
		{bare(opUpdate), nil, "no entity to update: p[K: 1]"},
		{bare(opUpdate), old, "exists changed"},
		{upsert(qt.Props{"b": 2, "a": 1}), old, "exists"},
		{masked(bare(opUpsert)), old, "exists"},
		{bare(opDelete), old, "changed"},
		{bare(opDelete), nil, ""},
		{based(bare(opUpsert), 5), old, "exists changed"},
		{based(bare(opUpsert), 0), nil, "exists changed"},
		{based(bare(opDelete), 4), old, "exists conflict"},
		{based(bare(opUpdate), 4), nil, "conflict"},
		{timed, old, "exists conflict"},
		{based(bare(opUpsert), 6), old, "Invalid base version, it is greater than the stored version"},
		{failing, old, "the stored version (5) does not match the required base version (4)"},
	} {
		effect, err := logged(t, c.m).Apply(c.old, 0)
		var words []string
		for i, set := range []bool{effect.Exists, effect.Changed, effect.Conflict} {
			if set {
				words = append(words, []string{"exists", "changed", "conflict"}[i])
			}
		}
		if err != nil {
			words = []string{err.Error()}
		}
		if got := strings.Join(words, " "); got != c.want {
			t.Errorf("%v: got %q, want %q", c.m, got, c.want)
		}
	}
	half := qt.Unindexed(make([]byte, 600_000))
	_, err := logged(t, masked(upsert(qt.Props{"y": half}), "y")).Apply(stored(t, qt.Props{"x": half}), 0)
	wantError(t, err, dberr.Invalid, "entity is too big")
}

func TestWithID(t *testing.T) {
	sent := func(k *pb.Key) *pb.Mutation {
		return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: k}}}
	}
	root, child := logged(t, sent(key("K", nil))), logged(t, sent(key("K", 1, "L", nil)))
	if !root.IncompleteRoot() || child.IncompleteRoot() || !child.Incomplete() || child.Key.Root() != EncodeKey(key("K", 1)) {
		t.Errorf("got %+v and %+v", root, child)
	}
	m := child.WithID(1 << 52).WithID(7)
	if m.Key != EncodeKey(key("K", 1, "L", 7)) || m.Incomplete() || !m.Allocated() {
		t.Errorf("got %+v", m)
	}
	_, err := m.Apply(&Stored{Version: 1}, 0)
	wantError(t, err, dberr.Exists, "already in use")
}

func TestMasks(t *testing.T) {
	old := stored(t, qt.Props{"keep": 1, "drop": 1, "a.b": 1, "e": qt.Props{"x": 1, "y": 1, "z": 1}, "flat": 1})
	sent := upsert(qt.Props{"keep": 2, "a.b": 2, "e": qt.Props{"x": 2, "z": 2}, "flat": qt.Props{"x": 2, "y": 2}})
	effect, err := logged(t, masked(sent, "__key__", "drop", "`a.b`", "e.x", "e.y", "flat.x", "none.x")).Apply(old, 0)
	if err != nil {
		t.Fatal(err)
	}
	wantProperties(t, effect.Properties, qt.Props{"keep": 1, "a.b": 2, "e": qt.Props{"x": 2, "z": 1}, "flat": qt.Props{"x": 2}})

	mask, _ := ParseMask(&pb.PropertyMask{Paths: []string{`a\.b`, "e.x", "flat.x", "none"}})
	result, err := old.Result(EncodeKey(key("K", 1)), mask)
	if want := qt.Entity(key("K", 1), qt.Props{"a.b": 1, "e": qt.Props{"x": 1}}); err != nil || !proto.Equal(result.Entity, want) {
		t.Errorf("got %v, %v", result, err)
	}
}

func TestTransforms(t *testing.T) {
	nan := math.NaN()
	for _, c := range []struct {
		old           any
		operator      string
		operand, want any
	}{
		{1, "now", nil, time.UnixMilli(7)},
		{1, "add", 2, 3},
		{1, "add", 0.5, 1.5},
		{"text", "add", 2, 2},
		{qt.Unindexed(1), "add", 2, qt.Unindexed(3)},
		{math.MaxInt64, "add", 1, math.MaxInt64},
		{math.MinInt64, "add", -1, math.MinInt64},
		{3, "max", 3.0, 3},
		{3, "max", 3.5, 3.5},
		{0x1p53, "max", 1<<53 + 1, 1<<53 + 1},
		{3.5, "min", 3, 3},
		{3, "min", 4, 3},
		{3, "min", nan, nan},
		{nan, "max", 3, nan},
		{1, "append", []any{1, 1.0}, []any{1}},
		{[]any{3, nan, nil, "s"}, "append", []any{3.0, nan, nil, []byte("s")}, []any{3, nan, nil, "s", []byte("s")}},
		{[]any{3, qt.Props{"x": 1}, 4, 3.0}, "remove", []any{3, qt.Props{"x": 1.0}}, []any{4}},
		{1, "remove", []any{1}, []any{}},
	} {
		m := logged(t, transformed(masked(bare(opUpsert)), "e.x", c.operator, c.operand))
		effect, err := m.Apply(stored(t, qt.Props{"e": qt.Props{"x": c.old}}), 7999)
		if err != nil {
			t.Fatal(err)
		}
		wantProperties(t, effect.Properties, qt.Props{"e": qt.Props{"x": c.want}})
		result := &pb.Value{ValueType: qt.Value(c.want).ValueType}
		if result.GetArrayValue() != nil {
			result = qt.Value(nil)
		}
		if len(effect.Transforms) != 1 || !proto.Equal(effect.Transforms[0], result) {
			t.Errorf("%v: the result is %v", c, effect.Transforms)
		}
	}
}

func TestResultMarshalsWithoutDecoding(t *testing.T) {
	properties := qt.Props{"a": []any{1, "s"}, "e": qt.Props{"x": 1}}
	s, err := DecodeStored(stored(t, properties).Append(nil))
	if err != nil {
		t.Fatal(err)
	}
	result, _ := s.Result(EncodeKey(key("K", 1)), nil)
	raw, _ := proto.Marshal(result)
	received := new(pb.EntityResult)
	want := &pb.EntityResult{Entity: qt.Entity(key("K", 1), properties), Version: 5, UpdateTime: Timestamp(5), CreateTime: Timestamp(2)}
	if err := proto.Unmarshal(raw, received); err != nil || result.Entity.Properties != nil || !proto.Equal(received, want) {
		t.Errorf("a client gets %v, %v", received, err)
	}
	if err := Expand(result); err != nil || !proto.Equal(result, want) {
		t.Errorf("Expand gives %v, %v", result, err)
	}
}
