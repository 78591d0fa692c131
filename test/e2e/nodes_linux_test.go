package e2e

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var (
	costSpan  = flag.Duration("span", 4*time.Second, "how long each of TestCostOfNodes's turns lasts")
	costTurns = flag.Int("turns", 3, "how many turns TestCostOfNodes adds up for each figure")
	jostling  = flag.Bool("jostle", false, "have TestCostOfNodes leave its nodes to interrupt each other and their clients")
)

// TestCostOfNodes prints how the processor time of idling, and of each sort of call, grows with the cluster and its clients:
//
//	go test ./test/e2e -run TestCostOfNodes -v -scale -timeout 1h
//
// More processes on the same cores cost more, whatever they do. So one size also runs as clusters
// of three, which share nothing: a fair measure finds those no dearer than one.
// The fleets are loaded in turn, since the machine's speed drifts.
func TestCostOfNodes(t *testing.T) {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	for _, size := range []int{6, 12, 24} {
		t.Run(fmt.Sprint(size, "/spread"), func(t *testing.T) {
			compareCosts(t, size, tenancy{records: bench.DefaultPreload}, "get", "strong-query", "eventual-query", "transfer", "insert")
		})
		t.Run(fmt.Sprint(size, "/confined"), func(t *testing.T) {
			compareCosts(t, size, tenancy{confined: true, records: 100}, "strong-query", "eventual-query")
		})
	}
}

// controlledSize also runs as clusters of three. Two larger fleets would take much memory once their heaps were warm.
const controlledSize = 12

// tenancy says how a cluster is loaded. Its data grows with its nodes.
type tenancy struct {
	// confined gives it four namespaces for each node, each in one slot. Otherwise it has one namespace, in all.
	confined bool
	// records is the number in a confined namespace, or else the number for every three nodes.
	records int
}

// The ways for a client to reach a fleet.
const (
	anyNode = "any node"
	proxied = "the proxy"
)

func compareCosts(t *testing.T, size int, load tenancy, workloads ...string) {
	three, whole := startFleet(t, 1, 3, load), startFleet(t, 1, size, load)
	fleets := []*fleet{three, whole}
	if size == controlledSize {
		fleets = append(fleets, startFleet(t, size/3, 3, load))
	}
	for _, f := range fleets {
		if !*jostling {
			for _, n := range f.nodes {
				stopJostling(t, n)
			}
		}
		f.warmUp(workloadNamed(t, "strong-query")) // It also waits for the replicas to apply what was loaded.
	}
	// The first look may have some of the work of starting.
	for range 2 {
		for _, f := range fleets {
			f.idle = min(f.idle, f.coresAtRest())
		}
	}
	t.Logf("an idle node: %.1f%% of a core among 3, %.1f%% among %d", 100*three.idle/3, 100*whole.idle/float64(size), size)
	for _, name := range workloads {
		t.Run(name, func(t *testing.T) {
			for _, way := range []string{anyNode, proxied} {
				t.Logf("%s through %s: %s", name, way, takeTurns(fleets, workloadNamed(t, name), way))
			}
		})
	}
}

// takeTurns describes each fleet's cost beside the first one's.
func takeTurns(fleets []*fleet, w bench.Workload, way string) string {
	costs := map[*fleet]cost{}
	for _, f := range fleets {
		f.run(w, way, *costSpan/2) // To open connections and fill caches.
	}
	for range *costTurns {
		for _, f := range fleets {
			costs[f] = costs[f].plus(f.run(w, way, *costSpan))
		}
	}
	base := costs[fleets[0]].microseconds()
	line := fmt.Sprintf("%.0f µs on 3 nodes", base)
	for _, f := range fleets[1:] {
		line += fmt.Sprintf("; %.0f, or %.2f times, on %s", costs[f].microseconds(), costs[f].microseconds()/base, f.shape)
	}
	return line
}

func workloadNamed(t *testing.T, name string) bench.Workload {
	chosen, err := bench.Select(bench.All(), []string{name})
	check(t, err)
	return chosen[0]
}

// cost is the nodes' processor time for some operations, less their idling.
type cost struct {
	spent      time.Duration
	operations int
}

func (c cost) plus(d cost) cost { return cost{c.spent + d.spent, c.operations + d.operations} }

func (c cost) microseconds() float64 { return float64(c.spent.Microseconds()) / float64(c.operations) }

// fleet is one or more loaded clusters in Firestore mode, each with a proxy that was given one of its nodes.
type fleet struct {
	t     *testing.T
	shape string
	nodes []*procs.Node
	// bench serves for all the clusters, which were loaded alike.
	bench  *bench.Bench
	stores map[string][]bench.Store
	// idle is how many cores the nodes take between them at rest.
	idle float64
}

func startFleet(t *testing.T, clusters, size int, load tenancy) *fleet {
	f := &fleet{t: t, shape: fmt.Sprint(clusters, " × ", size), stores: map[string][]bench.Store{}, idle: math.Inf(1)}
	flags, namespaces, records := []string{"--mode", "firestore"}, []string{""}, load.records*size/3
	if load.confined {
		flags, namespaces, records = append(flags, "--slots-per-namespace", "1"), nil, load.records
		for i := range 4 * size {
			namespaces = append(namespaces, fmt.Sprint("tenant-", i))
		}
	}
	for range clusters {
		c, err := procs.Start(deadline(t), procs.Config{Binary: binary(t), Dir: t.TempDir(), Nodes: size, Flags: flags})
		check(t, err)
		t.Cleanup(c.Close)
		check(t, c.Node(0).WaitHealthy(deadline(t)))
		proxy := startProxy(t, c.Node(0).Addr)
		awaitProxyNodes(t, proxy, size)
		for _, namespace := range namespaces {
			f.bench, err = bench.Load(t.Context(), storesOf(t, []string{namespace}, c.Addrs()[:1]), records)
			check(t, err)
		}
		f.nodes = append(f.nodes, c.Nodes()...)
		f.stores[anyNode] = append(f.stores[anyNode], storesOf(t, namespaces, c.Addrs())...)
		f.stores[proxied] = append(f.stores[proxied], storesOf(t, namespaces, []string{proxy})...)
	}
	for _, stores := range f.stores {
		rand.Shuffle(len(stores), func(i, j int) { stores[i], stores[j] = stores[j], stores[i] })
	}
	return f
}

// stopJostling has a node wait for a free core, and then keep it until it has nothing to do.
//
// Ordinarily a node that is woken takes a core at once. Many nodes then starve their clients, and each gets a trickle of
// calls in place of its share of the load. Nodes on machines of their own could not do that.
func stopJostling(t *testing.T, n *procs.Node) {
	// A thread that has used its whole slice waits until the others have had as much, which must be well within a heartbeat's allowance.
	const slice = 10 * time.Millisecond
	policy := unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: 19, Runtime: uint64(slice)}
	// A new thread inherits the policy of its maker, which may not have it yet.
	for done, more := map[string]bool{}, true; more; {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", n.PID()))
		check(t, err)
		more = false
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			check(t, err)
			check(t, unix.SchedSetAttr(id, &policy, 0))
			more, done[thread.Name()] = more || !done[thread.Name()], true
		}
	}
}

// storesOf gives each namespace an equal share of the connections to some addresses.
func storesOf(t *testing.T, namespaces, addrs []string) (stores []bench.Store) {
	for _, client := range connect(t, addrs...) {
		for _, namespace := range namespaces {
			stores = append(stores, bench.Datastore{Client: client, Namespace: namespace})
		}
	}
	return stores
}

// warmUp runs a workload until every node has filled its heap once. Until then each allocation is a page
// fault, and a large fleet, whose nodes share the same cores, would still be paying for those when measured.
func (f *fleet) warmUp(w bench.Workload) {
	collections := func(n *procs.Node) int { return metricOf(f.t, n.Addr, "go_gc_duration_seconds_count") }
	cold := map[*procs.Node]int{}
	for _, n := range f.nodes {
		cold[n] = collections(n)
	}
	for len(cold) > 0 {
		f.run(w, anyNode, *costSpan)
		maps.DeleteFunc(cold, func(n *procs.Node, before int) bool { return collections(n) != before })
	}
}

func (f *fleet) coresAtRest() float64 {
	before, began := f.spent(), time.Now()
	time.Sleep(*costSpan)
	return float64(f.spent()-before) / float64(time.Since(began))
}

func (f *fleet) spent() (total time.Duration) {
	for _, n := range f.nodes {
		total += cpuOf(f.t, n)
	}
	return total
}

// run gives a workload its usual clients for every three nodes.
func (f *fleet) run(w bench.Workload, way string, span time.Duration) cost {
	w.Clients = w.Clients * len(f.nodes) / 3
	f.bench.Use(f.stores[way])
	before := f.spent()
	result, err := f.bench.Run(f.t.Context(), w, span)
	check(f.t, err)
	return cost{f.spent() - before - time.Duration(f.idle*float64(result.Elapsed)), result.Operations}
}

// metricLines returns those of a server's metrics that begin with a prefix.
func metricLines(t *testing.T, addr, prefix string) ([]string, error) {
	body, err := dial.Target{Addr: addr}.Stream(t.Context(), http.MethodGet, "/metrics", "text/plain", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(text))), func(line string) bool { return !strings.HasPrefix(line, prefix) }), err
}

// metricOf returns the value of a metric that has no labels.
func metricOf(t *testing.T, addr, name string) int {
	lines, err := metricLines(t, addr, name+" ")
	check(t, err)
	value, err := strconv.ParseFloat(strings.Fields(lines[0])[1], 64)
	check(t, err)
	return int(value)
}

// awaitProxyNodes waits until a proxy can use some number of nodes.
func awaitProxyNodes(t *testing.T, addr string, want int) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		lines, err := metricLines(t, addr, "kindred_proxy_node_ready{")
		got := len(slices.DeleteFunc(lines, func(line string) bool { return !strings.HasSuffix(line, " 1\n") }))
		if got != want {
			return fmt.Errorf("the proxy can use %d nodes, want %d: %w", got, want, err)
		}
		return nil
	})
}

func TestProxyGivenOneNodeOutlivesIt(t *testing.T) {
	t.Parallel()
	c := startProcesses(t, 3)
	addr := startProxy(t, c.Node(0).Addr)
	awaitProxyNodes(t, addr, 3)
	clients := connect(t, addr)
	signGuestbook(t, "before", clients, 3)
	c.Node(0).Kill()
	awaitProxyNodes(t, addr, 2)
	signGuestbook(t, "after", clients, 3)
}
