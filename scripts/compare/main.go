// Command compare runs the benchmark's workloads on Kindred and on other stores, each
// as three local processes, and prints a Markdown table. Run it as scripts/bench.
//
// It is a module of its own, which keeps the other stores' clients out of Kindred's
// dependencies. Its go.work supplies Kindred's packages.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/bench"
)

type options struct {
	stores, workloads []string
	duration          time.Duration
	runs, records     int
	dir               string
	kindred           string
	kindredFlags      string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) == 3 && os.Args[1] == serveNothingCommand {
		log.Fatal(serveNothing(os.Args[2]))
	}
	var o options
	pflag.StringSliceVar(&o.stores, "stores", []string{"kindred", "etcd", "mongodb", "nothing"}, "stores to measure")
	pflag.StringSliceVar(&o.workloads, "workloads", nil, "workloads to run (default all)")
	pflag.DurationVar(&o.duration, "duration", 10*time.Second, "time measured for each workload, after a fifth as much to warm up")
	pflag.IntVar(&o.runs, "runs", 3, "runs to take medians of, each on a new cluster")
	pflag.IntVar(&o.records, "records", bench.DefaultPreload, "records to preload")
	pflag.StringVar(&o.dir, "dir", "dist", "folder to keep data under, on the disk to be measured")
	pflag.StringVar(&o.kindred, "kindred", "", "kindred binary (default: build this checkout)")
	pflag.StringVar(&o.kindredFlags, "kindred-flags", "", "further flags for kindred serve, separated by spaces")
	pflag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx, o)
	stop()
	if err != nil {
		log.Fatalf("bench: %v", err)
	}
}

func compare(ctx context.Context, o options) error {
	if o.runs < 1 || o.duration <= 0 || pflag.NArg() > 0 {
		return errors.New("--runs and --duration must be positive, and there are no arguments but flags")
	}
	workloads, err := bench.Select(o.workloads)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.dir, 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dir, "bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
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
	fmt.Println(method(ctx, o, systems))
	fmt.Print(table(workloads, systems, samples))
	return nil
}
