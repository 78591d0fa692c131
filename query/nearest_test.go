package query

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func vectorIndex(id uint64, text string, dimension int) index.Definition {
	return define(id, text).WithVector(index.Vector{Name: "v", Dimension: dimension})
}

func TestAWrongSearchIsRefusedByName(t *testing.T) {
	for _, c := range []struct {
		want  string
		spoil func(*pb.Query, *pb.FindNearest)
	}{
		{"find_nearest.limit", func(_ *pb.Query, f *pb.FindNearest) { f.Limit = nil }},
		{"is 101", func(_ *pb.Query, f *pb.FindNearest) { f.Limit.Value = 101 }},
		{"distance_measure", func(_ *pb.Query, f *pb.FindNearest) { f.DistanceMeasure = 0 }},
		{"distance_measure", func(_ *pb.Query, f *pb.FindNearest) { f.DistanceMeasure = 9 }},
		{"dimension", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector = qt.Vector() }},
		{"is 2049", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector = qt.Vector(make([]float64, 2049)...) }},
		{"dimension 3, but \"v\" is indexed with dimension 2 or 4", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector = qt.Vector(1, 2, 3) }},
		{"query_vector must be a vector", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector = nil }},
		{"meaning 31", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector.Meaning = 0 }},
		{"Element 1", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector = qt.Vector(1, math.NaN()) }},
		{"all zeros", func(_ *pb.Query, f *pb.FindNearest) { f.QueryVector = qt.Vector(0, 0) }},
		{"vector_property", func(_ *pb.Query, f *pb.FindNearest) { f.VectorProperty = nil }},
		{"distance_result_property", func(_ *pb.Query, f *pb.FindNearest) { f.DistanceResultProperty = "__key__" }},
		{"distance_threshold", func(_ *pb.Query, f *pb.FindNearest) { f.DistanceThreshold = wrapperspb.Double(math.NaN()) }},
		{"limit or offset", func(q *pb.Query, _ *pb.FindNearest) { limit(q, 3) }},
		{"distinct_on", func(q *pb.Query, _ *pb.FindNearest) { qt.Distinct(q, "a") }},
		{"needs a kind", func(q *pb.Query, _ *pb.FindNearest) { q.Kind = nil }},
		{"cursor does not match", func(q *pb.Query, _ *pb.FindNearest) {
			q.StartCursor = must(Compile(partition, qt.Select("A", nil), nil)).cursor(nil, sideBefore)
		}},
	} {
		sent := qt.Nearest(qt.Select("A", nil), "v", pb.FindNearest_COSINE, 3, 1, 2)
		c.spoil(sent, sent.FindNearest)
		q, err := Compile(partition, sent, nil)
		if err == nil {
			err = q.CheckDimension([]index.Definition{vectorIndex(1, "A", 2), vectorIndex(2, "A a", 4)})
		}
		if !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a refusal with %q", err, c.want)
		}
	}
}

func gaussian(random *rand.Rand, dimension int) []float64 {
	v := make([]float64, dimension)
	for i := range v {
		v[i] = float64(float32(random.NormFloat64()))
	}
	return v
}

func TestAnIndexedSearchReadsNoEntityAndFewVectors(t *testing.T) {
	const count, dimension = 3000, 32
	random := rand.New(rand.NewPCG(1, 0))
	entities := numbered(count, func(id int) qt.Props {
		return qt.Props{"a": id % 3, "b": id, "v": qt.Vector(gaussian(random, dimension)...)}
	})
	s := newStore([]index.Definition{vectorIndex(1, "A", dimension), vectorIndex(2, "A a b", dimension)}, entities...)
	for _, c := range []struct {
		filter  *pb.Filter
		scanned int64
	}{{nil, count}, {qt.And(qt.Where("a", "=", 1), qt.Where("b", ">", count/2)), count / 6}} {
		q := qt.Nearest(qt.Project(qt.Select("A", c.filter), "__key__"), "v", pb.FindNearest_EUCLIDEAN, 10, gaussian(random, dimension)...)
		batch, stats := s.run(q)
		var want []int64
		for _, e := range qt.Evaluate(entities, q) {
			want = append(want, e.Key.Path[0].GetId())
		}
		wantIDs(t, batch, want...)
		if stats.Entities != 0 || stats.IndexEntries > c.scanned+50 {
			t.Errorf("with the filter %v it read %d entities and %d index entries", c.filter, stats.Entities, stats.IndexEntries)
		}
		if missing := must(Compile(partition, q, nil)).MissingIndexes(s.composites); missing != nil {
			t.Errorf("with the filter %v it wants %v", c.filter, missing)
		}
		counted, _, err := must(CompileAggregation(partition, qt.Over(q, "count"))).Run(t.Context(), s.source())
		if got := counted.GetAggregationResults()[0].AggregateProperties["property_1"].GetIntegerValue(); got != 10 || err != nil {
			t.Errorf("counted %d, %v", got, err)
		}
	}
}

func TestASearchSuggestsItsIndex(t *testing.T) {
	q := qt.Nearest(qt.Select("A", qt.Where("a", "=", 1)), "v", pb.FindNearest_COSINE, 3, 1, 2)
	missing := must(Compile(partition, q, nil)).MissingIndexes([]index.Definition{vectorIndex(1, "A", 2), define(2, "A a b")})
	const want = "- kind: A\n  properties:\n  - name: a\n  - name: __key__\n  - name: v\n    vectorConfig:\n      dimension: 2\n      flat: {}\n"
	if len(missing) != 1 || missing[0].YAML() != want {
		t.Errorf("it wants %v", missing)
	}
}

func BenchmarkSearch(b *testing.B) {
	const count, dimension = 100_000, 768
	random := rand.New(rand.NewPCG(1, 0))
	s := &store{Engine: must(kv.OpenPebble(b.TempDir(), kv.PebbleOptions{})), composites: []index.Definition{vectorIndex(1, "A", dimension)}}
	defer s.Close()
	for id := 1; id <= count; id++ {
		s.put(qt.Entity(key("A", id), qt.Props{"v": qt.Vector(gaussian(random, dimension)...)}))
	}
	for b.Loop() {
		s.run(qt.Nearest(qt.Project(qt.Select("A", nil), "__key__"), "v", pb.FindNearest_COSINE, 10, gaussian(random, dimension)...))
	}
}
