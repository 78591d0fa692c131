// Package report renders a checked history as one HTML page that needs no other file.
package report

import (
	"cmp"
	_ "embed" // for the page's template
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

//go:embed report.html
var pageText string

var page = template.Must(template.New("report").Funcs(template.FuncMap{"short": short}).Parse(pageText))

// Write renders the page.
func Write(w io.Writer, h *history.History, verdict checker.Verdict) error {
	ops := slices.DeleteFunc(slices.Clone(h.Ops), func(op history.Op) bool { return op.Kind.IsFinal() })
	span := time.Second
	for _, op := range ops {
		span = max(span, op.Complete)
	}
	return page.Execute(w, struct {
		*history.History
		Verdict checker.Verdict
		Plots   []plot
		Kinds   []kindRow
		Errors  []errorRow
	}{h, verdict, []plot{latencyPlot(ops, h.Faults, span), lagPlot(h, span)}, kindRows(ops), errorRows(ops)})
}

// short keeps three digits of a duration.
func short(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// kindRow sums up one kind of operation. The latencies are of those that succeeded.
type kindRow struct {
	Kind                 history.Kind
	OK, Failed, Unknown  int
	Median, P99, Slowest time.Duration
}

func kindRows(ops []history.Op) []kindRow {
	byKind := map[history.Kind][]*history.Op{}
	for i, op := range ops {
		byKind[op.Kind] = append(byKind[op.Kind], &ops[i])
	}
	var rows []kindRow
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		row := kindRow{Kind: kind}
		var latencies []time.Duration
		for _, op := range byKind[kind] {
			switch op.Outcome {
			case history.OK:
				latencies = append(latencies, op.Complete-op.Invoke)
			case history.Failed:
				row.Failed++
			case history.Unknown:
				row.Unknown++
			}
		}
		row.OK = len(latencies)
		if row.OK > 0 {
			slices.Sort(latencies)
			row.Median, row.P99, row.Slowest = latencies[row.OK/2], latencies[row.OK*99/100], latencies[row.OK-1]
		}
		rows = append(rows, row)
	}
	return rows
}

type errorRow struct {
	Code, Example string
	Count         int
}

func errorRows(ops []history.Op) []errorRow {
	var rows []errorRow
	places := map[string]int{}
	for _, op := range ops {
		if code, message, found := strings.Cut(op.Error, ": "); found {
			if _, seen := places[code]; !seen {
				places[code], rows = len(rows), append(rows, errorRow{Code: code, Example: message})
			}
			rows[places[code]].Count++
		}
	}
	slices.SortStableFunc(rows, func(a, b errorRow) int { return cmp.Compare(b.Count, a.Count) })
	return rows
}
