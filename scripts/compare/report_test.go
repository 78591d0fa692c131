package main

import (
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/bench"
)

func TestTableGivesMediansAndRatios(t *testing.T) {
	rates := func(operations ...int) (samples []sample) {
		for _, n := range operations {
			result := bench.Result{Operations: n, Elapsed: time.Second, P50: time.Millisecond, P99: 2 * time.Millisecond}
			samples = append(samples, sample{Result: result, serverCPU: time.Duration(n) * 7 * time.Microsecond, memory: 3 << 20, records: 9})
		}
		return samples
	}
	got := table(
		[]bench.Workload{{Name: "w", About: "work", Clients: 4}},
		[]system{{name: "a"}, {name: "b"}, {name: "c"}},
		map[cell][]sample{{"w", "a"}: rates(9000, 100, 500), {"w", "b"}: rates(100, 300)},
	)
	for _, want := range []string{
		"| w: work, 4 at a time | a | 500 |  | 1.00 | 2.00 | 7 | 0 | 0.0% | 3 | 0 | 9 |\n",
		"|  | b | 200 | 2.50 | 1.00 |",
		"|  | c | unsupported |  |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the table lacks %q:\n%s", want, got)
		}
	}
}
