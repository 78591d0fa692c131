package query

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

const defaultSeeds = 12

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many random data sets to query")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first data set")
)

// world is random data, random queries, and indexes that fit those queries well, badly and not at all.
type world struct {
	qt.Generator
	*store
	entities     []*pb.Entity
	queries      []*pb.Query
	aggregations []*pb.AggregationQuery
	// planned counts the sorts of plan that have been made.
	planned map[string]int
}

func newWorld(t *testing.T, seed uint64, planned map[string]int) *world {
	w := &world{Generator: qt.NewGenerator(project, seed), store: newStore(nil), planned: planned}
	if seed%4 == 0 {
		w.Engine = must(kv.OpenPebble(t.TempDir(), kv.PebbleOptions{}))
		t.Cleanup(func() { check(w.Close()) })
	}
	for range 60 {
		w.queries, w.aggregations = append(w.queries, w.Query()), append(w.aggregations, w.Aggregation())
	}
	for i, q := range w.queries {
		w.declare(must(Compile(partition, q, nil)).MissingIndexes(nil))
		w.declare(must(CompileAggregation(partition, w.aggregations[i])).MissingIndexes(nil))
	}
	for range 30 {
		q := w.Search()
		w.queries = append(w.queries, q)
		w.declare(must(Compile(partition, q, nil)).MissingIndexes(nil))
	}
	// Overwriting and deleting must leave the same rows as writing afresh.
	first := w.Entities(70)
	w.put(first...)
	for i, e := range first {
		switch i % 7 {
		case 0:
			w.remove(e.Key)
			continue
		case 1, 2:
			e = &pb.Entity{Key: e.Key, Properties: w.Entity().Properties}
			w.put(e)
		}
		w.entities = append(w.entities, e)
	}
	return w
}

func (w *world) declare(wanted []index.Definition) {
	for _, d := range wanted {
		variant := d
		variant.Properties = slices.Clone(d.Properties)
		switch w.IntN(5) {
		case 0:
			variant.Properties = variant.Properties[min(1, len(d.Properties)-1):]
		case 1:
			variant.Ancestor = !d.Ancestor
		case 2:
			variant.Properties = withColumns(variant.Properties, "b")
		default:
			for i := range variant.Properties {
				variant.Properties[i].Descending = variant.Properties[i].Descending != (w.IntN(4) > 0)
			}
		}
		for _, d := range []index.Definition{d, variant} {
			if d.HasVector() {
				d = d.WithVector(d.Vector)
			}
			d.ID = uint64(len(w.composites))
			w.composites = append(w.composites, d)
		}
	}
}

// source returns a random one of the ways in which a node may see the data.
func (w *world) source(q *Query, anyOrder bool) Source {
	src := Source{Reader: w.Engine}
	switch w.IntN(6) {
	case 0:
	case 1:
		src.Reader, src.EntitiesOnly = entitiesOnly{w.Engine}, true
	default:
		src.Composites = slices.DeleteFunc(slices.Clone(w.composites), func(index.Definition) bool { return w.IntN(2) == 0 })
	}
	if q.nearest != nil {
		for _, p := range q.nearest.plans(src) {
			w.planned[fmt.Sprintf("sketches %t, merged %t, exact %t", p.spans[0].index.HasVector(), len(p.spans) > 1, p.exact)]++
		}
		return src
	}
	for _, p := range q.plans(src, anyOrder) {
		w.planned[fmt.Sprintf("reading %d, fit %d", p.reading, p.fit)]++
		w.planned[fmt.Sprintf("composite %t, merged %t, reading %d", len(p.spans[0].index.Properties) > 1, len(p.spans) > 1, p.reading)]++
	}
	return src
}

func (w *world) sources(q *Query, anyOrder bool) []Source {
	return []Source{w.source(q, anyOrder), w.source(q, anyOrder), w.source(q, anyOrder)}
}

// shrink makes the rare paths common.
func (w *world) shrink(q *Query) {
	if w.IntN(3) > 0 {
		q.budgets = budgets{
			batchRows: 5 + w.IntN(100), batchBytes: 1000 + w.IntN(20000), sortBytes: 500 + w.IntN(20000),
			fewRows: w.IntN(20), tieRows: 1 + w.IntN(4), pageBytes: w.IntN(4000), candidates: 1 + w.IntN(20),
		}
	}
}

// batch runs a query on one node and on three, which must agree exactly.
func (w *world) batch(t *testing.T, sent *pb.Query) (*pb.QueryResultBatch, error) {
	q := must(Compile(partition, sent, nil))
	w.shrink(q)
	batch, _, err := q.Run(t.Context(), w.source(q, false))
	if err != nil {
		return nil, err
	}
	if w.IntN(3) == 0 {
		gathered, _, err := q.Gather(t.Context(), 3, askParts(w.sources(q, false), q.RunPart))
		if err != nil || !proto.Equal(batch, gathered) {
			return nil, fmt.Errorf("one node gives\n%v\nbut three give (error: %w)\n%v", batch, err, gathered)
		}
	}
	return batch, entity.Expand(batch.EntityResults...)
}

func (w *world) aggregate(t *testing.T, sent *pb.AggregationQuery) {
	a, want := must(CompileAggregation(partition, sent)), qt.Aggregate(w.entities, sent)
	w.shrink(a.q)
	sources := w.sources(a.q, a.plain())
	agree := func(batch *pb.AggregationResultBatch, _ Stats, err error) {
		if err != nil || !proto.Equal(batch.AggregationResults[0], want) {
			t.Fatalf("%v\ngives %v, %v\nwant %v", sent, batch, err, want)
		}
	}
	for _, src := range sources {
		agree(a.Run(t.Context(), src))
	}
	agree(a.Gather(t.Context(), len(sources), askParts(sources, a.RunPart)))
}

func TestRandomQueriesAgreeWithThePlainEvaluator(t *testing.T) {
	planned := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed, planned)
			for _, q := range w.queries {
				if err := w.Check(w.entities, q, func(q *pb.Query) (*pb.QueryResultBatch, error) { return w.batch(t, q) }); err != nil {
					t.Fatalf("%v\n%v", q, err)
				}
			}
			for _, a := range w.aggregations {
				w.aggregate(t, a)
			}
		})
	}
	if *seeds < defaultSeeds {
		return
	}
	for _, sort := range []string{"sketches true, merged false, exact true", "sketches true, merged true, exact true", "sketches true, merged false, exact false", "sketches false, merged false, exact true"} {
		if planned[sort] == 0 {
			t.Errorf("no search had %s", sort)
		}
	}
	for _, way := range []reading{forward, backward, backwardByValue, entityRows} {
		wanted := []string{fmt.Sprintf("reading %d, fit %d", way, allColumns)}
		if way != backwardByValue {
			wanted = append(wanted, fmt.Sprintf("reading %d, fit %d", way, firstColumn), fmt.Sprintf("reading %d, fit %d", way, unsorted))
		}
		if way != entityRows {
			wanted = append(wanted, fmt.Sprintf("composite true, merged true, reading %d", way))
		}
		for _, sort := range wanted {
			if planned[sort] == 0 {
				t.Errorf("no plan had %s", sort)
			}
		}
	}
}

// entitiesOnly is a reader that allows only what Source.EntitiesOnly promises to use.
type entitiesOnly struct{ kv.Reader }

func onlyEntities(key []byte) {
	if kv.Space(key[0]) != kv.Entities {
		panic(fmt.Sprintf("read of %q", key))
	}
}

func (entitiesOnly) Get([]byte) ([]byte, bool, error) { panic("Get") }

func (r entitiesOnly) Iter(lower, upper []byte) kv.Iterator {
	onlyEntities(lower)
	onlyEntities(upper)
	return forwardsOnly{r.Reader.Iter(lower, upper)}
}

type forwardsOnly struct{ kv.Iterator }

func (forwardsOnly) Last() bool         { panic("Last") }
func (forwardsOnly) Prev() bool         { panic("Prev") }
func (forwardsOnly) SeekLT([]byte) bool { panic("SeekLT") }
