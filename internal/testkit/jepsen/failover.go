package jepsen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

const (
	failoverNodes   = 3
	failoverWriters = 8
	beforeOutage    = time.Second
	duringOutage    = 3 * time.Second
)

// outage is a way to lose a node, and the longest that it may hold up a write.
type outage struct {
	name       string
	limit      time.Duration
	begin, end func(*procs.Node) error
}

var outages = []outage{
	{"kill", 500 * time.Millisecond, func(n *procs.Node) error { n.Kill(); return nil }, (*procs.Node).Start},
	{"freeze", time.Second, (*procs.Node).Freeze, (*procs.Node).Thaw},
}

// Failover stores the given number of groups on three ordinary nodes. It then kills
// and freezes each node in turn under steady writes through another, and prints how
// long those took. It fails if a write fails or takes longer than its outage allows.
func Failover(ctx context.Context, groups int, out io.Writer) error {
	if groups < 1 {
		return fmt.Errorf("--groups must be at least 1, not %d", groups)
	}
	dir, err := os.MkdirTemp("", "kindred-failover-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary, err := procs.Build(ctx, dir)
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	processes, err := procs.Start(starting, procs.Config{Binary: binary, Dir: dir, Nodes: failoverNodes, Flags: []string{"--group-commit-rate", "0"}})
	if err != nil {
		return err
	}
	defer processes.Close()
	official, err := db.Dial(ctx, processes.Addrs())
	if err != nil {
		return err
	}
	defer official.Close()

	f := failover{processes, official, groups}
	if err := f.preload(ctx); err != nil {
		return fmt.Errorf("store %d groups: %w", groups, err)
	}
	const row = "%-7s %-5s %-8s %7v %7v %9v %9v %7v\n"
	fmt.Fprintf(out, "%d groups stored\n"+row, groups, "fault", "node", "through", "writes", "failed", "median", "slowest", "limit")
	var misses []error
	for _, o := range outages {
		for victim := range failoverNodes {
			through := (victim + 1 + rand.N(failoverNodes-1)) % failoverNodes
			w, err := f.trial(ctx, o, victim, through)
			if err != nil {
				return err
			}
			slices.Sort(w.latencies)
			median, slowest := w.latencies[len(w.latencies)/2], w.latencies[len(w.latencies)-1]
			fmt.Fprintf(out, row, o.name, history.NodeName(victim), history.NodeName(through),
				len(w.latencies), len(w.failures), median.Round(100*time.Microsecond), slowest.Round(time.Millisecond), o.limit)
			if len(w.failures) > 0 {
				misses = append(misses, fmt.Errorf("a write failed after a %s: %w", o.name, w.failures[0]))
			} else if slowest >= o.limit {
				misses = append(misses, fmt.Errorf("a write took %v after a %s", slowest, o.name))
			}
		}
	}
	return errors.Join(misses...)
}

type failover struct {
	processes *procs.Cluster
	db        db.DB
	groups    int
}

func put(group int) db.Mutation {
	return db.Mutation{Entity: history.Entity{Key: fmt.Sprintf("Stored/%d", group), Values: []int64{rand.Int64()}}}
}

func (f failover) preload(ctx context.Context) error {
	const batchSize = 200
	loading, ctx := errgroup.WithContext(ctx)
	loading.SetLimit(failoverWriters)
	for first := 0; first < f.groups && ctx.Err() == nil; first += batchSize {
		loading.Go(func() error {
			var batch []db.Mutation
			for group := first; group < min(first+batchSize, f.groups); group++ {
				batch = append(batch, put(group))
			}
			return f.write(ctx, first/batchSize%failoverNodes, batch...)
		})
	}
	return loading.Wait()
}

func (f failover) write(ctx context.Context, node int, batch ...db.Mutation) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	_, err := f.db.Write(ctx, node, batch)
	return err
}

type writes struct {
	latencies []time.Duration
	failures  []error
}

func (f failover) trial(ctx context.Context, o outage, victim, through int) (writes, error) {
	var (
		mu      sync.Mutex
		result  writes
		writing sync.WaitGroup
	)
	until := time.Now().Add(beforeOutage + duringOutage)
	for writer := range failoverWriters {
		writing.Go(func() {
			for n := 0; n == 0 || time.Now().Before(until) && ctx.Err() == nil; n++ {
				// In turn: a group that is awake, one that is asleep, and a new one.
				group := [...]int{writer, rand.N(f.groups), f.groups + rand.N(1<<30)}[n%3]
				began := time.Now()
				err := f.write(ctx, through, put(group))
				took := time.Since(began)
				mu.Lock()
				result.latencies = append(result.latencies, took)
				if err != nil {
					result.failures = append(result.failures, err)
				}
				mu.Unlock()
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	node := f.processes.Node(victim)
	err := errors.Join(sched.Sleep(ctx, sched.Real{}, beforeOutage), o.begin(node))
	writing.Wait()
	if err = errors.Join(err, o.end(node), ctx.Err()); err != nil {
		return writes{}, err
	}
	recovering, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := node.WaitReady(recovering); err != nil {
		return writes{}, err
	}
	// The next trial is of a cluster that has caught up, not of this one's aftermath.
	return result, sched.Sleep(ctx, sched.Real{}, 2*time.Second)
}
