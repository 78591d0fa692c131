package wide

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
)

func writeHeading(out io.Writer) error {
	heading := "| Feature | Items |"
	for _, unit := range []string{"ms", "µs/item"} {
		for _, name := range transportNames {
			heading += " " + name + " " + unit + " |"
		}
	}
	_, err := fmt.Fprintf(out, "%s\n| --- |%s\n", heading, strings.Repeat(" ---: |", 1+2*len(transportNames)))
	return err
}

func writeRow(out io.Writer, f feature, timings []timing) error {
	var latencies, costs [len(transportNames)]string
	for i, t := range timings {
		latencies[i] = rounded(float64(t.latency) / float64(time.Millisecond))
		costs[i] = rounded(float64(t.cpu) / float64(time.Microsecond) / float64(f.items))
	}
	_, err := fmt.Fprintf(out, "| %s | %d | %s | %s |\n", f.name, f.items, strings.Join(latencies[:], " | "), strings.Join(costs[:], " | "))
	return err
}

// rounded keeps two or three digits, and never uses an exponent.
func rounded(x float64) string {
	return strconv.FormatFloat(x, 'f', 2-int(math.Log10(min(max(x, 1), 100))), 64)
}
