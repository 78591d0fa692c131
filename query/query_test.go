package query

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func upTo(n int) (values []any) {
	for i := range n {
		values = append(values, i)
	}
	return values
}

func TestInvalidQueries(t *testing.T) {
	where := func(name, op string, v any) *pb.Query { return qt.Select("A", qt.Where(name, op, v)) }
	all := func(filters ...*pb.Filter) *pb.Query { return qt.Select("A", qt.And(filters...)) }
	deep := qt.Where("a", "=", 1)
	for range 5000 {
		deep = qt.And(deep)
	}
	var pairs, ranges, equalities []*pb.Filter
	for i := range 101 {
		pairs = append(pairs, qt.Where("a", "in", upTo(2)))
		ranges = append(ranges, qt.Where(fmt.Sprint("p", i), ">", 1))
		equalities = append(equalities, qt.Where("a", "=", i))
	}
	elsewhere := key("A", 1)
	elsewhere.PartitionId.NamespaceId = "n"
	for _, c := range []struct {
		q    *pb.Query
		want string
	}{
		{nil, "no query"},
		{&pb.Query{Kind: []*pb.KindExpression{{}}}, "The kind is the empty string."},
		{&pb.Query{Kind: []*pb.KindExpression{{Name: "A"}, {Name: "B"}}}, "at most one kind"},
		{&pb.Query{Offset: -1}, "offset is negative"},
		{limit(&pb.Query{}, -1), "limit is negative"},
		{&pb.Query{StartCursor: []byte("nonsense, and long enough")}, "Error parsing protocol message"},
		{qt.Select("A", &pb.Filter{}), "property filter or a composite"},
		{all(), "at least one filter"},
		{all(deep), "nested more than 100"},
		{all(pairs[:60]...), "Too many disjunctions"},
		{all(ranges[:11]...), "at most 10 properties"},
		{all(equalities...), "at most 100 filters"},
		{where("a", "in", upTo(31)), "Too many disjunctions"},
		{where("a", "in", 1), "non-empty array"},
		{where("a", "not in", upTo(11)), "at most 10 values"},
		{where("a", "?", 1), "no known operator"},
		{where("", "=", 1), "empty string"},
		{where("a", "=", []any{1}), "cannot compare with an array"},
		{where("a", "=", qt.Props{"x": 1}), "cannot compare with an entity"},
		{where("a", "=", qt.Unindexed(1)), "excluded from indexes"},
		{where("a", "=", &pb.Value{}), "does not contain a value"},
		{where("a", "=", strings.Repeat("x", 1501)), "longer than 1500 bytes"},
		{where("a", "under", key("A", 1)), "only to __key__"},
		{where("__key__", "=", 1), "__key__ filter value must be a Key"},
		{where("__key__", "=", key("A", nil)), "must not be incomplete"},
		{where("__key__", "=", qt.Key("other", "A", 1)), "mismatched databases"},
		{where("__key__", "under", elsewhere), "The query namespace is '' but ancestor namespace is 'n'."},
		{all(qt.Where("__key__", "under", key("A", 1)), qt.Where("__key__", "under", key("A", 2))), "only one ancestor"},
		{all(qt.Or(qt.Where("__key__", "under", key("A", 1)), qt.Where("a", "=", 1))), "same ancestor"},
		{all(qt.Where("a", "!=", 1), qt.Where("b", "!=", 1)), "Only a single 'NOT_EQUAL' or 'NOT_IN'"},
		{all(qt.Where("a", "not in", upTo(1)), qt.Where("b", "in", upTo(1))), "'NOT_IN' cannot be used"},
		{qt.Select("A", qt.Where("a", ">", 1), "b"), "The first sort property must be the same"},
		{qt.Select("", qt.Where("a", "=", 1)), "kind is required for non-__key__ filters"},
		{qt.Select("", nil, "-__key__"), "kind is required for all orders except __key__ ascending"},
		{qt.Select("__kind__", nil, "-__key__"), "only __key__ filters"},
		{qt.Select("__kind__", qt.Where("__key__", "under", key("__kind__", "A"))), "cannot have an ancestor"},
		{qt.Project(where("a", "=", 1), "a"), "Cannot use projection on a property with an equality filter."},
		{qt.Project(all(ranges[0]), "a", "a"), "Cannot project a property multiple times."},
		{qt.Project(all(ranges[0]), "__scatter__"), "is reserved"},
		{qt.Distinct(qt.Select("A", nil, "a", "b"), "b"), "must come first"},
		{qt.Distinct(qt.Select("A", nil), "__key__"), "is reserved"},
	} {
		if _, err := Compile(partition, c.q, nil); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an invalid argument with %q", err, c.want)
		}
	}
}

func TestInvalidAggregations(t *testing.T) {
	q := qt.Select("A", nil)
	clash := qt.Over(q, "count", "count")
	clash.Aggregations[1].Alias = "property_1"
	for want, a := range map[string]*pb.AggregationQuery{
		"no query":                  nil,
		"at least one aggregation":  qt.Over(q),
		"is 5. Received: 6":         qt.Over(q, "count", "count", "count", "count", "count", "count"),
		"for the property: __key__": qt.Over(q, "sum __key__"),
		"must be a count":           qt.Over(q, "median a"),
		"more than once":            clash,
		"only projected properties": qt.Over(qt.Project(qt.Select("A", nil), "a"), "avg b"),
	} {
		if _, err := CompileAggregation(partition, a); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an invalid argument with %q", err, want)
		}
	}
}

// These answers come from Datastore's documented behaviour, so they check the plain evaluator as well as the engine.
func TestKnownAnswers(t *testing.T) {
	values := []any{[]any{1, 9}, 5, 37.5, 38, nil, "s", true, qt.Unindexed(5), []any{4, 6}}
	entities := numbered(len(values), func(id int) qt.Props { return qt.Props{"a": values[id-1]} })
	s := newStore(nil, entities...)
	for _, c := range []struct {
		q    *pb.Query
		want []int64
	}{
		{qt.Select("A", nil, "a"), []int64{5, 1, 9, 2, 4, 7, 6, 3}},
		{qt.Select("A", nil, "-a"), []int64{3, 6, 7, 4, 1, 9, 2, 5}},
		{qt.Select("A", qt.And(qt.Where("a", ">", 1), qt.Where("a", "<", 9))), []int64{9, 2}},
		{qt.Select("A", qt.And(qt.Where("a", "=", 1), qt.Where("a", "=", 9))), []int64{1}},
		{qt.Select("A", qt.Where("a", "<", 4)), []int64{5, 1}},
		{qt.Select("A", qt.Where("a", "=", 38.0)), nil},
		{qt.Select("A", qt.Where("a", "in", []any{9, 5, 4}), "a"), []int64{9, 2, 1}},
		{qt.Select("A", qt.Where("a", "not in", []any{1, 5, nil, 4, 6})), []int64{1, 4, 7, 6, 3}},
		{qt.Project(qt.Select("A", qt.Where("a", "<=", 9)), "a"), []int64{5, 1, 9, 2, 9, 1}},
	} {
		batch, _ := s.run(c.q)
		wantIDs(t, batch, c.want...)
		if err := qt.NewGenerator(project, 1).Check(entities, c.q, s.runner); err != nil {
			t.Errorf("%v: %v", c.q, err)
		}
	}
}

func (s *store) runner(q *pb.Query) (*pb.QueryResultBatch, error) {
	batch, _ := s.run(q)
	return batch, nil
}

func TestPagingSaysExactlyWhetherThereIsMore(t *testing.T) {
	s, q := newStore(nil, numbered(5, func(int) qt.Props { return nil })...), limit(qt.Select("A", nil), 3)
	first, _ := s.run(q)
	q.StartCursor = first.EndCursor
	second, _ := s.run(q)
	wantIDs(t, first, 1, 2, 3)
	wantIDs(t, second, 4, 5)
	if first.MoreResults != pb.QueryResultBatch_MORE_RESULTS_AFTER_LIMIT || second.MoreResults != pb.QueryResultBatch_NO_MORE_RESULTS {
		t.Errorf("got %v and then %v", first.MoreResults, second.MoreResults)
	}
}

func TestRepliesStayUnderFourMiB(t *testing.T) {
	big := qt.Props{"blob": qt.Unindexed(make([]byte, 1_000_000))}
	s := newStore(nil, numbered(9, func(int) qt.Props { return big })...)
	batch := must(qt.Drain(qt.Select("A", nil), func(q *pb.Query) (*pb.QueryResultBatch, error) {
		batch, _ := s.run(q)
		if size := proto.Size(batch); size >= 4<<20 {
			t.Errorf("a batch has %d bytes", size)
		}
		return batch, nil
	}))
	wantIDs(t, batch, 1, 2, 3, 4, 5, 6, 7, 8, 9)
}

func TestSizeBoundHoldsForTheWorstKeys(t *testing.T) {
	worst := key(slices.Repeat([]any{"A", -1}, 100)...)
	s := newStore(nil, qt.Entity(worst, qt.Props{"k": worst, "n": -1, "u": qt.User("", "")}))
	for _, sent := range []*pb.Query{qt.Select("A", nil), qt.Project(qt.Select("A", nil), "k", "n", "u")} {
		q := must(Compile(partition, sent, nil))
		r := q.newRun(t.Context(), s.source())
		rows := r.feed(1)
		rows.seek(nil)
		payload, _ := rows.payload()
		batch := &pb.QueryResultBatch{EntityResults: []*pb.EntityResult{must(q.result(rows.position(), payload))}}
		if size, bound := proto.Size(batch), q.sizeBound(rows.position(), payload); size > bound {
			t.Errorf("a result takes %d bytes, above its bound of %d", size, bound)
		}
		check(r.close())
	}
}

func TestMask(t *testing.T) {
	s := newStore(nil, qt.Entity(key("A", 1), qt.Props{"a": 1, "b": 2}))
	mask := &pb.PropertyMask{Paths: []string{"b"}}
	batch, _, err := must(Compile(partition, qt.Select("A", qt.Where("a", "=", 1)), mask)).Run(t.Context(), s.source())
	if err != nil || !proto.Equal(batch.EntityResults[0].Entity, qt.Entity(key("A", 1), qt.Props{"b": 2})) {
		t.Errorf("got %v, %v", batch, err)
	}
	if _, err := Compile(partition, qt.Project(qt.Select("A", nil), "a"), mask); !dberr.Is(err, dberr.Invalid) {
		t.Errorf("a mask with a projection gives %v", err)
	}
}

func TestScatterIsAStableSampleInNoKeyOrder(t *testing.T) {
	s := newStore(nil, numbered(200, func(int) qt.Props { return nil })...)
	q := qt.Project(qt.Select("A", nil, "__scatter__"), "__key__")
	sample, _ := s.run(q)
	descents := 0
	for i, r := range sample.EntityResults[1:] {
		if qt.CompareKeys(r.Entity.Key, sample.EntityResults[i].Entity.Key) < 0 {
			descents++
		}
	}
	if n := len(sample.EntityResults); n < 70 || n > 130 || descents < n/4 {
		t.Errorf("the sample has %d of 200 keys, with %d descents", n, descents)
	}
	if first, _ := s.run(limit(q, 1)); !proto.Equal(first.EntityResults[0], sample.EntityResults[0]) {
		t.Errorf("a limit changed the first key")
	}
}

func TestSumsAreExact(t *testing.T) {
	for _, c := range []struct {
		values   []any
		sum, avg any
	}{
		{nil, 0, nil},
		{[]any{1, 2, "three"}, 3, 1.5},
		{[]any{math.MaxInt64, 1, -2}, math.MaxInt64 - 1, float64(math.MaxInt64) / 3},
		{[]any{math.MaxInt64, 1}, 0x1p63, 0x1p62},
		{[]any{1e300, 3, -1e300}, 3.0, 1.0},
		{[]any{math.Inf(1), 1, math.Inf(-1)}, math.NaN(), math.NaN()},
	} {
		s := newStore(nil, numbered(len(c.values), func(id int) qt.Props { return qt.Props{"a": c.values[id-1]} })...)
		batch, _, err := must(CompileAggregation(partition, qt.Over(qt.Select("A", nil), "sum a", "avg a"))).Run(t.Context(), s.source())
		want := &pb.AggregationResult{AggregateProperties: qt.Entity(nil, qt.Props{"property_1": c.sum, "property_2": c.avg}).Properties}
		if err != nil || !proto.Equal(batch.AggregationResults[0], want) {
			t.Errorf("%v gives %v, %v", c.values, batch, err)
		}
	}
}

func TestSumFollowsItsPropertysIndex(t *testing.T) {
	s := newStore(nil, numbered(4, func(id int) qt.Props { return qt.Props{"a": 50 - 10*id} })...)
	batch, stats, err := must(CompileAggregation(partition, qt.Over(limit(qt.Select("A", nil), 2), "sum a"))).Run(t.Context(), s.source())
	check(err)
	if got := batch.AggregationResults[0].AggregateProperties["property_1"].GetIntegerValue(); got != 10+20 || stats.Entities != 0 {
		t.Errorf("the sum of two is %d, from %d entities; want the two least values, from the index alone", got, stats.Entities)
	}
}

// exploding holds an entity whose projection has a hundred thousand million rows.
func exploding() (*store, *pb.Query) {
	return newStore(nil, qt.Entity(key("A", 1), qt.Props{"a": upTo(5000), "b": upTo(5000), "c": upTo(4000)})), qt.Project(qt.Select("A", nil), "a", "b", "c")
}

func TestExplodingProjectionIsProducedLazily(t *testing.T) {
	s, q := exploding()
	q.Offset = 4001
	batch, _ := s.run(limit(q, 1))
	if got := batch.EntityResults[0].Entity.Properties; got["a"].GetIntegerValue() != 0 || got["b"].GetIntegerValue() != 1 || got["c"].GetIntegerValue() != 1 {
		t.Errorf("got %v", got)
	}
}

// expiring is a context that is cancelled after it has been asked a number of times.
type expiring struct {
	context.Context
	left int
}

func (c *expiring) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellationStopsWork(t *testing.T) {
	s, q := exploding()
	if _, _, err := must(CompileAggregation(partition, qt.Over(q, "count"))).Run(&expiring{t.Context(), 10}, s.source()); !errors.Is(err, context.Canceled) {
		t.Errorf("an endless count gives %v", err)
	}
	s = newStore(nil, numbered(1000, func(id int) qt.Props { return qt.Props{"a": id % 2, "b": 1 - id%2} })...)
	q = qt.Select("A", qt.And(qt.Where("a", "=", 1), qt.Where("b", "=", 1)))
	if _, stats, err := must(Compile(partition, q, nil)).Run(&expiring{t.Context(), 1}, s.source()); !errors.Is(err, context.Canceled) || stats.IndexEntries > 100 {
		t.Errorf("a merge with no results gives %v after %d entries", err, stats.IndexEntries)
	}
}

var errDisk = errors.New("the disk failed")

type failingReader struct{ kv.Reader }

func (r failingReader) Iter(lower, upper []byte) kv.Iterator {
	return failingIterator{r.Reader.Iter(lower, upper)}
}

type failingIterator struct{ kv.Iterator }

func (failingIterator) Next() bool   { return false }
func (failingIterator) Close() error { return errDisk }

func TestFailedScanIsNotAShortAnswer(t *testing.T) {
	s := newStore(nil, numbered(3, func(int) qt.Props { return nil })...)
	src := Source{Reader: failingReader{s}}
	if _, _, err := must(Compile(partition, qt.Select("A", nil), nil)).Run(t.Context(), src); !errors.Is(err, errDisk) {
		t.Errorf("one node gives %v", err)
	}
	a := must(CompileAggregation(partition, qt.Over(qt.Select("A", nil), "count")))
	if _, _, err := a.Gather(t.Context(), 2, askParts([]Source{s.source(), src}, a.RunPart)); !errors.Is(err, errDisk) {
		t.Errorf("two nodes give %v", err)
	}
}

func TestPartitionsShareNothing(t *testing.T) {
	s := newStore(nil, qt.Entity(key("A", 1), qt.Props{"a": 1}))
	for _, p := range []entity.Partition{{Project: "p2"}, {Project: project, Database: "d"}} {
		for _, kind := range []string{"A", "", "__namespace__", "__kind__", "__property__"} {
			if batch, _, err := must(Compile(p, qt.Select(kind, nil), nil)).Run(t.Context(), s.source()); err != nil || len(batch.EntityResults) > 0 {
				t.Errorf("kind %q in %v gives %v, %v", kind, p, batch, err)
			}
		}
	}
}
