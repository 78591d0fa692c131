package query

import (
	"fmt"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// BenchmarkQuery compiles and runs each shape on Pebble. Choose one size with -bench Query/10000$/.
func BenchmarkQuery(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := benchmarkStore(b, size)
			each := func(name string, run func(Source)) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						snapshot := s.Snapshot()
						run(Source{Reader: snapshot, Composites: s.composites})
						snapshot.Close()
					}
				})
			}
			query := func(q *pb.Query, src Source) (*pb.QueryResultBatch, error) {
				batch, _, err := must(Compile(partition, q, nil)).Run(b.Context(), src)
				return batch, err
			}
			for _, c := range append(shapes(), shape{name: "scatter", q: qt.Project(limit(qt.Select("A", nil, "__scatter__"), 10), "__key__")}) {
				each(c.name, func(src Source) { must(query(c.q, src)) })
			}
			each("full-scan", func(src Source) {
				must(qt.Drain(qt.Select("A", nil), func(q *pb.Query) (*pb.QueryResultBatch, error) {
					batch := must(query(q, src))
					batch.EntityResults = nil // A client that streams keeps none.
					return batch, nil
				}))
			})
			for _, term := range []string{"count", "sum score"} {
				each(term, func(src Source) {
					_, _, err := must(CompileAggregation(partition, qt.Over(qt.Select("A", nil), term))).Run(b.Context(), src)
					check(err)
				})
			}
		})
	}
}

// benchmarkStore reopens the store after filling it, so that every size is read from files and none from the memtable.
func benchmarkStore(b *testing.B, size int) *store {
	dir := b.TempDir()
	s := &store{Engine: must(kv.OpenPebble(dir, kv.PebbleOptions{})), composites: shapeIndexes}
	s.putRecords(size)
	check(s.Close())
	s.Engine = must(kv.OpenPebble(dir, kv.PebbleOptions{}))
	b.Cleanup(func() { check(s.Close()) })
	return s
}
