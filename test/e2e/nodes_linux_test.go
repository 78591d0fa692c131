package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// TestCostOfNodes prints how the processor time of idling, and of each sort of call, grows with the cluster:
//
//	go test ./test/e2e -run TestCostOfNodes -v -scale
func TestCostOfNodes(t *testing.T) {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	for _, size := range []int{3, 6, 12, 24} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { measureNodes(t, size) })
	}
}

func measureNodes(t *testing.T, size int) {
	const span = 3 * time.Second
	c, err := procs.Start(deadline(t), procs.Config{Binary: binary(t), Dir: t.TempDir(), Nodes: size, Flags: []string{"--group-commit-rate", "0"}})
	check(t, err)
	defer c.Close()
	check(t, c.Node(0).WaitHealthy(deadline(t)))
	spent := func() (total time.Duration) {
		for _, n := range c.Nodes() {
			total += cpuOf(t, n)
		}
		return total
	}
	before := spent()
	time.Sleep(span)
	idle := float64(spent()-before) / float64(span)
	t.Logf("idle: %.1f%% of a core and %d MiB a node", 100*idle/float64(size), memoryOf(t, c.Node(0), "VmRSS:"))

	var stores []bench.Store
	for _, client := range connect(t, c.Addrs()...) {
		stores = append(stores, bench.Datastore{Client: client})
	}
	loaded, err := bench.Load(t.Context(), stores, bench.DefaultPreload)
	check(t, err)
	workloads, err := bench.Select(bench.Workloads(), []string{"get", "query", "transfer", "insert"})
	check(t, err)
	for _, w := range workloads {
		before := spent()
		result, err := loaded.Run(t.Context(), w, span)
		check(t, err)
		t.Logf("%s: %v an operation, over all nodes", w.Name, ((spent() - before) / time.Duration(result.Operations)).Round(time.Microsecond))
	}
}
