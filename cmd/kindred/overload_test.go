//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var (
	overloadPhase   = flag.Duration("overload", 0, "measure overload, with phases of this length")
	overloadRounds  = flag.Int("overload-rounds", 12, "how many times to overload a node with each workload")
	overloadTimes   = flag.Int("overload-times", 10, "how many times a workload's usual clients to overload a node with")
	overloadRecords = flag.Int("overload-records", bench.DefaultPreload, "how many records to load first")
)

// patientStore pauses after a refusal, as the error asks, and counts it as a lost race.
type patientStore struct{ bench.Store }

func backOff(err error) error {
	if status.Code(err) != codes.ResourceExhausted {
		return err
	}
	time.Sleep(100 * time.Millisecond)
	return bench.ErrConflict
}

func (s patientStore) Insert(ctx context.Context, records []bench.Record) error {
	return backOff(s.Store.Insert(ctx, records))
}

func (s patientStore) Get(ctx context.Context, id string) (bench.Record, error) {
	record, err := s.Store.Get(ctx, id)
	return record, backOff(err)
}

func (s patientStore) Newest(ctx context.Context, limit int) ([]bench.Record, error) {
	records, err := s.Store.Newest(ctx, limit)
	return records, backOff(err)
}

// TestOverload sends all the load to one node of three: a workload's usual
// clients, which saturate it, then many times as many, and then the usual again.
// A compaction halves the rate for some seconds at any load. So the phases are short and
// repeated, and each kind has its share of compactions.
func TestOverload(t *testing.T) {
	if *overloadPhase == 0 {
		t.Skip("a measurement; run it with -overload 1s")
	}
	ctx := t.Context()
	binary, err := procs.Build(ctx, t.TempDir())
	noError(t, err)
	cluster, err := procs.Start(ctx, procs.Config{Binary: binary, Dir: t.TempDir(), Nodes: 3})
	noError(t, err)
	defer cluster.Close()
	client, err := dial.Client(ctx, cluster.Node(0).Addr, "overload")
	noError(t, err)
	defer client.Close()
	loaded, err := bench.Load(ctx, []bench.Store{patientStore{bench.Datastore{Client: client}}}, *overloadRecords)
	noError(t, err)
	workloads, err := bench.Select(bench.Workloads(), []string{"get", "query", "insert", "batch"})
	noError(t, err)

	const row = "%-8s %8v %8v %6v %6v %8v %9v\n"
	fmt.Printf(row, "WORKLOAD", "CLIENTS", "USUAL/S", "KEPT", "AFTER", "REFUSED", "PEAK MIB")
	for _, usual := range workloads {
		heavy := usual
		heavy.Clients *= *overloadTimes
		var before, during, after bench.Result
		phase := func(w bench.Workload, total *bench.Result) {
			r, err := loaded.Run(ctx, w, *overloadPhase)
			noError(t, err)
			total.Operations, total.Conflicts, total.Elapsed = total.Operations+r.Operations, total.Conflicts+r.Conflicts, total.Elapsed+r.Elapsed
		}
		for range *overloadRounds {
			phase(usual, &before)
			phase(heavy, &during)
			phase(usual, &after)
		}
		kept, recovered, memory := during.PerSecond()/before.PerSecond(), after.PerSecond()/before.PerSecond(), peakMiB(t, cluster)
		fmt.Printf(row, usual.Name, heavy.Clients, int(before.PerSecond()),
			fmt.Sprintf("%.0f%%", 100*kept), fmt.Sprintf("%.0f%%", 100*recovered), during.Conflicts, memory)
		if kept < 0.8 || recovered < 0.8 || memory > 1024 || before.Conflicts+after.Conflicts > 0 {
			t.Errorf("%s falls short: a node should keep 80%% of its throughput during and after, stay within 1 GiB, and refuse no usual load", usual.Name)
		}
	}
}

// peakMiB is the most memory that any node has had resident.
func peakMiB(t *testing.T, cluster *procs.Cluster) (peak int) {
	for _, n := range cluster.Nodes() {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
		noError(t, errors.Join(n.Crashed(), err))
		_, rest, _ := strings.Cut(string(text), "VmHWM:")
		var kib int
		_, err = fmt.Sscan(rest, &kib)
		noError(t, err)
		peak = max(peak, kib>>10)
	}
	return peak
}
