package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/kindred-db/kindred/internal/client/bench"
)

// report is everything that one invocation measured. It is what --json writes.
type report struct {
	Method method
	Rows   []row
}

type method struct {
	Machine                  string
	Runs, Records            int
	Seconds                  float64
	SyncDelayMS, LinkDelayMS float64
	// HistorySeconds is zero if each store kept its default.
	HistorySeconds float64
	Stores         []storeVersion
}

type storeVersion struct{ Name, Version string }

// row is one workload on one store. Its figures are medians over the runs, but
// Conflicts, Refusals and Elections, which are sums so that none is hidden.
type row struct {
	Workload, About, Store string
	Clients, Writers       int
	Probe, Contended       bool
	PerSecond              float64
	// SpreadPercent is the fastest run less the slowest, as a share of the median.
	SpreadPercent float64
	// Ratio is the throughput of the store Subject over this one's, if both ran.
	Subject                    string  `json:",omitempty"`
	Ratio                      float64 `json:",omitempty"`
	P50MS, P99MS               float64
	ServerMicros, ClientMicros float64
	// ExtraMicros is ServerMicros less that of the server that does nothing, if it ran.
	ExtraMicros                    *float64 `json:",omitempty"`
	ConflictPercent                float64
	MemoryMiB, DiskMiB, Records    float64
	WritesBesidePerSecond          float64
	Conflicts, Refusals, Elections int
}

func machine(ctx context.Context) string {
	model := "an unknown processor"
	if info, err := cpu.InfoWithContext(ctx); err == nil && len(info) > 0 {
		model = info[0].ModelName
	}
	return fmt.Sprintf("%d cores of %s (%s/%s)", runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH)
}

func describe(ctx context.Context, o options, systems []system) method {
	m := method{
		Machine: machine(ctx),
		Runs:    o.runs, Records: o.records, Seconds: o.duration.Seconds(),
		SyncDelayMS: in(o.syncDelay, time.Millisecond), LinkDelayMS: in(o.linkDelay, time.Millisecond),
	}
	if o.briefHistory {
		m.HistorySeconds = briefHistory.Seconds()
	}
	for _, s := range systems {
		m.Stores = append(m.Stores, storeVersion{s.name, s.version})
	}
	return m
}

func in(d, unit time.Duration) float64 { return float64(d) / float64(unit) }

func sorted(samples []sample, figure func(sample) float64) (values []float64) {
	for _, s := range samples {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	return values
}

func median(samples []sample, figure func(sample) float64) float64 {
	values := sorted(samples, figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// summarize makes a row for each workload and each system that supports it.
func summarize(workloads []bench.Workload, systems []system, samples map[cell][]sample) (rows []row) {
	for _, w := range workloads {
		for _, s := range systems {
			got := samples[cell{w.Name, s.name}]
			if len(got) == 0 {
				continue
			}
			r := figures(got)
			r.Workload, r.About, r.Store, r.Clients, r.Writers, r.Probe = w.Name, w.About, s.name, w.Clients, w.Writers, w.Probe
			r.Contended = w.Contended
			if subject := samples[cell{w.Name, s.subject}]; len(subject) > 0 {
				r.Subject, r.Ratio = s.subject, median(subject, sample.PerSecond)/r.PerSecond
			}
			if nothing := samples[cell{w.Name, nothingName}]; len(nothing) > 0 && !s.forgets && s.name != emulatorName {
				r.ExtraMicros = new(r.ServerMicros - median(nothing, sample.serverMicros))
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func figures(got []sample) row {
	r := row{
		PerSecond:             median(got, sample.PerSecond),
		P50MS:                 median(got, func(s sample) float64 { return in(s.P50, time.Millisecond) }),
		P99MS:                 median(got, func(s sample) float64 { return in(s.P99, time.Millisecond) }),
		ServerMicros:          median(got, sample.serverMicros),
		ClientMicros:          median(got, func(s sample) float64 { return in(s.clientCPU, time.Microsecond) / float64(s.Operations) }),
		ConflictPercent:       median(got, func(s sample) float64 { return 100 * float64(s.Conflicts) / float64(s.Conflicts+s.Operations) }),
		MemoryMiB:             median(got, func(s sample) float64 { return float64(s.memory) / (1 << 20) }),
		DiskMiB:               median(got, func(s sample) float64 { return float64(s.disk) / (1 << 20) }),
		Records:               median(got, func(s sample) float64 { return float64(s.records) }),
		WritesBesidePerSecond: median(got, func(s sample) float64 { return float64(s.WritesBeside) / s.Elapsed.Seconds() }),
	}
	rates := sorted(got, sample.PerSecond)
	r.SpreadPercent = 100 * (rates[len(rates)-1] - rates[0]) / r.PerSecond
	for _, s := range got {
		r.Conflicts += s.Conflicts
		r.Refusals += s.Refusals
		r.Elections += s.elections
	}
	return r
}
