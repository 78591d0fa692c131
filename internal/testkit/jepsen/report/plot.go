package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// The size of a plot's inside, in the units of report.html's viewBox.
const (
	plotWidth  = 1000
	plotHeight = 220
)

// The vertical scale is logarithmic, and anything beyond it is drawn at its edge.
const (
	floor   = 100 * time.Microsecond
	ceiling = 30 * time.Second
)

// plot is durations against the time of the run, over the fault windows.
type plot struct {
	Title, Caption string
	Windows        []window
	XTicks, YTicks []tickMark
	Series         []*series
	span           time.Duration
}

type window struct {
	history.Fault
	X, Width int
}

type tickMark struct {
	At    int
	Label string
}

// series draws at most one dot a cell, so that the page's size does not follow the history's.
type series struct {
	Name, Class string
	Path        strings.Builder
	drawn       map[[2]int]bool
}

func newPlot(title, caption string, faults []history.Fault, span time.Duration) plot {
	p := plot{Title: title, Caption: caption, span: span}
	for _, f := range faults {
		p.Windows = append(p.Windows, window{f, p.x(f.Start), p.x(f.End) - p.x(f.Start)})
	}
	step := time.Second
	for i := 0; span/step > 12; i++ {
		step = time.Duration(float64(step) * [...]float64{2, 2.5, 2}[i%3])
	}
	for i := range span/step + 1 {
		p.XTicks = append(p.XTicks, tickMark{p.x(i * step), fmt.Sprintf("%.0f s", (i * step).Seconds())})
	}
	for d := floor; d < ceiling; d *= 10 {
		p.YTicks = append(p.YTicks, tickMark{y(d), d.String()})
	}
	return p
}

func (p *plot) x(at time.Duration) int { return int(plotWidth * min(1, float64(at)/float64(p.span))) }

func y(d time.Duration) int {
	height := math.Log(float64(min(max(d, floor), ceiling))/float64(floor)) / math.Log(float64(ceiling/floor))
	return int(plotHeight * (1 - height))
}

func (p *plot) addSeries(name, class string) *series {
	p.Series = append(p.Series, &series{Name: name, Class: class, drawn: map[[2]int]bool{}})
	return p.Series[len(p.Series)-1]
}

func (s *series) dot(x, y int) {
	if cell := [2]int{x / 2, y / 2}; !s.drawn[cell] {
		s.drawn[cell] = true
		fmt.Fprintf(&s.Path, "M%d %dh0", x, y)
	}
}

func latencyPlot(ops []history.Op, faults []history.Fault, span time.Duration) plot {
	p := newPlot("Latency", "Each operation, at the time that it began.", faults, span)
	for _, outcome := range []history.Outcome{history.OK, history.Failed, history.Unknown} {
		s := p.addSeries(string(outcome), string(outcome))
		for _, op := range ops {
			if op.Outcome == outcome {
				s.dot(p.x(op.Invoke), y(op.Complete-op.Invoke))
			}
		}
	}
	return p
}

func lagPlot(h *history.History, span time.Duration) plot {
	const colours = 5
	p := newPlot("Replication lag", "For how long a node's own replica had lacked an acknowledged write. "+
		"Dots on the floor are up to date; a node that does not answer leaves a gap.", h.Faults, span)
	byNode := map[int][]history.Lag{}
	for _, lag := range h.Lags {
		byNode[lag.Node] = append(byNode[lag.Node], lag)
	}
	for i, node := range slices.Sorted(maps.Keys(byNode)) {
		s := p.addSeries(history.NodeName(node), fmt.Sprintf("node%d", i%colours))
		for _, lag := range byNode[node] {
			// Each node has a floor of its own, or the last drawn would hide the others.
			s.dot(p.x(lag.At), min(y(lag.Behind), plotHeight-3-4*(i%colours)))
		}
	}
	return p
}
