// Command compare runs the benchmark's workloads on Kindred and on other stores, each
// as three local processes, and prints a Markdown table. Run it as scripts/bench.
//
// It is a module of its own, which keeps the other stores' clients out of Kindred's
// dependencies. Its go.work supplies Kindred's packages.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/client/bench"
)

type options struct {
	stores, workloads []string
	duration          time.Duration
	runs, records     int
	places
	kindredFlags         string
	syncDelay, linkDelay time.Duration
	json                 string
	briefHistory         bool
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatalf("bench: %v", err)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 2 && args[0] == serveNothingCommand:
		return serveNothing(args[1])
	case len(args) >= 2 && args[0] == slowSyncsCommand:
		return slowSyncs(args[1], args[2:])
	case len(args) >= 1 && args[0] == "chart":
		return chartFiles(os.Stdout, args[1:])
	case len(args) >= 1 && args[0] == "wide":
		return goWide(ctx, args[1:])
	case len(args) >= 1 && args[0] == "cost":
		return compareCosts(ctx, args[1:])
	case len(args) >= 1 && args[0] == "feed":
		return compareFeeds(ctx, args[1:])
	case len(args) >= 1 && args[0] == "vectors":
		return compareVectors(ctx, args[1:])
	}
	var o options
	pflag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage:\n  scripts/bench [FLAGS]\n  scripts/bench wide|feed|vectors [FLAGS]\n  scripts/bench cost [FLAGS] [BINARY...]\n  scripts/bench chart RESULTS.json... > CHART.svg\n\n%s", pflag.CommandLine.FlagUsages())
	}
	pflag.StringSliceVar(&o.stores, "stores", allStores, "stores to measure")
	pflag.StringSliceVar(&o.workloads, "workloads", nil, "workloads to run (default all)")
	pflag.DurationVar(&o.syncDelay, "sync-delay", 0, "time to add to every store's every fsync and fdatasync; Linux only")
	pflag.DurationVar(&o.linkDelay, "link-delay", 0, "delay between Kindred's nodes, each way; by default it then runs only the workloads that count round trips")
	pflag.StringVar(&o.json, "json", "", "also write the results to this `file`")
	pflag.DurationVar(&o.duration, "duration", 10*time.Second, "time measured for each workload, after a fifth as much to warm up")
	pflag.IntVar(&o.runs, "runs", 3, "runs to take medians of, each on a new cluster")
	pflag.IntVar(&o.records, "records", bench.DefaultPreload, "records to preload")
	o.add(pflag.CommandLine)
	pflag.StringVar(&o.kindredFlags, "kindred-flags", "", "further flags for kindred serve, separated by spaces")
	keepHistory := pflag.Bool("keep-history", false, "let each store keep history for as long as it does by default, so that none is collected; --kindred implies it")
	pflag.Parse()
	o.briefHistory = !*keepHistory && o.kindred == ""
	return compare(ctx, o)
}

func compare(ctx context.Context, o options) error {
	if o.runs < 1 || o.duration <= 0 || pflag.NArg() > 0 {
		return errors.New("--runs and --duration must be positive, and there are no arguments but flags")
	}
	if o.syncDelay < 0 || o.linkDelay < 0 {
		return errors.New("--sync-delay and --link-delay cannot be negative")
	}
	if o.linkDelay > 0 {
		if pflag.CommandLine.Changed("stores") && !slices.Equal(o.stores, []string{kindredName}) {
			return errors.New("--link-delay slows only Kindred, so no other store can be compared; leave out --stores")
		}
		o.stores = []string{kindredName}
		if len(o.workloads) == 0 {
			o.workloads = []string{"idle-write", "commit-2", "commit-25", "get-1", "insert-1"}
		}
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
	systems, err := findSystems(ctx, o, dir)
	if err != nil {
		return err
	}
	samples := map[cell][]sample{}
	// Stores take turns, so that a slow spell of the machine falls on all of them.
	for run := range o.runs {
		for _, s := range systems {
			log.Printf("run %d of %d: %s", run+1, o.runs, s.name)
			if err := measure(ctx, s, workloads, o, filepath.Join(dir, s.name+"-data"), samples); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	r := report{Method: describe(ctx, o, systems), Rows: summarize(workloads, systems, samples)}
	fmt.Print(r.markdown())
	if o.json == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(o.json, append(text, '\n'), 0o600)
}
