package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// feedLoad is some calls that write, which a consumer watches as they are made, and then reads again from their start.
type feedLoad struct {
	name           string
	writers, calls int
	// size is the records in a call. They are new, unless the load updates the first that were written.
	size    int
	updates bool
	pause   time.Duration
}

func feedLoads(records int) []feedLoad {
	return []feedLoad{
		{name: "1 writer, resting 5 ms", writers: 1, calls: records / 40, size: 1, pause: 5 * time.Millisecond},
		{name: "128 writers", writers: 128, calls: records, size: 1},
		{name: "Batches of 100", writers: 4, calls: 2 * records / 100, size: 100},
		{name: "Transactions that update 25", writers: 4, calls: records / 2 / 25, size: 25, updates: true},
	}
}

type feedFigures struct {
	// p50 and p99 run from a call's reply to the arrival of each of its changes.
	p50, p99 time.Duration
	// perSecond is the median rate of catching up.
	perSecond float64
	// serverMicros is the servers' processor time for a change, while catching up.
	serverMicros float64
}

// compareFeeds is the subcommand that times change feeds.
func compareFeeds(ctx context.Context, args []string) error {
	var o options
	flags := pflag.NewFlagSet("scripts/bench feed", pflag.ExitOnError)
	o.add(flags)
	flags.StringSliceVar(&o.stores, "stores", []string{kindredName, "etcd", "mongodb"}, "stores to measure; the others are compared with the first")
	flags.IntVar(&o.records, "records", 20_000, "records for the 128 writers to insert, to which the other loads are in proportion")
	flags.IntVar(&o.runs, "runs", 3, "times to catch up on each load")
	if err := flags.Parse(args); err != nil || flags.NArg() > 0 || o.records < 100 || min(o.runs, len(o.stores)) < 1 {
		return errors.Join(err, errors.New("feed takes no arguments but flags, and needs a store, a run and at least 100 records"))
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
	loads, figures := feedLoads(o.records), make([][]feedFigures, len(systems))
	var versions []string
	for i, s := range systems {
		if figures[i], err = measureFeed(ctx, s, loads, o.runs, filepath.Join(dir, s.name+"-data")); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		versions = append(versions, s.name+": "+s.version)
	}
	fmt.Printf("Three servers and the client on %s. %s.\n\n", machine(ctx), strings.Join(versions, "; "))
	fmt.Printf("| Load | Changes | Store | Delay p50 ms | Delay p99 ms | Catching up, changes/s | %s's rate over this | Servers' µs/change |\n| --- | ---: | --- | ---: | ---: | ---: | ---: | ---: |\n", systems[0].name)
	for l, load := range loads {
		for i, s := range systems {
			f := figures[i][l]
			fmt.Printf("| %s | %d | %s | %.1f | %.1f | %.0f | %.2f | %.1f |\n", load.name, load.calls*load.size, s.name,
				f.p50.Seconds()*1e3, f.p99.Seconds()*1e3, f.perSecond, figures[0][l].perSecond/f.perSecond, f.serverMicros)
		}
	}
	return nil
}

func measureFeed(ctx context.Context, s system, loads []feedLoad, runs int, dir string) (figures []feedFigures, err error) {
	err = s.whileRunning(ctx, dir, func(cluster *procs.Cluster, stores []bench.Store) error {
		w, err := watcherOf(ctx, cluster, stores)
		if err != nil {
			return err
		}
		run := feedRun{cluster: cluster, stores: stores, watcher: w}
		for _, load := range loads {
			f, err := run.measure(ctx, load, runs)
			if err != nil {
				return fmt.Errorf("%s: %w", load.name, err)
			}
			log.Printf("%s, %s: p99 %v, and %.0f/s", s.name, load.name, f.p99, f.perSecond)
			figures = append(figures, f)
		}
		return nil
	})
	return figures, err
}

// feedRun is one store's part of the benchmark.
type feedRun struct {
	cluster *procs.Cluster
	stores  []bench.Store
	watcher
	inserted int
}

func (r *feedRun) measure(ctx context.Context, load feedLoad, runs int) (f feedFigures, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(stallTimeout, cancel).Stop()
	records, first := make([]bench.Record, load.calls*load.size), 0
	if !load.updates {
		first, r.inserted = r.inserted, r.inserted+len(records)
	}
	places := make(map[string]int, len(records))
	for i := range records {
		records[i] = bench.NewRecord(uint64(first + i))
		places[records[i].ID] = i
	}
	watch, err := r.watcher(ctx)
	if err != nil {
		return f, err
	}

	var arrived, answered []time.Time
	both, running := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		arrived, err = arrivals(running, watch, places)
		return err
	})
	both.Go(func() (err error) {
		answered, err = r.write(running, load, records)
		return err
	})
	if err := both.Wait(); err != nil {
		return f, err
	}
	delays := make([]time.Duration, len(records))
	for i := range delays {
		delays[i] = arrived[i].Sub(answered[i/load.size])
	}
	slices.Sort(delays)
	f.p50, f.p99 = delays[len(delays)/2], delays[len(delays)*99/100]
	f.perSecond, f.serverMicros, err = r.catchUp(ctx, watch, places, runs)
	return f, err
}

func (r *feedRun) catchUp(ctx context.Context, w watch, places map[string]int, runs int) (perSecond, serverMicros float64, err error) {
	before, err := usage(r.cluster)
	if err != nil {
		return 0, 0, err
	}
	rates := make([]float64, runs)
	for i := range rates {
		began := time.Now()
		if _, err := arrivals(ctx, w, places); err != nil {
			return 0, 0, err
		}
		rates[i] = float64(len(places)) / time.Since(began).Seconds()
	}
	slices.Sort(rates)
	after, err := usage(r.cluster)
	return rates[runs/2], in(after.serverCPU-before.serverCPU, time.Microsecond) / float64(runs*len(places)), err
}

// write returns when each call was answered.
func (r *feedRun) write(ctx context.Context, load feedLoad, records []bench.Record) ([]time.Time, error) {
	answered := make([]time.Time, load.calls)
	writers, ctx := errgroup.WithContext(ctx)
	for w := range load.writers {
		writers.Go(func() (err error) {
			for call := w; call < load.calls && err == nil; call += load.writers {
				time.Sleep(load.pause)
				err = writeOnce(ctx, r.stores[call%len(r.stores)], records[call*load.size:][:load.size], load.updates)
				answered[call] = time.Now()
			}
			return err
		})
	}
	return answered, writers.Wait()
}

func writeOnce(ctx context.Context, store bench.Store, records []bench.Record, update bool) error {
	if !update {
		return store.Insert(ctx, records)
	}
	ids := make([]string, len(records))
	for i, r := range records {
		ids[i] = r.ID
	}
	return store.Update(ctx, ids, func(found []bench.Record) {
		for i := range found {
			found[i].Balance++
		}
	})
}

// arrivals reads one change to each of some records, and returns when each came. Any other change is an error.
func arrivals(ctx context.Context, w watch, places map[string]int) ([]time.Time, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	all := errors.New("all have come")
	arrived, left := make([]time.Time, len(places)), len(places)
	err := w(ctx, func(id string) {
		i, known := places[id]
		if !known || !arrived[i].IsZero() {
			cancel(fmt.Errorf("the feed gave a change to %q that was not made", id))
		}
		arrived[i], left = time.Now(), left-1
		if left == 0 {
			cancel(all)
		}
	})
	if errors.Is(context.Cause(ctx), all) {
		return arrived, nil
	}
	return nil, fmt.Errorf("with %d changes to come: %w", left, errors.Join(err, context.Cause(ctx)))
}
