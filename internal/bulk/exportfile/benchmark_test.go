package exportfile

import (
	"iter"
	"runtime"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// BenchmarkMillion writes and reads a million entities of six properties. The
// heap that it reports is the most in use at any of a hundred moments.
func BenchmarkMillion(b *testing.B) {
	const count = 1_000_000
	entity := parse(b, `key{partition_id{project_id:"shop"} path{kind:"Order" id:1}}
		properties{key:"customer" value{key_value{partition_id{project_id:"shop"} path{kind:"Customer" name:"c-1042"}}}}
		properties{key:"placed" value{timestamp_value{seconds:1700000000}}}
		properties{key:"total" value{double_value:129.5}}
		properties{key:"paid" value{boolean_value:true}}
		properties{key:"tags" value{array_value{values{string_value:"gift"} values{string_value:"express"}}}}
		properties{key:"note" value{exclude_from_indexes:true string_value:"%0100d"}}`, 0)

	var peakHeap uint64
	watch := func(n int64) {
		if n%(count/100) == 0 {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			peakHeap = max(peakHeap, stats.HeapInuse)
		}
	}
	report := func(b *testing.B) {
		b.ReportMetric(float64(b.N)*count/b.Elapsed().Seconds(), "entities/s")
		b.ReportMetric(float64(peakHeap)/(1<<20), "peak-heap-MiB")
		peakHeap = 0
	}
	entities := func(yield func(*pb.Entity) bool) {
		for n := int64(1); n <= count; n++ {
			entity.Key.Path[0].IdType = &pb.Key_PathElement_Id{Id: n}
			watch(n)
			if !yield(entity) {
				return
			}
		}
	}

	for name, write := range map[string]func(testing.TB, iter.Seq[*pb.Entity]) string{
		"managed":   func(b testing.TB, all iter.Seq[*pb.Entity]) string { return writeExport(b, Filter{}, all) },
		"jsonlines": writeJSONLines,
	} {
		b.Run(name+"/write", func(b *testing.B) {
			for b.Loop() {
				write(b, entities)
			}
			report(b)
		})
		b.Run(name+"/read", func(b *testing.B) {
			s, err := Open(write(b, entities))
			must(b, err)
			defer s.Close()
			for b.Loop() {
				var n int64
				for _, err := range s.Entities() {
					if err != nil {
						b.Fatal(err)
					}
					n++
					watch(n)
				}
				if n != count {
					b.Fatalf("read %d entities, want %d", n, count)
				}
			}
			report(b)
		})
	}
}
