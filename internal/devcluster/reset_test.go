package devcluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/raftgroup"
)

type note struct{ N, M int }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, config devcluster.Config) *devcluster.Cluster {
	t.Helper()
	c, err := devcluster.Start(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func connect(t testing.TB, c *devcluster.Cluster, node int, project string) *datastore.Client {
	t.Helper()
	client, err := dial.Client(t.Context(), c.Addr(node), project)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func key(name any) *datastore.Key { return datastore.NameKey("Note", fmt.Sprint(name), nil) }

func wantNotes(t testing.TB, client *datastore.Client, want int) {
	t.Helper()
	if keys, err := client.GetAll(t.Context(), datastore.NewQuery("Note").KeysOnly(), nil); err != nil || len(keys) != want {
		t.Fatalf("a global query finds %d notes, %v; want %d", len(keys), err, want)
	}
}

// increment adds one to two groups in a transaction.
func increment(ctx context.Context, client *datastore.Client, pair int) error {
	keys := []*datastore.Key{key(2 * pair), key(2*pair + 1)}
	_, err := client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		notes := make([]note, 2)
		if err := tx.GetMulti(keys, notes); err != nil {
			if missing, _ := errors.AsType[datastore.MultiError](err); missing == nil {
				return err
			}
		}
		_, err := tx.PutMulti(keys, []note{{N: notes[0].N + 1}, {N: notes[1].N + 1}})
		return err
	})
	return err
}

// traces returns the spaces in which a node's store mentions a project.
func traces(t *testing.T, engine kv.Engine, project string) map[kv.Space]bool {
	spaces := map[kv.Space]bool{}
	must(t, kv.Scan(engine, nil, func(key, value []byte) error {
		// A key holds the project, as does a journal row's value. The catalog may name it too, in quotes.
		if mark := append([]byte(project), 0); bytes.Contains(key, mark) || bytes.Contains(value, mark) {
			spaces[kv.Space(key[0])] = true
		}
		return nil
	}))
	return spaces
}

func TestResetLeavesNoRowBehind(t *testing.T) {
	for _, project := range []string{"", "doomed"} {
		t.Run("project "+project, func(t *testing.T) {
			t.Parallel()
			config := devcluster.Config{Fresh: true, Dir: t.TempDir()}
			config.Server.Node.Indexes.File = []index.Definition{{Kind: "Note", Properties: []index.Property{{Name: "N"}, {Name: "M"}}}}
			config.Server.Node.Hooks.Limits = raftgroup.DefaultLimits()
			config.Server.Node.Hooks.Limits.TailBytes = 1 // Debts are recorded at once.
			c := start(t, config)
			doomed, spared := connect(t, c, 0, "doomed"), connect(t, c, 0, "doomed2")
			must(t, c.Hold(t.Context(), 2, ""))
			for i := range 12 {
				must(t, increment(t.Context(), doomed, i%3))
				must(t, increment(t.Context(), spared, i%3))
			}
			for _, space := range []kv.Space{kv.Debts, kv.KeptEntries, kv.Records, kv.Outcomes, kv.History, kv.Entities, kv.CompositeIndex} {
				deadline := time.Now().Add(time.Minute)
				for ; !traces(t, c.Engine(0), "doomed")[space]; time.Sleep(time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatalf("the test made no row in space %#x", space)
					}
				}
			}

			must(t, c.Reset(t.Context(), project))
			for i := range c.Size() {
				if left := traces(t, c.Engine(i), "doomed"); len(left) > 0 {
					t.Errorf("node %d still has rows in the spaces %v", i, left)
				}
			}
			must(t, increment(t.Context(), doomed, 0))
			must(t, c.Close())

			c = start(t, config)
			for i := range c.Size() {
				wantNotes(t, connect(t, c, i, "doomed"), 2)
				wantNotes(t, connect(t, c, i, "doomed2"), map[string]int{"": 0, "doomed": 6}[project])
			}
		})
	}
}

func TestResetEndsTransactionsAndKeepsIDsAndSettings(t *testing.T) {
	t.Parallel()
	c := start(t, devcluster.Config{Fresh: true})
	client := connect(t, c, 0, "p")
	must(t, c.SetCeiling(t.Context(), 500, 7))
	tx, err := client.NewTransaction(t.Context())
	must(t, err)
	_, err = tx.Put(key("late"), &note{})
	must(t, err)

	seen := map[int64]bool{}
	for range 3 {
		allocated, err := client.Put(t.Context(), datastore.IncompleteKey("Note", nil), &note{})
		must(t, err)
		if seen[allocated.ID] {
			t.Fatalf("the ID %d was allocated twice", allocated.ID)
		}
		seen[allocated.ID] = true
		must(t, c.Reset(t.Context(), ""))
	}
	if _, err := tx.Commit(); err == nil {
		t.Error("a transaction from before the reset committed after it")
	}
	wantNotes(t, client, 0)
	if got := c.Node(2).Cluster.Catalog().Settings; got.CommitBurst != 7 {
		t.Errorf("the settings are now %+v", got)
	}
}

func TestResetReachesAbsentNodes(t *testing.T) {
	t.Parallel()
	c := start(t, devcluster.Config{Fresh: true})
	must(t, increment(t.Context(), connect(t, c, 0, "p"), 0))
	must(t, c.Stop(t.Context(), 1))
	must(t, c.Partition(t.Context(), 2))
	if err := c.Reset(t.Context(), "p"); !dberr.Is(err, dberr.Precondition) {
		t.Fatalf("resetting one project: %v", err)
	}
	must(t, c.Reset(t.Context(), ""))
	for i := range c.Size() {
		wantNotes(t, connect(t, c, i, "p"), 0)
	}
}

// A node that crashes between storing a reset's catalog and erasing must erase before it serves.
func TestResetIsFinishedAfterACrash(t *testing.T) {
	t.Parallel()
	var crashed atomic.Pointer[kv.Memory]
	c := start(t, devcluster.Config{Fresh: true, Adjust: func(node int, c *server.Config) {
		if image := crashed.Load(); image != nil && node == 2 {
			c.Node.Engine = image
		}
	}})
	must(t, increment(t.Context(), connect(t, c, 0, "p"), 0))
	image := c.Engine(2).(*kv.Memory).Clone()
	must(t, c.Reset(t.Context(), ""))
	must(t, c.Stop(t.Context(), 2))
	batch := image.NewBatch()
	for _, name := range []string{"catalog", "syncs"} { // With fewer syncs it would be refused as an old copy.
		value, _, err := c.Engine(2).Get(kv.Meta.Key(name))
		must(t, err)
		batch.Set(kv.Meta.Key(name), value)
	}
	must(t, batch.Commit())
	crashed.Store(image)

	must(t, c.Restart(t.Context(), 2))
	for i := range c.Size() {
		wantNotes(t, connect(t, c, i, "p"), 0)
	}
}

func TestResetsUnderLoad(t *testing.T) {
	t.Parallel()
	c := start(t, devcluster.Config{})
	var workers sync.WaitGroup
	var done atomic.Bool
	counted := make([]int, c.Size())
	for i := range c.Size() {
		doomed, spared := connect(t, c, i, "doomed"), connect(t, c, i, "spared")
		workers.Go(func() {
			for !done.Load() {
				_ = increment(t.Context(), doomed, i%2) // Resets and rivals make it fail.
			}
		})
		workers.Go(func() {
			for ; !done.Load() || counted[i] == 0; counted[i]++ {
				if err := increment(t.Context(), spared, i); err != nil {
					t.Errorf("another project's transaction: %v", err)
					return
				}
			}
		})
	}
	doomed := connect(t, c, 0, "doomed")
	for range 25 {
		must(t, increment(t.Context(), doomed, 9))
		must(t, c.Reset(t.Context(), "doomed"))
	}
	done.Store(true)
	workers.Wait()
	must(t, c.CatchUp(t.Context(), ""))

	read := func(node int, project string) (notes []note) {
		_, err := connect(t, c, node, project).GetAll(t.Context(), datastore.NewQuery("Note"), &notes)
		must(t, err)
		return notes
	}
	first := read(0, "doomed")
	for i := range c.Size() {
		for n, got := range read(i, "spared") {
			if got.N != counted[n/2] {
				t.Errorf("node %d has %d in note %d of the other project, want %d", i, got.N, n, counted[n/2])
			}
		}
		if notes := read(i, "doomed"); fmt.Sprint(notes) != fmt.Sprint(first) {
			t.Errorf("node %d has %v, and node 0 %v", i, notes, first)
		}
	}
	for n := 0; n < len(first); n += 2 {
		if len(first)%2 != 0 || len(first) > 4 || first[n] != first[n+1] {
			t.Fatalf("a transaction survived a reset, or part of one did: %v", first)
		}
	}
}
