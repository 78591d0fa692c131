package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// markdown gives the method, a table that compares the stores, another that does so under contention, and one of Kindred's probes.
func (r report) markdown() string {
	var b strings.Builder
	m := r.Method
	fmt.Fprintf(&b, "The servers and the client share %s, over loopback, with fsync on%s.\n", m.Machine, m.conditions())
	fmt.Fprintf(&b, "Each figure is the median of %d runs of %g s, with %d records preloaded; failures, refusals and elections are totals.\n", m.Runs, m.Seconds, m.Records)
	b.WriteString("Latency is that of a call. Server time, memory and disk are sums over the processes, and records add up from row to row.\n")
	b.WriteString("The spread is the fastest run less the slowest, over the median.\n")
	b.WriteString("A ratio is the throughput of kindred over the row's, or for nothing-1 that of the emulator.\n\n")
	for _, s := range m.Stores {
		fmt.Fprintf(&b, "- %s: %s\n", s.Name, s.Version)
	}
	rate := number("Ops/s", "%.0f", func(r row) float64 { return r.PerSecond })
	spread := number("Spread", "%.0f%%", func(r row) float64 { return r.SpreadPercent })
	latency := []column{
		number("p50 ms", "%.2f", func(r row) float64 { return r.P50MS }),
		number("p99 ms", "%.2f", func(r row) float64 { return r.P99MS }),
	}
	if m.LinkDelayMS > 0 {
		latency = append(latency, number("p50 in round trips", "%.2f", func(r row) float64 { return r.P50MS / (2 * m.LinkDelayMS) }))
	}
	memory := number("Memory MiB", "%.0f", func(r row) float64 { return r.MemoryMiB })
	held := column{"Elections", func(r row) string { return strconv.Itoa(r.Elections) }}.only(func(r row) bool { return r.Store == kindredName })
	ratio := number("Ratio", "%.2f", func(r row) float64 { return r.Ratio }).only(func(r row) bool { return r.Subject != "" })
	server := number("Server µs/op", "%.0f", func(r row) float64 { return r.ServerMicros })
	writeTable(&b, slices.DeleteFunc(slices.Clone(r.Rows), func(r row) bool { return r.Probe || r.Contended }), slices.Concat([]column{rate, spread, ratio}, latency, []column{
		server,
		number("Above nothing", "%.0f", func(r row) float64 { return *r.ExtraMicros }).only(func(r row) bool { return r.ExtraMicros != nil }),
		number("Client µs/op", "%.0f", func(r row) float64 { return r.ClientMicros }),
		number("Conflicts", "%.1f%%", func(r row) float64 { return r.ConflictPercent }),
		memory,
		number("Disk MiB", "%.0f", func(r row) float64 { return r.DiskMiB }),
		number("Records", "%.0f", func(r row) float64 { return r.Records }),
		held,
	}))
	writeTable(&b, slices.DeleteFunc(slices.Clone(r.Rows), func(r row) bool { return !r.Contended }), slices.Concat([]column{rate, spread, ratio}, latency, []column{
		server,
		{"Failures", func(r row) string { return strconv.Itoa(r.Conflicts) }},
		held,
	}))
	writeTable(&b, slices.DeleteFunc(slices.Clone(r.Rows), func(r row) bool { return !r.Probe }), slices.Concat([]column{rate, spread}, latency, []column{
		number("Inserts/s beside", "%.0f", func(r row) float64 { return r.WritesBesidePerSecond }).only(func(r row) bool { return r.Writers > 0 }),
		{"Refusals", func(r row) string { return strconv.Itoa(r.Refusals) }},
		memory,
		held,
	}))
	return b.String()
}

// conditions continues a sentence with what was slowed down, if anything.
func (m method) conditions() (text string) {
	if m.HistorySeconds > 0 {
		text += fmt.Sprintf(", history kept for %g s", m.HistorySeconds)
	}
	if m.SyncDelayMS > 0 {
		text += fmt.Sprintf(", %g ms added to each sync", m.SyncDelayMS)
	}
	if m.LinkDelayMS > 0 {
		text += fmt.Sprintf(", %g ms between nodes each way", m.LinkDelayMS)
	}
	return text
}

type column struct {
	heading string
	text    func(row) string
}

func number(heading, format string, figure func(row) float64) column {
	return column{heading, func(r row) string { return fmt.Sprintf(format, figure(r)) }}
}

// only leaves the column blank in the rows where it means nothing.
func (c column) only(applies func(row) bool) column {
	return column{c.heading, func(r row) string {
		if applies(r) {
			return c.text(r)
		}
		return ""
	}}
}

func writeTable(b *strings.Builder, rows []row, columns []column) {
	if len(rows) == 0 {
		return
	}
	b.WriteString("\n| Workload | Store |")
	for _, c := range columns {
		fmt.Fprintf(b, " %s |", c.heading)
	}
	fmt.Fprintf(b, "\n| --- | --- |%s\n", strings.Repeat(" ---: |", len(columns)))
	for i, r := range rows {
		var title string
		if i == 0 || rows[i-1].Workload != r.Workload {
			title = fmt.Sprintf("%s: %s, %d at a time", r.Workload, r.About, r.Clients)
			if r.Writers > 0 {
				title += fmt.Sprintf(", beside %d writers", r.Writers)
			}
		}
		fmt.Fprintf(b, "| %s | %s |", title, r.Store)
		for _, c := range columns {
			fmt.Fprintf(b, " %s |", c.text(r))
		}
		b.WriteString("\n")
	}
}
