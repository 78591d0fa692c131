package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"cloud.google.com/go/datastore"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/bench"
)

type benchFlags struct {
	clientFlags
	project  string
	also     []string
	records  int
	duration time.Duration
}

func benchCommand() *cobra.Command {
	var f benchFlags
	about := "Load a running cluster through Google's Go client, and print throughput and latency.\n" +
		"It writes only to a new namespace, and deletes what it wrote. With no names it runs every workload:\n"
	for _, w := range bench.Workloads() {
		about += fmt.Sprintf("\n  %-12s %s (clients: %d)", w.Name, w.About, w.Clients)
	}
	cmd := &cobra.Command{
		Use:     "bench [WORKLOAD...]",
		Short:   "Measure a running cluster",
		Long:    about,
		Example: "  kindred bench get insert --duration 10s --also 127.0.0.1:8082,127.0.0.1:8083",
		RunE: func(cmd *cobra.Command, names []string) error {
			workloads, err := bench.Select(bench.Workloads(), names)
			if err != nil {
				return usageError{err}
			}
			if f.duration <= 0 {
				return usagef("--duration is %v; give a time such as 5s", f.duration)
			}
			return f.run(cmd.Context(), workloads, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	f.add(flags)
	flags.StringVar(&f.project, "project", "bench", "the `ID` of the project to make the namespace in")
	flags.StringSliceVar(&f.also, "also", nil, "spread the clients over these nodes' `addresses` too")
	flags.IntVar(&f.records, "records", bench.DefaultPreload, "the `number` of entities to load first, for reads and transfers")
	flags.DurationVar(&f.duration, "duration", 3*time.Second, "the `time` to run each workload for")
	return cmd
}

func (f *benchFlags) connect(ctx context.Context, addr string) (*datastore.Client, error) {
	target, err := f.reach(addr)
	if err != nil {
		return nil, err
	}
	// Google's client would go on for a minute with a node that is absent, or differs about TLS.
	if _, err := awaitHealth(ctx, target, 0); dberr.Is(err, dberr.Unavailable) || dberr.Is(err, dberr.Precondition) {
		return nil, err
	}
	return target.Client(ctx, f.project)
}

func (f *benchFlags) run(ctx context.Context, workloads []bench.Workload, out, progress io.Writer) (err error) {
	store := bench.Datastore{Namespace: "bench-" + rand.Text()[:10]}
	var stores []bench.Store
	for _, addr := range append(f.also, f.addr) {
		if store.Client, err = f.connect(ctx, addr); err != nil {
			return err
		}
		defer store.Client.Close()
		stores = append(stores, store)
	}
	fmt.Fprintf(progress, "Loading %d entities into namespace %s of project %s.\n", f.records, store.Namespace, f.project)
	loaded, err := bench.Load(ctx, stores, f.records)
	if loaded == nil {
		return usageError{err}
	}
	defer func() {
		fmt.Fprintf(progress, "Deleting %d entities.\n", loaded.Records())
		if failure := loaded.Clear(context.WithoutCancel(ctx)); failure != nil {
			err = errors.Join(err, fmt.Errorf("clear namespace %s: %w", store.Namespace, failure))
		}
	}()
	if err != nil {
		return err
	}
	const row = "%-12s %8v %12v %10v %10v %10v\n"
	if !f.json {
		fmt.Fprintf(out, row, "WORKLOAD", "CLIENTS", "PER SECOND", "MEDIAN", "P99", "CONFLICTS")
	}
	for _, w := range workloads {
		r, err := loaded.Run(ctx, w, f.duration)
		if err == nil && f.json {
			err = printJSON(out, benchResult{w.Name, w.Clients, r.PerSecond(), r.P50.Seconds(), r.P99.Seconds(), r.Conflicts})
		} else if err == nil {
			_, err = fmt.Fprintf(out, row, w.Name, w.Clients, int(r.PerSecond()), briefly(r.P50), briefly(r.P99), r.Conflicts)
		}
		if err != nil {
			return err
		}
	}
	return loaded.Audit(ctx)
}

type benchResult struct {
	Workload      string  `json:"Workload"`
	Clients       int     `json:"Clients"`
	PerSecond     float64 `json:"PerSecond"`
	MedianSeconds float64 `json:"MedianSeconds"`
	P99Seconds    float64 `json:"P99Seconds"`
	Conflicts     int     `json:"Conflicts"`
}
