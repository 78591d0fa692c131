package e2e

import (
	"flag"
	"fmt"
	"io"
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

var costSpan = flag.Duration("span", 5*time.Second, "how long TestCostOfNodes measures each figure")

// TestCostOfNodes prints how the processor time of idling, and of each sort of call, grows with the cluster and its clients:
//
//	go test ./test/e2e -run TestCostOfNodes -v -scale -timeout 1h
func TestCostOfNodes(t *testing.T) {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	spread, confined := baseline{}, baseline{}
	for _, size := range []int{3, 6, 12, 24} {
		t.Run(fmt.Sprint(size, "/spread"), func(t *testing.T) {
			c := startSized(t, size)
			t.Logf("idle: %.1f%% of a core and %d MiB a node", 100*c.idle/float64(size), memoryOf(t, c.Node(0), "VmRSS:"))
			c.measure(spread, []string{""}, bench.DefaultPreload, "get", "eventual-query", "strong-query", "transfer", "insert")
		})
		t.Run(fmt.Sprint(size, "/confined"), func(t *testing.T) {
			var tenants []string
			for i := range 4 * size {
				tenants = append(tenants, fmt.Sprint("tenant-", i))
			}
			startSized(t, size, "--slots-per-namespace", "1").measure(confined, tenants, 100, "eventual-query", "strong-query")
		})
	}
}

// cost is the nodes' processor time for one operation. Idling is cheaper on a busy machine than
// on a quiet one, so taking it away flatters a large cluster, and the truth lies between the two.
type cost struct{ lessIdling, whole time.Duration }

// baseline has the first cost measured of each sort of call, which is that in the smallest cluster.
type baseline map[string]cost

func (b baseline) compare(name string, c cost) string {
	if _, found := b[name]; !found {
		b[name] = c
	}
	return fmt.Sprintf("%v (×%.2f; %v with idling)", c.lessIdling, float64(c.lessIdling)/float64(b[name].lessIdling), c.whole)
}

// sized is a cluster in Firestore mode, and a proxy that was given one of its nodes.
type sized struct {
	*procs.Cluster
	t     *testing.T
	proxy string
	// idle is how many cores its nodes take between them at rest.
	idle float64
}

func startSized(t *testing.T, size int, flags ...string) *sized {
	cluster, err := procs.Start(deadline(t), procs.Config{Binary: binary(t), Dir: t.TempDir(), Nodes: size, Flags: append(flags, "--mode", "firestore")})
	check(t, err)
	t.Cleanup(cluster.Close)
	check(t, cluster.Node(0).WaitHealthy(deadline(t)))
	c := &sized{Cluster: cluster, t: t, proxy: startProxy(t, cluster.Node(0).Addr)}
	awaitProxyNodes(t, c.proxy, size)
	c.idle = min(c.coresAtRest(), c.coresAtRest()) // The first may have some of the work of starting.
	return c
}

func (c *sized) coresAtRest() float64 {
	before, began := c.spent(), time.Now()
	time.Sleep(*costSpan)
	return float64(c.spent()-before) / float64(time.Since(began))
}

func (c *sized) spent() (total time.Duration) {
	for _, n := range c.Nodes() {
		total += cpuOf(c.t, n)
	}
	return total
}

// stores gives each namespace an equal share of the connections to some addresses.
func (c *sized) stores(namespaces, addrs []string) (stores []bench.Store) {
	for _, client := range connect(c.t, addrs...) {
		for _, namespace := range namespaces {
			stores = append(stores, bench.Datastore{Client: client, Namespace: namespace})
		}
	}
	rand.Shuffle(len(stores), func(i, j int) { stores[i], stores[j] = stores[j], stores[i] })
	return stores
}

// measure runs workloads through any node and through the proxy. Each has the benchmark's clients for every three nodes.
func (c *sized) measure(first baseline, namespaces []string, records int, names ...string) {
	var loaded *bench.Bench
	for _, namespace := range namespaces {
		var err error
		loaded, err = bench.Load(c.t.Context(), c.stores([]string{namespace}, c.Addrs()[:1]), records)
		check(c.t, err)
	}
	direct, proxied := c.stores(namespaces, c.Addrs()), c.stores(namespaces, []string{c.proxy})
	for _, name := range names {
		chosen, err := bench.Select(bench.All(), []string{name})
		check(c.t, err)
		w := chosen[0]
		w.Clients = w.Clients * len(c.Nodes()) / 3
		c.t.Logf("%s, %d clients: %s through any node, %s through the proxy", name, w.Clients,
			first.compare(name, c.cost(loaded, direct, w)), first.compare("proxied "+name, c.cost(loaded, proxied, w)))
	}
}

func (c *sized) cost(b *bench.Bench, through []bench.Store, w bench.Workload) cost {
	b.Use(through)
	_, err := b.Run(c.t.Context(), w, *costSpan/4) // To warm up.
	check(c.t, err)
	before := c.spent()
	result, err := b.Run(c.t.Context(), w, *costSpan)
	check(c.t, err)
	spent := c.spent() - before
	each := func(d time.Duration) time.Duration {
		return (d / time.Duration(result.Operations)).Round(time.Microsecond)
	}
	return cost{each(spent - time.Duration(c.idle*float64(result.Elapsed))), each(spent)}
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
