package main

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/client/bench"
)

func example() report {
	rates := func(operations ...int) (samples []sample) {
		for _, n := range operations {
			result := bench.Result{Operations: n, Refusals: 2, WritesBeside: 40, Elapsed: time.Second, P50: time.Millisecond, P99: 2 * time.Millisecond}
			samples = append(samples, sample{Result: result, serverCPU: time.Duration(n) * 7 * time.Microsecond, memory: 3 << 20, records: 9, elections: n / 9000})
		}
		return samples
	}
	return report{Rows: summarize(
		[]bench.Workload{{Name: "w", About: "a < b", Clients: 4}, {Name: "p", About: "probe", Clients: 1, Writers: 5, Probe: true}},
		[]system{{name: "kindred"}, {name: "etcd", subject: "kindred"}, {name: "mongodb", subject: "kindred"}, {name: "nothing", forgets: true}, {name: "nothing-1", forgets: true, subject: "emulator"}},
		map[cell][]sample{
			{"w", "kindred"}: rates(9000, 100, 500), {"w", "etcd"}: rates(100, 300), {"w", "mongodb"}: rates(1250),
			{"w", "nothing"}:   {{Result: bench.Result{Operations: 1, Elapsed: time.Second}, serverCPU: 2 * time.Microsecond}},
			{"w", "nothing-1"}: rates(7), {"p", "kindred"}: rates(10, 20),
		},
	)}
}

func TestTablesGiveMediansRatiosAndTotals(t *testing.T) {
	got := example().markdown()
	for _, want := range []string{
		"| w: a < b, 4 at a time | kindred | 500 | 1780% |  | 1.00 | 2.00 | 7 | 5 | 0 | 0.0% | 3 | 0 | 9 | 1 |\n",
		"|  | etcd | 200 | 100% | 2.50 | 1.00 | 2.00 | 7 | 5 | 0 | 0.0% | 3 | 0 | 9 |  |\n",
		"|  | nothing-1 | 7 | 0% |  | 1.00 | 2.00 | 7 |  |",
		"| p: probe, 1 at a time, beside 5 writers | kindred | 15 | 67% | 1.00 | 2.00 | 40 | 4 | 3 | 0 |\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %q:\n%s", want, got)
		}
	}
}

func TestEveryFailureUnderContentionIsShown(t *testing.T) {
	run := func(conflicts int) sample {
		return sample{Result: bench.Result{Operations: 100, Conflicts: conflicts, Elapsed: time.Second}}
	}
	got := report{Rows: summarize(
		[]bench.Workload{{Name: "hot", About: "one", Clients: 100, Contended: true}}, []system{{name: "kindred"}},
		map[cell][]sample{{"hot", "kindred"}: {run(0), run(3), run(0)}},
	)}.markdown()
	if want := "| hot: one, 100 at a time | kindred | 100 | 0% |  | 0.00 | 0.00 | 0 | 3 | 0 |\n"; !strings.HasSuffix(got, want) || strings.Count(got, "| hot") != 1 {
		t.Errorf("the report should have only the row %q:\n%s", want, got)
	}
}

func TestCostsAreBlankForWhatABuildCannotRun(t *testing.T) {
	costs := func(micros ...time.Duration) (samples []sample) {
		for _, n := range micros {
			samples = append(samples, sample{Result: bench.Result{Operations: 10}, serverCPU: 10 * n * time.Microsecond})
		}
		return samples
	}
	got := costTable([]bench.Workload{{Name: "w"}}, []build{{label: "old"}, {label: "new", samples: map[cell][]sample{{"w", "kindred"}: costs(9, 2, 4)}}})
	if want := "| Workload | old | new |\n| --- | ---: | ---: |\n| w | | 4 (2 to 9) |\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestChartDrawsALossAsLongAsAnEqualWin(t *testing.T) {
	text, err := chart([]report{example()})
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Rects []struct {
			X     float64 `xml:"x,attr"`
			Width string  `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(text), &svg); err != nil {
		t.Fatal(err)
	}
	win, loss := svg.Rects[len(svg.Rects)-2], svg.Rects[len(svg.Rects)-1]
	if win.Width != loss.Width || math.Signbit(win.X-loss.X) || !strings.Contains(text, "2.50×") || !strings.Contains(text, "0.40×") {
		t.Errorf("2.5 and 0.4 are drawn as %+v and %+v:\n%s", win, loss, text)
	}
	if _, err := chart(nil); err == nil {
		t.Error("a chart of nothing was drawn")
	}
}
