package e2e

import (
	"context"
	"crypto/rand"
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
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/testkit/faultport"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// These print what heavy work costs on three processes, and what it does to a bystander that writes a tiny
// entity of its own. They fail if a call does, other than by a refusal for load, or if a node passes 1 GiB.
//
//	go test ./test/e2e -run TestHeavy -v -timeout 0 -scale

const memoryAimMiB = 1024

type loaded struct {
	*procs.Cluster
	t       *testing.T
	clients []*datastore.Client
	lastID  atomic.Int64
}

func startLoaded(t *testing.T) *loaded { return startLoadedFrom(t, binary) }

func startLoadedFrom(t *testing.T, program func(*testing.T) string, flags ...string) *loaded {
	if !*scale {
		t.Skip("a measurement; give -scale")
	}
	config := procs.Config{
		Binary: program(t), Dir: t.TempDir(), Nodes: 3, Flags: append([]string{"--mode", "firestore"}, flags...),
		Env: func(n *procs.Node) []string { return []string{faultport.AddrVariable + "=" + n.SpareAddr} },
	}
	c, err := procs.Start(deadline(t), config)
	check(t, err)
	t.Cleanup(c.Close)
	check(t, c.Node(0).WaitHealthy(deadline(t)))
	return &loaded{Cluster: c, t: t, clients: connect(t, c.Addrs()...)}
}

func (l *loaded) newKeys(count int, parent *datastore.Key) (keys []*datastore.Key) {
	for range count {
		keys = append(keys, datastore.IDKey("X", l.lastID.Add(1), parent))
	}
	return keys
}

func (l *loaded) running() []*procs.Node {
	return slices.DeleteFunc(l.Nodes(), func(n *procs.Node) bool { return n.PID() == 0 })
}

func (l *loaded) spent() (cpu time.Duration, loopback int) {
	for _, n := range l.running() {
		cpu += cpuOf(l.t, n)
	}
	table, err := os.ReadFile("/proc/net/dev")
	check(l.t, err)
	_, row, _ := strings.Cut(string(table), " lo:")
	loopback, err = strconv.Atoi(strings.Fields(row)[0])
	check(l.t, err)
	return cpu, loopback
}

// repeat makes a small call until stopped, and then returns how long each took, the quickest first.
func (l *loaded) repeat(name string, call heavyCall) (stop func() []time.Duration) {
	var took []time.Duration
	var over atomic.Bool
	var caller sync.WaitGroup
	client := connect(l.t, l.Node(1).Addr)[0] // On a connection of its own, as another program would be.
	caller.Go(func() {
		for ; len(took) == 0 || !over.Load(); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			if err := call(l.t.Context(), client); err != nil {
				l.t.Errorf("%s: %v", name, err)
			}
			took = append(took, time.Since(began))
		}
	})
	return func() []time.Duration {
		over.Store(true)
		caller.Wait()
		slices.Sort(took)
		return took
	}
}

func (l *loaded) rewriting(key *datastore.Key) heavyCall {
	return func(ctx context.Context, c *datastore.Client) error {
		_, err := c.Put(ctx, key, &storedTask{Rank: int(l.lastID.Add(1))})
		return err
	}
}

func strongQuery(kind string) heavyCall {
	return func(ctx context.Context, c *datastore.Client) error {
		_, err := c.GetAll(ctx, datastore.NewQuery(kind).KeysOnly().Limit(1), nil)
		return err
	}
}

// awaitRest returns once the nodes are all but idle, so that what earlier writes left to compact is not counted.
func (l *loaded) awaitRest() {
	for last, now := -time.Hour, time.Duration(0); ; last = now {
		if now, _ = l.spent(); now-last < 150*time.Millisecond {
			return
		}
		time.Sleep(time.Second)
	}
}

type heavyCall func(context.Context, *datastore.Client) error

// measure shares some calls among clients, and reports the cost of each of the items that one call counts for.
func (l *loaded) measure(name string, clients, calls, items int, call heavyCall) {
	cpuBefore, bytesBefore := l.spent()
	began, stop := time.Now(), l.repeat("the bystander", l.rewriting(datastore.NameKey("Bystander", "b", nil)))
	var started, refused atomic.Int64
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			for started.Add(1) <= int64(calls) {
				ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
				if err := call(ctx, l.clients[i%len(l.running())]); status.Code(err) == codes.ResourceExhausted {
					refused.Add(1)
				} else if err != nil {
					l.t.Errorf("%s: %.300v", name, err)
				}
				cancel()
			}
		})
	}
	all.Wait()
	took, waits := time.Since(began), stop()
	p99 := waits[len(waits)*99/100]
	cpu, bytes := l.spent()
	done := max(calls-int(refused.Load()), 1) * items
	l.t.Logf("%s, %d clients: %.1f s, %d of %d refused; each %v and %.1f kB; bystander's p99 %v; peak %d MiB", name, clients, took.Seconds(), refused.Load(), calls,
		((cpu - cpuBefore) / time.Duration(done)).Round(time.Microsecond), float64(bytes-bytesBefore)/float64(done)/1e3, p99.Round(time.Millisecond), l.peak())
}

// peak returns the most memory that a node has taken, which must be within the aim.
func (l *loaded) peak() (mib int) {
	for _, n := range l.running() {
		mib = max(mib, memoryOf(l.t, n, "VmHWM:"))
	}
	if mib > memoryAimMiB {
		l.t.Errorf("a node took %d MiB", mib)
	}
	return mib
}

func blobs(count, size int) []datastore.PropertyList {
	entities := make([]datastore.PropertyList, count)
	for i := range entities {
		blob := make([]byte, size)
		_, _ = rand.Read(blob) // It never fails.
		entities[i] = datastore.PropertyList{{Name: "blob", Value: blob, NoIndex: true}}
	}
	return entities
}

func (l *loaded) putting(parent func() *datastore.Key, entities []datastore.PropertyList) heavyCall {
	return func(ctx context.Context, c *datastore.Client) error {
		_, err := c.PutMulti(ctx, l.newKeys(len(entities), parent()), entities)
		return err
	}
}

func noParent() *datastore.Key { return nil }

func (l *loaded) newParent() *datastore.Key { return l.newKeys(1, nil)[0] }

func TestHeavyCommits(t *testing.T) {
	for _, shape := range []struct {
		count, size, calls int
		oneGroup           bool
	}{{9, 1e6, 100, false}, {9, 1e6, 100, true}, {1, 1e6, 400, false}, {500, 4e3, 100, false}} {
		for _, clients := range []int{2, 12, 100} {
			name := fmt.Sprintf("%d × %d kB", shape.count, shape.size/1e3)
			if shape.oneGroup {
				name += " in one group"
			}
			t.Run(name, func(t *testing.T) {
				l, parent := startLoaded(t), noParent
				if shape.oneGroup {
					parent = l.newParent
				}
				l.measure(name, clients, shape.calls, 1, l.putting(parent, blobs(shape.count, shape.size)))
			})
		}
	}
}

// Each width writes as many groups to a new cluster, so that all pay alike for flushes and compactions.
func TestHeavyTransactions(t *testing.T) {
	const groups = 100_000
	for _, width := range []int{1000, 10_000, 50_000, groups} {
		t.Run(fmt.Sprint(width), func(t *testing.T) {
			l := startLoaded(t)
			l.measure(fmt.Sprint("a transaction of ", width, " groups"), 1, groups/width, width, func(ctx context.Context, c *datastore.Client) error {
				keys := l.newKeys(width, nil)
				if _, err := c.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
					_, err := tx.PutMulti(keys, make([]storedTask, width))
					return err
				}); err != nil {
					return err
				}
				// A strong query waits for every group to be resolved, which is part of the cost.
				return strongQuery("X")(ctx, c)
			})
		})
	}
}

func TestHeavyOverwritesWithANodeDown(t *testing.T) {
	const entities, overwrites = 200, 2000
	l := startLoaded(t)
	absent, keys := l.Node(2), l.newKeys(entities, l.newParent())
	absent.Kill()
	var n atomic.Int64
	l.measure("1 MB overwritten", 4, overwrites, 1, func(ctx context.Context, c *datastore.Client) error {
		_, err := c.Put(ctx, keys[n.Add(1)%entities], &blobs(1, 1e6)[0])
		return err
	})
	check(t, absent.Start())
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	l.measure("catching up", 1, 1, 1, func(context.Context, *datastore.Client) error { return l.Node(0).WaitHealthy(ctx) })
}
