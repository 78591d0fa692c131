package e2e

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var (
	scale  = flag.Bool("scale", false, "measure what stored groups cost")
	groups = flag.Int("groups", 200_000, "how many groups -scale stores")
)

// TestScale prints what a cluster of many groups costs:
//
//	go test ./test/e2e -run TestScale -v -timeout 0 -scale -groups 10000000
func TestScale(t *testing.T) {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	const parts, missed, idleTime = 4, 5000, 10 * time.Second
	c := startProcesses(t, 3)
	clients := connect(t, c.Addrs()...)
	report := func(what string, work func()) {
		began := time.Now()
		work()
		t.Logf("%s: %v", what, time.Since(began).Round(time.Millisecond))
	}
	memory := func(when string) {
		for _, n := range c.Nodes() {
			t.Logf("%s %s: %d MiB resident, %d MiB at most", n.Name, when, memoryOf(t, n, "VmRSS:"), memoryOf(t, n, "VmHWM:"))
		}
	}

	for part := range parts {
		report(fmt.Sprint("store ", *groups/parts, " groups"), func() { storeGroups(t, clients, "Stored", *groups/parts) })
		memory(fmt.Sprint("with ", *groups/parts*(part+1), " groups"))
	}
	victim := c.Node(2)
	for i, n := range []*procs.Node{victim, c.Node(0)} {
		if i == 0 {
			n.Kill()
		} else {
			check(t, n.Stop(deadline(t)))
		}
		report("ready after "+[]string{"SIGKILL", "SIGTERM"}[i], func() { check(t, c.StartAll(deadline(t))) })
	}

	victim.Kill()
	storeGroups(t, clients[:2], "Missed", missed)
	time.Sleep(5 * time.Second) // Groups go to sleep, and compactions end.
	before := []time.Duration{cpuOf(t, c.Node(0)), cpuOf(t, c.Node(1))}
	time.Sleep(idleTime)
	for i, spent := range before {
		t.Logf("%s idle, with %s down: %.1f%% of a core", c.Node(i).Name, victim.Name, 100*float64(cpuOf(t, c.Node(i))-spent)/float64(idleTime))
	}

	report(fmt.Sprint("restart and catch up on ", missed, " groups"), func() {
		check(t, c.StartAll(deadline(t)))
		clustertest.Eventually(t, func() error {
			keys, err := clients[2].GetAll(t.Context(), datastore.NewQuery("Missed").KeysOnly(), nil)
			if err != nil || len(keys) != missed {
				return fmt.Errorf("it has %d groups, %w", len(keys), err)
			}
			return nil
		})
	})

	check(t, victim.Wipe())
	report("refill a wiped disk", func() {
		check(t, victim.Start())
		check(t, victim.WaitHealthy(t.Context()))
	})
	memory("at the end")
	counted, err := connect(t, victim.Addr)[0].RunAggregationQuery(t.Context(), datastore.NewQuery("Stored").NewAggregationQuery().WithCount("all"))
	check(t, err)
	if got, want := counted["all"].(*datastorepb.Value).GetIntegerValue(), int64(*groups/parts*parts); got != want {
		t.Errorf("the refilled node has %d groups, not %d", got, want)
	}
}

func storeGroups(t *testing.T, clients []*datastore.Client, kind string, n int) {
	t.Helper()
	const batch = 100
	var next atomic.Int64
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			for first := int(next.Add(batch)) - batch; first < n && !t.Failed(); first = int(next.Add(batch)) - batch {
				entries := slices.Repeat([]entry{{int64(first)}}, min(batch, n-first))
				if _, err := clients[i%len(clients)].PutMulti(t.Context(), slices.Repeat([]*datastore.Key{datastore.IncompleteKey(kind, nil)}, len(entries)), entries); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// procNumber reads the number that stands some fields after a marker in one of a node's files under /proc.
func procNumber(t *testing.T, n *procs.Node, file, marker string, field int) int {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", n.PID(), file))
	check(t, err)
	_, rest, _ := strings.Cut(string(text), marker)
	number, err := strconv.Atoi(strings.Fields(rest)[field])
	check(t, err)
	return number
}

func memoryOf(t *testing.T, n *procs.Node, name string) (mebibytes int) {
	return procNumber(t, n, "status", name, 0) >> 10
}

func cpuOf(t *testing.T, n *procs.Node) time.Duration {
	const user, system, tick = 11, 12, 10 * time.Millisecond
	return time.Duration(procNumber(t, n, "stat", ")", user)+procNumber(t, n, "stat", ")", system)) * tick
}
