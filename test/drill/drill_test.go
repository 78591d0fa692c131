package drill

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

var (
	groups   = flag.Int("groups", 1000, "how many entity groups each drill stores first")
	loadTime = flag.Duration("load", time.Second, "the least time for which the workloads of a drill run")
	scale    = flag.Bool("scale", false, "measure clients' throughput during moves")
	joiners  = flag.Int("joiners", 1, "how many nodes -scale adds to three at once")

	binary string
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "kindred-drill-")
	if err == nil {
		binary, err = procs.Build(context.Background(), dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

type drill struct {
	*testing.T
	*procs.Cluster
	ctx context.Context
}

func begin(t *testing.T, nodes int) drill {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute+time.Duration(*groups)*time.Millisecond)
	t.Cleanup(cancel)
	cluster, err := procs.Start(ctx, procs.Config{Binary: binary, Dir: t.TempDir(), Nodes: nodes, Flags: []string{"--group-commit-rate", "0"}})
	d := drill{t, cluster, ctx}
	d.must(err)
	t.Cleanup(cluster.Close)
	d.store()
	return d
}

func (d drill) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

type item struct{ N int }

func itemKey(n int) *datastore.Key { return datastore.IDKey("Item", int64(n+1), nil) }

func (d drill) client(n *procs.Node) *datastore.Client {
	client, err := dial.Client(d.ctx, n.Addr, "drill")
	d.must(err)
	d.Cleanup(func() { _ = client.Close() })
	return client
}

func (d drill) inBatches(do func(keys []*datastore.Key, items []item) error) {
	const size = 250
	var all errgroup.Group
	all.SetLimit(4)
	for first := 0; first < *groups; first += size {
		all.Go(func() error {
			var keys []*datastore.Key
			var items []item
			for n := first; n < min(first+size, *groups); n++ {
				keys, items = append(keys, itemKey(n)), append(items, item{n})
			}
			return do(keys, items)
		})
	}
	d.must(all.Wait())
}

func (d drill) store() {
	client := d.client(d.Node(0))
	d.inBatches(func(keys []*datastore.Key, items []item) error {
		_, err := client.PutMulti(d.ctx, keys, items)
		return err
	})
	d.must(d.Node(0).WaitHealthy(d.ctx))
}

// read reads every stored group through a node, and counts them with a query.
func (d drill) read(n *procs.Node) {
	d.Helper()
	client := d.client(n)
	d.inBatches(func(keys []*datastore.Key, want []item) error {
		got := make([]item, len(keys))
		err := client.GetMulti(d.ctx, keys, got)
		if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			err = fmt.Errorf("read %v, want %v", got, want)
		}
		return err
	})
	if keys, err := client.GetAll(d.ctx, datastore.NewQuery("Item").KeysOnly(), nil); err != nil || len(keys) != *groups {
		d.Fatalf("a query found %d of %d entities: %v", len(keys), *groups, err)
	}
}

// verify also has the replicas compared.
func (d drill) verify(n *procs.Node) {
	d.Helper()
	d.must(n.WaitHealthy(d.ctx))
	d.read(n)
	_, err := n.Run(d.ctx, "check")
	d.must(err)
}

// await asks a node for the status until it is healthy and passes a test.
func (d drill) await(n *procs.Node, what string, passes func(opsapi.Status) bool) {
	d.Helper()
	d.awaitStatus(n, what, func(s opsapi.Status) bool { return s.Healthy && passes(s) })
}

// awaitStatus is await for a cluster that need not be healthy.
func (d drill) awaitStatus(n *procs.Node, what string, passes func(opsapi.Status) bool) {
	d.Helper()
	for {
		status, err := dial.Call[opsapi.Status](d.ctx, dial.Target{Addr: n.Addr}, http.MethodGet, opsapi.StatusPath, struct{}{})
		if err == nil && passes(status) {
			return
		}
		if sched.Sleep(d.ctx, sched.Real{}, 100*time.Millisecond) != nil {
			d.Fatalf("waited in vain until %s: %v %v", what, err, status.Problems)
		}
	}
}

func (d drill) awaitEven(n *procs.Node, nodes int) {
	d.Helper()
	d.await(n, fmt.Sprint(nodes, " nodes share the seats evenly"), func(s opsapi.Status) bool {
		even := 0
		for _, member := range s.Nodes {
			if over := member.Seats - s.Slots*s.Factor/nodes; over == 0 || over == 1 {
				even++
			}
		}
		return even == nodes && s.SlotsShort == 0
	})
}

// underLoad runs the bank and register workloads through the first three nodes
// while a procedure is carried out, and checks their histories.
func (d drill) underLoad(procedure func()) {
	official, err := db.Dial(d.ctx, d.Addrs()[:3])
	d.must(err)
	defer official.Close()
	var started, running sync.WaitGroup
	over := make(chan struct{})
	for _, name := range []history.Workload{history.Bank, history.Register} {
		started.Add(1)
		begun := sync.OnceFunc(started.Done)
		running.Go(func() {
			defer begun()
			h, err := workload.Run(d.ctx, sched.Real{}, workload.Config{
				Workload: name, DB: official, Nodes: 3, Clients: 3, Duration: *loadTime, Until: over,
				Started: func(time.Duration) { begun() },
			})
			if err != nil {
				d.Errorf("%s: %v", name, err)
			} else if verdict := checker.Check(h, checker.Limits{MinSuccesses: 1}); verdict.Status != checker.Valid {
				d.Errorf("%s: %s", name, verdict)
			} else {
				d.Logf("%s: %d operations, valid", name, len(h.Ops))
			}
		})
	}
	started.Wait()
	defer running.Wait()
	defer close(over)
	procedure()
}

func (d drill) add() *procs.Node {
	n, err := d.Add()
	d.must(err)
	return n
}

func TestEachDiskIsWipedInTurn(t *testing.T) {
	d := begin(t, 3)
	for _, n := range d.Nodes() {
		d.must(n.Wipe())
		began := time.Now()
		d.must(errors.Join(n.Start(), n.WaitHealthy(d.ctx)))
		t.Logf("%s was refilled with %d groups in %v", n.Name, *groups, time.Since(began).Round(10*time.Millisecond))
	}
	d.verify(d.Node(0))
}

func TestThreeNodesBecomeFiveAndThreeUnderLoad(t *testing.T) {
	d := begin(t, 3)
	first := d.Node(0)
	if out, err := first.Run(d.ctx, "node", "drain", first.Addr); err == nil || !strings.Contains(out, "start another node") {
		t.Errorf("draining one of three gave %v: %s", err, out)
	}
	d.underLoad(func() {
		guests := []*procs.Node{d.add(), d.add()}
		d.awaitEven(first, 5)
		if out, err := first.Run(d.ctx, "node", "drain", guests[0].PeerAddr, "--dry-run"); err != nil || !strings.Contains(out, "go to node") {
			t.Errorf("a dry run gave %v: %s", err, out)
		}
		d.read(guests[0])
		d.must(errors.Join(guests[0].Drain(d.ctx), guests[0].Stop(d.ctx), first.WaitHealthy(d.ctx)))

		guests[1].Kill()
		for out := "is alive"; strings.Contains(out, "is alive"); {
			var err error
			if out, err = first.Run(d.ctx, "node", "remove", guests[1].PeerAddr); !strings.Contains(out, "is alive") {
				d.must(err)
			}
		}
		d.awaitEven(first, 3)
	})
	d.verify(first)
}

func TestRollingRestartUnderLoad(t *testing.T) {
	d := begin(t, 3)
	d.underLoad(func() {
		for _, n := range d.Nodes() {
			d.must(errors.Join(n.Stop(d.ctx), n.Start(), n.WaitHealthy(d.ctx)))
		}
	})
	d.verify(d.Node(0))
}

// copyDisk copies a node's directory, and returns the function that puts the copy back and waits until it is set aside.
func (d drill) copyDisk(n *procs.Node) (putBack func() (aside string)) {
	backup := filepath.Join(d.TempDir(), "backup")
	d.must(errors.Join(n.Stop(d.ctx), os.CopyFS(backup, os.DirFS(n.DataDir)), n.Start(), n.WaitHealthy(d.ctx)))
	return func() string {
		d.must(errors.Join(n.Wipe(), os.Rename(backup, n.DataDir), n.Start()))
		for {
			if aside, _ := filepath.Glob(filepath.Join(n.DataDir, "old-copy-*")); len(aside) == 1 {
				return aside[0]
			}
			d.must(sched.Sleep(d.ctx, sched.Real{}, 10*time.Millisecond))
		}
	}
}

// recoverFrom replaces the cluster with one made from some directories, and returns what the command printed.
func (d drill) recoverFrom(dirs ...string) string {
	d.KillAll()
	into := filepath.Join(d.TempDir(), "new")
	out, err := exec.CommandContext(d.ctx, binary, append([]string{"recover", "--into", into}, dirs...)...).CombinedOutput()
	if err != nil {
		d.Fatalf("%v: %s", err, out)
	}
	for i, n := range d.Nodes() {
		d.must(n.Wipe())
		if i < 3 {
			d.must(os.Rename(filepath.Join(into, fmt.Sprint("node", i+1)), n.DataDir))
		}
	}
	d.must(d.StartAll(d.ctx))
	return string(out)
}

func TestOldCopyOfADirectoryIsSetAside(t *testing.T) {
	d := begin(t, 3)
	n := d.Node(2)
	putBack := d.copyDisk(n)
	d.store()
	d.verify(n)
	putBack()
	d.await(n, "the old node is forgotten", func(s opsapi.Status) bool { return len(s.Nodes) == 3 })
	d.verify(n)
}

func TestRecoveryFindsTheCopiesThatWereSetAside(t *testing.T) {
	d := begin(t, 3)
	first, second := d.copyDisk(d.Node(0)), d.copyDisk(d.Node(1))
	d.store()
	d.verify(d.Node(2))
	d.Node(1).Kill()
	copies := []string{first(), second()}
	d.awaitStatus(d.Node(2), "the status names the way out", func(s opsapi.Status) bool {
		return strings.Contains(strings.Join(s.Problems, ""), "kindred recover")
	})
	// A copy may also be named, as well as found.
	out := d.recoverFrom(d.Node(0).DataDir, d.Node(1).DataDir, d.Node(2).DataDir, copies[0])
	if !strings.Contains(out, copies[0]) || !strings.Contains(out, copies[1]) || strings.Contains(out, "directory of node") {
		t.Errorf("the recovery did not use both copies: %s", out)
	}
	d.verify(d.Node(0))
}

func TestTwoOfFiveDisksAreDestroyed(t *testing.T) {
	d := begin(t, 5)
	out := d.recoverFrom(d.Node(2).DataDir, d.Node(3).DataDir, d.Node(4).DataDir)
	if strings.Count(out, "directory of node") != 2 || !strings.Contains(out, " 0 slots have no current copy") {
		t.Fatal(out)
	}
	d.awaitEven(d.Node(0), 5)
	d.verify(d.Node(4))
}

// TestThroughputDuringMoves prints what clients get before and while nodes join and leave.
func TestThroughputDuringMoves(t *testing.T) {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	d := begin(t, 3)
	ctx, stop := context.WithCancel(d.ctx)
	var done, failed atomic.Int64
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i := range 24 {
		client := d.client(d.Node(i % 3))
		clients.Go(func() {
			for n := i; ctx.Err() == nil; n = (n + 7919) % *groups {
				_, err := client.Put(ctx, itemKey(n), &item{n})
				if err = errors.Join(err, client.Get(ctx, itemKey(n), &item{})); err != nil {
					failed.Add(1)
				} else {
					done.Add(2)
				}
			}
		})
	}
	var last float64
	phase := func(name string, work func()) float64 {
		began, before, failures := time.Now(), done.Load(), failed.Load()
		work()
		took := time.Since(began)
		rate := float64(done.Load()-before) / took.Seconds()
		t.Logf("%-12s %6.0f operations a second for %v, %.0f%% of the rate just before, %d failed",
			name, rate, took.Round(10*time.Millisecond), 100*rate/cmp.Or(last, rate), failed.Load()-failures)
		last = rate
		return rate
	}
	rest := func() { time.Sleep(*loadTime) }
	before := phase("three nodes", rest)
	var guests []*procs.Node
	joining := phase("joining", func() {
		for range *joiners {
			guests = append(guests, d.add())
		}
		d.awaitEven(d.Node(0), 3+*joiners)
	})
	after := phase("joined", rest)
	// Nodes that share a machine add no cores, and forward more, so the larger cluster is slower even with nothing moving.
	t.Logf("joining kept %.0f%% of the rate just before, and the larger cluster at rest has %.0f%% of it", 100*joining/before, 100*after/before)
	phase("draining", func() {
		for _, n := range guests {
			d.must(n.Drain(d.ctx))
		}
	})
}
