package query

import (
	"fmt"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// shape is a query over the entities that record makes. It stands in tests and in benchmarks.
type shape struct {
	name string
	q    *pb.Query
	// indexes is the plan, as explain gives it.
	indexes string
	// entries and entities bound what a run reads, whatever the number of records.
	entries, entities int64
}

var shapeIndexes = defineAll("A team -time", "A colour -time", "A ancestor score")

// record puts a hundred entities in each group.
func record(i int) *pb.Entity {
	return qt.Entity(key("Group", i/100+1, "A", i+1), qt.Props{
		"time": i, "team": i % 10, "colour": i % 3, "score": i * 7919 % 1009, "flag": i%2 == 0, "body": qt.Unindexed(strings.Repeat("x", 200)),
	})
}

func shapes() []shape {
	team, colour, flag := qt.Where("team", "=", 4), qt.Where("colour", "=", 1), qt.Where("flag", "=", true)
	under := qt.Where("__key__", "under", key("Group", 7))
	ten := func(filter *pb.Filter, orders ...string) *pb.Query {
		return limit(qt.Select("A", filter, orders...), 10)
	}
	return []shape{
		{"kind", ten(nil), "(__name__ ASC)", 11, 10},
		{"kindless", limit(qt.Select("", nil), 10), "(__name__ ASC)", 0, 11},
		{"key-descending", ten(nil, "-__key__"), "(__name__ ASC)", 11, 10},
		{"keys-only", qt.Project(ten(team), "__key__"), "(team ASC, __name__ ASC)", 11, 0},
		{"equality", ten(team), "(team ASC, __name__ ASC)", 11, 10},
		{"range", ten(qt.Where("time", ">", 1500)), "(time ASC, __name__ ASC)", 11, 10},
		{"range-scattered", ten(qt.Where("score", ">", 500)), "(score ASC, __name__ ASC)", 11, 10},
		{"not-equal", ten(qt.Where("team", "!=", 0)), "(team ASC, __name__ ASC)", 12, 10},
		{"newest-ten", ten(nil, "-time"), "(time ASC, __name__ ASC)", 12, 10},
		{"descending-ties", ten(nil, "-flag"), "(flag ASC, __name__ ASC)", 28, 10},
		{"newest-ten-of-team", ten(team, "-time"), "(team ASC, time DESC, __name__ ASC)", 11, 10},
		{"composite-backwards", ten(team, "time"), "(team ASC, time DESC, __name__ ASC)", 12, 10},
		{"newest-ten-no-composite", ten(flag, "-time"), "(time ASC, __name__ ASC)", 1030, 22},
		{"zigzag", ten(qt.And(team, colour)), "(colour ASC, __name__ ASC) (team ASC, __name__ ASC)", 77, 10},
		{"zigzag-composites", ten(qt.And(team, colour), "-time"), "(team ASC, time DESC, __name__ ASC) (colour ASC, time DESC, __name__ ASC)", 77, 10},
		{"union", ten(qt.Or(team, colour)), "(team ASC, __name__ ASC) (colour ASC, __name__ ASC)", 14, 10},
		{"in-ordered", ten(qt.Where("team", "in", upTo(3)), "-time"), "(team ASC, time DESC, __name__ ASC)", 13, 23},
		{"projection", qt.Project(ten(team, "-time"), "time"), "(team ASC, time DESC, __name__ ASC)", 11, 0},
		{"distinct", qt.Distinct(qt.Project(ten(nil), "team"), "team"), "(team ASC, __name__ ASC)", 10, 0},
		{"two-orders-no-composite", ten(nil, "-time", "score"), "(time ASC, __name__ ASC)", 12, 21},
		{"ancestor", ten(under), "(__name__ ASC)", 11, 10},
		{"ancestor-composite", ten(under, "score"), "(score ASC, __name__ ASC)", 11, 10},
		{"ancestor-sorted", ten(under, "-time"), "(__name__ ASC)", 100, 110},
		{"ancestor-no-match", ten(qt.And(under, flag, qt.Where("team", "=", 3))), "(flag ASC, __name__ ASC) (team ASC, __name__ ASC)", 22, 0},
		{"kinds", qt.Select("__kind__", nil), "(__name__ ASC)", 1, 0},
		{"properties", qt.Select("__property__", nil), "(__name__ ASC)", 5, 0},
	}
}

func (s *store) putRecords(n int) {
	for start := 0; start < n; start += 1000 {
		var records []*pb.Entity
		for i := start; i < min(n, start+1000); i++ {
			records = append(records, record(i))
		}
		s.put(records...)
	}
}

func indexesUsed(m *pb.ExplainMetrics) string {
	var used []string
	for _, u := range m.PlanSummary.IndexesUsed {
		used = append(used, u.Fields["properties"].GetStringValue())
	}
	return strings.Join(used, " ")
}

func TestPlansReadLittle(t *testing.T) {
	s := newStore(shapeIndexes)
	s.putRecords(3000)
	for _, c := range shapes() {
		batch, stats := s.run(c.q)
		if stats.IndexEntries > c.entries || stats.Entities > c.entities {
			t.Errorf("%s read %d entries and %d entities, want at most %d and %d", c.name, stats.IndexEntries, stats.Entities, c.entries, c.entities)
		}
		q := must(Compile(partition, c.q, nil))
		planned, ran := q.Explain(s.source()), q.Analysis(stats, Work{}.Plus(stats, 0))
		if indexesUsed(planned) != c.indexes || indexesUsed(ran) != c.indexes {
			t.Errorf("%s planned %s and used %s, want %s", c.name, indexesUsed(planned), indexesUsed(ran), c.indexes)
		}
		scanned := ran.ExecutionStats.DebugStats.Fields["index_entries_scanned"].GetStringValue()
		if ran.ExecutionStats.ResultsReturned != int64(len(batch.EntityResults)) || scanned != fmt.Sprint(stats.IndexEntries) {
			t.Errorf("%s explains itself as %v", c.name, ran)
		}
	}
	_, stats, err := must(CompileAggregation(partition, qt.Over(qt.Select("A", qt.Where("team", "=", 4)), "count"))).Run(t.Context(), s.source())
	if err != nil || stats.IndexEntries != 300 || stats.Entities != 0 {
		t.Errorf("a count of 300 read %+v, %v", stats, err)
	}
}

func TestLongArraysAreReadOnceEach(t *testing.T) {
	s := newStore(nil, numbered(3, func(int) qt.Props { return qt.Props{"a": upTo(1000)} })...)
	if batch, stats := s.run(qt.Select("A", nil, "a")); len(batch.EntityResults) != 3 || stats.Entities != 3 {
		t.Errorf("%d results took %d reads", len(batch.EntityResults), stats.Entities)
	}
}

func TestMissingIndexes(t *testing.T) {
	a, b, cRange := qt.Where("a", "=", 1), qt.Where("b", "=", 1), qt.Where("c", ">", 1)
	under, keyRange := qt.Where("__key__", "under", key("A", 1)), qt.Where("__key__", ">", key("A", 1))
	q := func(filter *pb.Filter, orders ...string) *pb.Query { return qt.Select("A", filter, orders...) }
	for _, c := range []struct {
		q              *pb.Query
		declared, want []index.Definition
	}{
		{q: qt.Select("", qt.And(under, keyRange))},
		{q: q(qt.And(b, a, under, keyRange), "a", "__key__")},
		{q: q(cRange, "-c")},
		{q: q(nil, "-c", "__key__")},
		{q: q(nil, "__scatter__")},
		{q: qt.Project(q(cRange), "c")},
		{q: q(qt.Where("a", "in", upTo(3)), "-a")},
		{q: q(qt.And(a, qt.Where("__key__", "=", key("A", 1))), "b")},
		{q(nil, "-__key__"), nil, defineAll("A -__key__")},
		{q(under, "c"), defineAll("A c"), defineAll("A ancestor c")},
		{q(qt.And(b, a, cRange)), nil, defineAll("A a b c")},
		{q(qt.And(b, a, cRange)), defineAll("A -b a -c"), nil},
		{q(qt.And(a, cRange), "c"), defineAll("A a -c", "B a c", "A ancestor a c", "A a b c"), defineAll("A a c")},
		{q(qt.And(a, b), "-c"), defineAll("A a -c", "A b -c __key__"), nil},
		{q(qt.And(a, b), "-c"), defineAll("A a -c"), defineAll("A a b -c")},
		{q(qt.And(a, b, cRange)), defineAll("A a -c", "A b c"), defineAll("A a b c")},
		{q(qt.And(a, under), "c"), defineAll("A ancestor c", "A a c"), nil},
		{q(qt.And(a, qt.Where("a", ">", 0))), nil, defineAll("A a a")},
		{q(qt.Or(a, b), "c"), nil, defineAll("A a c", "A b c")},
		{q(qt.Where("a", "in", upTo(3)), "c"), nil, defineAll("A a c")},
		{q(qt.And(a, qt.Where("c", "!=", 1))), nil, defineAll("A a c")},
		{qt.Distinct(qt.Project(q(a), "z", "y", "x"), "z"), defineAll("A a x y z"), defineAll("A a z x y")},
		{qt.Distinct(qt.Project(q(a), "z", "y", "x"), "z"), defineAll("A a z -y x"), nil},
		{qt.Project(q(keyRange), "x"), nil, defineAll("A __key__ x")},
	} {
		got, want := MissingIndexError(must(Compile(partition, c.q, nil)).MissingIndexes(c.declared)), MissingIndexError(c.want)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%v\nwith %v\ngot %v\nwant %v", c.q, c.declared, got, want)
		}
	}
	got := MissingIndexError(must(CompileAggregation(partition, qt.Over(q(qt.And(a, under), "-c"), "sum n"))).MissingIndexes(nil))
	want := "no matching index found. recommended index is:\n- kind: A\n  ancestor: yes\n  properties:\n  - name: a\n  - name: c\n    direction: desc\n  - name: n\n"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

func TestRecommendedIndexesSuffice(t *testing.T) {
	g := qt.NewGenerator(project, 1)
	for range 3000 {
		sent := g.Aggregation()
		a := must(CompileAggregation(partition, sent))
		recommended := a.MissingIndexes(nil)
		for _, d := range recommended {
			check(d.Validate())
		}
		if still := a.MissingIndexes(recommended); still != nil {
			t.Fatalf("%v\nwith %v still lacks %v", sent, recommended, still)
		}
	}
}

func TestAProjectedArrayIsReadOnce(t *testing.T) {
	s := newStore(nil, numbered(3, func(id int) qt.Props { return qt.Props{"a": upTo(100), "b": -id, "c": id} })...)
	q := qt.Select("A", nil, "a", "b")
	q.Projection = []*pb.Projection{{Property: &pb.PropertyReference{Name: "a"}}, {Property: &pb.PropertyReference{Name: "b"}}}
	batch, stats := s.run(q)
	if len(batch.EntityResults) != 300 || stats.Entities != 3 {
		t.Fatalf("%d results took %d reads", len(batch.EntityResults), stats.Entities)
	}
	for i, result := range batch.EntityResults {
		if got := result.Entity.Properties; got["a"].GetIntegerValue() != int64(i/3) || got["b"].GetIntegerValue() != int64(i%3-3) {
			t.Fatalf("result %d is %v", i, got)
		}
	}
}
