package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/kindred-db/kindred/internal/bench"
)

// method says what was measured, on what, and how.
func method(ctx context.Context, o options, systems []system) string {
	model := "an unknown processor"
	if info, err := cpu.InfoWithContext(ctx); err == nil && len(info) > 0 {
		model = info[0].ModelName
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Three processes and the client share %d cores of %s (%s/%s), over loopback, with fsync on.\n",
		runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH)
	fmt.Fprintf(&b, "Each figure is the median of %d runs of %v, with %d records preloaded.\n", o.runs, o.duration, o.records)
	b.WriteString("Latency is that of a call. Server time, memory and disk are sums over the three, and records add up from row to row.\n\n")
	for _, s := range systems {
		fmt.Fprintf(&b, "- %s: %s\n", s.name, s.version)
	}
	return b.String()
}

func median(samples []sample, figure func(sample) float64) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func in(d, unit time.Duration) float64 { return float64(d) / float64(unit) }

var columns = []struct {
	heading, format string
	figure          func(sample) float64
}{
	{"p50 ms", "%.2f", func(s sample) float64 { return in(s.P50, time.Millisecond) }},
	{"p99 ms", "%.2f", func(s sample) float64 { return in(s.P99, time.Millisecond) }},
	{"Server µs/op", "%.0f", func(s sample) float64 { return in(s.serverCPU, time.Microsecond) / float64(s.Operations) }},
	{"Client µs/op", "%.0f", func(s sample) float64 { return in(s.clientCPU, time.Microsecond) / float64(s.Operations) }},
	{"Conflicts", "%.1f%%", func(s sample) float64 { return 100 * float64(s.Conflicts) / float64(s.Conflicts+s.Operations) }},
	{"Memory MiB", "%.0f", func(s sample) float64 { return float64(s.memory) / (1 << 20) }},
	{"Disk MiB", "%.0f", func(s sample) float64 { return float64(s.disk) / (1 << 20) }},
	{"Records", "%.0f", func(s sample) float64 { return float64(s.records) }},
}

// table has a row for each workload and system. Its ratios are the first system's throughput over the row's.
func table(workloads []bench.Workload, systems []system, samples map[cell][]sample) string {
	var b strings.Builder
	row := func(cells []string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	headings := []string{"Workload", "Store", "Ops/s", systems[0].name + " ÷ store"}
	for _, c := range columns {
		headings = append(headings, c.heading)
	}
	row(headings)
	row(append([]string{"---", "---"}, slices.Repeat([]string{"---:"}, len(headings)-2)...))
	for _, w := range workloads {
		title := fmt.Sprintf("%s: %s, %d at a time", w.Name, w.About, w.Clients)
		base := samples[cell{w.Name, systems[0].name}]
		for i, s := range systems {
			cells := make([]string, len(headings))
			cells[0], cells[1], cells[2], title = title, s.name, "unsupported", ""
			if got := samples[cell{w.Name, s.name}]; len(got) > 0 {
				rate := median(got, sample.PerSecond)
				cells[2] = fmt.Sprintf("%.0f", rate)
				if i > 0 && len(base) > 0 {
					cells[3] = fmt.Sprintf("%.2f", median(base, sample.PerSecond)/rate)
				}
				for j, c := range columns {
					cells[4+j] = fmt.Sprintf(c.format, median(got, c.figure))
				}
			}
			row(cells)
		}
	}
	return b.String()
}
