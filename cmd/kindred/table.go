package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/kindred-db/kindred/internal/bulk"
)

// printTable prints rows in aligned columns. No cell may hold a tab or a line break.
func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printCounts prints a table with a line for each name, between a heading and a closing sentence.
func printCounts(out io.Writer, heading string, counts bulk.Counts, closing string) error {
	var rows [][]string
	if len(counts) > 0 {
		rows = append(rows, []string{heading, "ENTITIES"})
	}
	for _, name := range counts.Names() {
		rows = append(rows, []string{printable(name), fmt.Sprint(counts[name])})
	}
	return printTable(out, append(rows, []string{closing}))
}

// briefly rounds a time to about three figures.
func briefly(d time.Duration) string {
	unit := time.Microsecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}

func brieflyInSeconds(seconds float64) string {
	return briefly(time.Duration(seconds * float64(time.Second)))
}

// printable escapes whatever in stored text could steer a terminal or break a table.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
