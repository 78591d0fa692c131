package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/client/bench"
)

// build is one kindred binary, and what was measured of it.
type build struct {
	label   string
	system  system
	samples map[cell][]sample
}

// compareCosts prints the servers' processor time for an operation, in each of some builds of Kindred.
func compareCosts(ctx context.Context, args []string) error {
	o := options{stores: []string{kindredName}}
	flags := pflag.NewFlagSet("scripts/bench cost [BINARY...]", pflag.ExitOnError)
	flags.StringSliceVar(&o.workloads, "workloads", []string{"transfer", "optimistic-transfer", "pessimistic-transfer", "eventual-query", "strong-query"}, "workloads to run")
	flags.DurationVar(&o.duration, "duration", 4*time.Second, "time measured for each workload, after a fifth as much to warm up")
	flags.IntVar(&o.runs, "runs", 3, "runs to take medians of")
	flags.IntVar(&o.records, "records", bench.DefaultPreload, "records to preload")
	o.add(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if o.runs < 1 || o.duration <= 0 {
		return errors.New("--runs and --duration must be positive")
	}
	workloads, err := bench.Select(bench.All(), o.workloads)
	if err != nil {
		return err
	}
	dir, err := o.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	builds, err := findBuilds(ctx, o, dir, flags.Args())
	if err != nil {
		return err
	}
	// Each sample has a cluster of its own, so that none pays for the compactions of another.
	for run := range o.runs {
		for i := range workloads {
			for _, b := range builds {
				log.Printf("run %d of %d: %s", run+1, o.runs, b.label)
				if err := measure(ctx, b.system, workloads[i:i+1], o, filepath.Join(dir, "data"), b.samples); err != nil {
					return fmt.Errorf("%s: %w", b.label, err)
				}
			}
		}
	}
	fmt.Printf("The three nodes' processor time for an operation, in µs, on %s: the median of %d runs of %v, and their range.\n\n%s",
		machine(ctx), o.runs, o.duration, costTable(workloads, builds))
	return nil
}

// findBuilds returns the binaries that were named, and last the one of --kindred.
func findBuilds(ctx context.Context, o options, dir string, binaries []string) (builds []build, _ error) {
	for _, binary := range append(binaries, o.kindred) {
		o.kindred = binary
		systems, err := findSystems(ctx, o, dir)
		if err != nil {
			return nil, err
		}
		if binary == "" {
			binary = "this checkout"
		}
		builds = append(builds, build{binary, systems[0], map[cell][]sample{}})
	}
	return builds, nil
}

// costTable leaves a cell blank if the build cannot run the workload.
func costTable(workloads []bench.Workload, builds []build) string {
	var text strings.Builder
	text.WriteString("| Workload |")
	for _, b := range builds {
		fmt.Fprintf(&text, " %s |", b.label)
	}
	fmt.Fprintf(&text, "\n| --- |%s\n", strings.Repeat(" ---: |", len(builds)))
	for _, w := range workloads {
		fmt.Fprintf(&text, "| %s |", w.Name)
		for _, b := range builds {
			if got := b.samples[cell{w.Name, kindredName}]; len(got) > 0 {
				all := sorted(got, sample.serverMicros)
				fmt.Fprintf(&text, " %.0f (%.0f to %.0f)", median(got, sample.serverMicros), all[0], all[len(all)-1])
			}
			text.WriteString(" |")
		}
		text.WriteString("\n")
	}
	return text.String()
}
