package e2e

import (
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var (
	costSpan  = flag.Duration("span", 2*time.Second, "how long each of TestCostOfNodes's turns lasts")
	costTurns = flag.Int("turns", 4, "how many turns TestCostOfNodes adds up for each figure")
)

// TestCostOfNodes prints how the processor time of idling, and of each sort of call, grows with the cluster and its clients:
//
//	go test ./test/e2e -run TestCostOfNodes -v -scale -timeout 1h
//
// More processes on the same cores cost more, whatever they do. So each size is compared with three nodes, and
// also with as many nodes in clusters of three, which share nothing. They take turns, since the machine's speed drifts.
func TestCostOfNodes(t *testing.T) {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	for _, size := range []int{6, 12, 24} {
		t.Run(fmt.Sprint(size, "/spread"), func(t *testing.T) {
			compareCosts(t, size, tenancy{records: bench.DefaultPreload}, "get", "strong-query", "eventual-query", "transfer", "insert")
		})
		t.Run(fmt.Sprint(size, "/confined"), func(t *testing.T) {
			// The strong query comes first, and so waits for the replicas to apply what was loaded.
			compareCosts(t, size, tenancy{confined: true, records: 100}, "strong-query", "eventual-query")
		})
	}
}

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
	three, apart, whole := startFleet(t, 1, 3, load), startFleet(t, size/3, 3, load), startFleet(t, 1, size, load)
	fleets := []*fleet{three, apart, whole}
	// The first look may have some of the work of starting.
	for range 2 {
		for _, f := range fleets {
			f.idle = min(f.idle, f.coresAtRest())
		}
	}
	t.Logf("an idle node: %.1f%% of a core among 3, %.1f%% among %d", 100*three.idle/3, 100*whole.idle/float64(size), size)
	for _, name := range workloads {
		chosen, err := bench.Select(bench.All(), []string{name})
		check(t, err)
		for _, way := range []string{anyNode, proxied} {
			costs := map[*fleet]cost{}
			for _, f := range fleets {
				f.run(chosen[0], way, *costSpan/4) // To warm up.
			}
			for range *costTurns {
				for _, f := range fleets {
					costs[f] = costs[f].plus(f.run(chosen[0], way, *costSpan))
				}
			}
			each := costs[whole].microseconds()
			t.Logf("%s through %s: %.0f µs, which is %.2f times 3 nodes (%.0f µs), and %.2f times %d in threes (%.0f µs)", name, way,
				each, each/costs[three].microseconds(), costs[three].microseconds(), each/costs[apart].microseconds(), size, costs[apart].microseconds())
		}
	}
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
	nodes []*procs.Node
	// bench serves for all the clusters, which were loaded alike.
	bench  *bench.Bench
	stores map[string][]bench.Store
	// idle is how many cores the nodes take between them at rest.
	idle float64
}

func startFleet(t *testing.T, clusters, size int, load tenancy) *fleet {
	f := &fleet{t: t, stores: map[string][]bench.Store{}, idle: math.Inf(1)}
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

// storesOf gives each namespace an equal share of the connections to some addresses.
func storesOf(t *testing.T, namespaces, addrs []string) (stores []bench.Store) {
	for _, client := range connect(t, addrs...) {
		for _, namespace := range namespaces {
			stores = append(stores, bench.Datastore{Client: client, Namespace: namespace})
		}
	}
	return stores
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

// awaitProxyNodes waits until a proxy can use some number of nodes.
func awaitProxyNodes(t *testing.T, addr string, want int) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		body, err := dial.Target{Addr: addr}.Stream(t.Context(), http.MethodGet, "/metrics", "text/plain", nil)
		if err != nil {
			return err
		}
		defer body.Close()
		text, err := io.ReadAll(body)
		got := 0
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, "kindred_proxy_node_ready{") && strings.HasSuffix(line, " 1\n") {
				got++
			}
		}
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
