package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth          = 820
	plotLeft, plotRight = 290.0, 760.0
	margin              = 20
	barPitch            = 15
	groupGap            = 13
)

// series is the bars for one store.
type series struct{ store, label, colour string }

var peers = []series{{"etcd", "against etcd", "#2a78c2"}, {"mongodb", "against MongoDB", "#e08a1e"}}

// chartFiles draws the results that --json wrote.
func chartFiles(out io.Writer, paths []string) error {
	reports := make([]report, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &reports[i]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	svg, err := chart(reports)
	if err == nil {
		_, err = io.WriteString(out, svg)
	}
	return err
}

func seriesOf(r row) int {
	return slices.IndexFunc(peers, func(s series) bool { return s.store == r.Store })
}

// canvas has a logarithmic scale, on which a loss is as long as an equal win.
type canvas struct {
	strings.Builder
	// low and high are the powers of two at the ends of the scale.
	low, high float64
	y         int
}

func (c *canvas) x(ratio float64) float64 {
	return plotLeft + (math.Log2(ratio)-c.low)/(c.high-c.low)*(plotRight-plotLeft)
}

func (c *canvas) text(x float64, y int, class, text string) {
	fmt.Fprintf(c, "<text x=\"%.1f\" y=\"%d\" class=%q>%s</text>\n", x, y, class, html.EscapeString(text))
}

func (c *canvas) box(x float64, y int, width float64, colour string) {
	fmt.Fprintf(c, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=%q/>\n", x, y, width, barPitch-3, colour)
}

// chart draws Kindred's throughput over each peer's, with a panel for each report.
func chart(reports []report) (string, error) {
	c := &canvas{low: -1, high: 2, y: 70}
	panels := make([][]row, len(reports))
	for i, r := range reports {
		for _, row := range r.Rows {
			if row.Ratio > 0 && seriesOf(row) >= 0 {
				panels[i] = append(panels[i], row)
				// The low end leaves room for the bar's label.
				c.low, c.high = min(c.low, math.Floor(math.Log2(row.Ratio)-0.5)), max(c.high, math.Ceil(math.Log2(row.Ratio)))
			}
		}
	}
	if len(slices.Concat(panels...)) == 0 {
		return "", errors.New("give chart files from --json that compare kindred with etcd or mongodb")
	}
	const title = "Kindred's throughput as a multiple of each store's"
	c.text(margin, 32, "title", title)
	for i, s := range peers {
		x := float64(margin + 120*i)
		c.box(x, 46, barPitch-3, s.colour)
		c.text(x+18, 56, "", s.label)
	}
	c.text(chartWidth-margin, 56, "faint end", "Logarithmic scale. Right of 1×, Kindred is faster.")
	for i, rows := range panels {
		if len(rows) > 0 {
			c.panel("Three processes, fsync on"+reports[i].Method.conditions(), rows)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%s</title>
<style>
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 17px } .title, .strong { font-weight: 600 } .faint { fill: #59636e; font-size: 11px }
.end { text-anchor: end } .middle { text-anchor: middle }
.value { font-size: 11px; stroke: #fff; stroke-width: 3px; paint-order: stroke }
</style>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%s</svg>
`, chartWidth, c.y+margin/2, title, c.String()), nil
}

func (c *canvas) panel(heading string, rows []row) {
	var groups [][]row
	for i, r := range rows {
		if i == 0 || rows[i-1].Workload != r.Workload {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	pitch := len(peers)*barPitch + groupGap
	c.text(margin, c.y+24, "strong", heading)
	c.y += 48
	for power := c.low; power <= c.high; power++ {
		ratio, colour := math.Exp2(power), "#e1e4e8"
		if ratio == 1 {
			colour = "#59636e"
		}
		c.text(c.x(ratio), c.y-6, "faint middle", fmt.Sprintf("%g×", ratio))
		fmt.Fprintf(c, "<path d=\"M%.1f %dv%d\" stroke=%q/>\n", c.x(ratio), c.y, len(groups)*pitch, colour)
	}
	for _, group := range groups {
		top := c.y + groupGap/2
		c.text(margin, top+12, "", group[0].Workload)
		c.text(margin, top+26, "faint", fmt.Sprintf("%s, %d at a time", group[0].About, group[0].Clients))
		top += (len(peers) - len(group)) * barPitch / 2
		for i, r := range group {
			c.bar(top+i*barPitch+2, r)
		}
		c.y += pitch
	}
}

func (c *canvas) bar(y int, r row) {
	from, to := c.x(1), c.x(r.Ratio)
	c.box(min(from, to), y, math.Abs(to-from), peers[seriesOf(r)].colour)
	label := fmt.Sprintf("%.2f×", r.Ratio)
	if r.Ratio >= 1 {
		c.text(to+5, y+10, "value", label)
	} else {
		c.text(to-5, y+10, "value end", label)
	}
}
