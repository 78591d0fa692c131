package bulk_test

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/placement"
)

func remote(c *ct.Cluster, node int) *bulk.Remote {
	return bulk.NewRemote(dial.Target{Addr: c.Addr(node)})
}

func stream(entities ...*pb.Entity) iter.Seq2[*pb.Entity, error] {
	return func(yield func(*pb.Entity, error) bool) {
		for _, e := range entities {
			if !yield(proto.CloneOf(e), nil) {
				return
			}
		}
	}
}

func exported(t *testing.T, from bulk.Cluster, sel opsapi.Selection) (all []*pb.Entity) {
	t.Helper()
	_, err := (&bulk.Export{Selection: sel}).Run(t.Context(), from, func(e *pb.Entity) error {
		all = append(all, e)
		return nil
	})
	ct.Check(t, err)
	return all
}

func wantEntities(t *testing.T, got, want []*pb.Entity) {
	t.Helper()
	slices.SortFunc(want, func(a, b *pb.Entity) int {
		return strings.Compare(string(entity.EncodeKey(a.GetKey())), string(entity.EncodeKey(b.GetKey())))
	})
	for i := range min(len(got), len(want)) {
		if !proto.Equal(got[i], want[i]) {
			t.Fatalf("entity %d is\n%.500v\nwant\n%.500v", i, got[i].String(), want[i].String())
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d entities, want %d", len(got), len(want))
	}
}

// writeAs exports a project to a file or folder in one of the two formats.
func writeAs(t *testing.T, format string, from bulk.Cluster) string {
	path, x := filepath.Join(t.TempDir(), "out"), &bulk.Export{Selection: opsapi.Selection{Project: ct.Project}}
	if format == "managed" {
		w, err := exportfile.Create(path, exportfile.Filter{})
		ct.Check(t, err)
		_, err = x.Run(t.Context(), from, w.Write)
		_, finished := w.Finish()
		ct.Check(t, errors.Join(err, finished, w.Close()))
		return path
	}
	f, err := os.Create(path)
	ct.Check(t, err)
	w := exportfile.NewJSONLinesWriter(f)
	_, err = x.Run(t.Context(), from, w.Write)
	ct.Check(t, errors.Join(err, w.Flush(), f.Close()))
	return path
}

func TestRoundTripOfEveryValueType(t *testing.T) {
	original := qt.NewGenerator(ct.Project, 1).Entities(300)
	from := ct.Start(t, devcluster.Config{Nodes: 5, Factor: 3})
	from.Put(original...)
	from.Put(qt.Entity(qt.Key("neighbour", "A", 1), nil))
	whole := opsapi.Selection{Project: ct.Project}
	wantEntities(t, exported(t, remote(from, 1), whole), original)

	for _, format := range []string{"managed", "jsonl"} {
		// The ceiling would refuse this many commits to so few groups.
		config := devcluster.Config{}
		config.Server.Node.Settings = placement.Settings{CommitRate: 0.001, CommitBurst: 1}
		to, path := ct.Start(t, config), writeAs(t, format, remote(from, 0))
		for range 2 {
			done, err := bulk.Seed(t.Context(), remote(to, 2), path, ct.Project)
			if err != nil || done.Kinds.Total() != int64(len(original)) {
				t.Fatalf("%s: imported %v, %v", format, done, err)
			}
		}
		wantEntities(t, exported(t, remote(to, 0), whole), original)
	}

	for _, filter := range []exportfile.Filter{{Kinds: []string{"A"}}, {Namespaces: []string{"n", "", "n"}}, {Kinds: []string{"A"}, Namespaces: []string{"m"}}} {
		want := slices.DeleteFunc(slices.Clone(original), func(e *pb.Entity) bool { return !filter.Matches(e.GetKey()) })
		wantEntities(t, exported(t, remote(from, 2), opsapi.Selection{Project: ct.Project, Kinds: filter.Kinds, Namespaces: filter.Namespaces}), want)
	}
}

func TestImportMovesKeysAndKeepsTheLastCopy(t *testing.T) {
	c := ct.Start(t, devcluster.Config{Nodes: 1})
	var copies []*pb.Entity
	for n := range 600 {
		copies = append(copies, qt.Entity(qt.Key("old", "A", 1), qt.Props{"n": n, "friend": qt.Key("old", "A", 2)}))
	}
	copies = append(copies, qt.Entity(qt.Key("old", "__Stat_Total__", "total_entity_usage"), nil))
	done, err := (&bulk.Import{Project: "new", Database: "db"}).Run(t.Context(), remote(c, 0), stream(copies...))
	if err != nil || done.Skipped.Total() != 1 {
		t.Fatalf("imported %v, %v", done, err)
	}
	key, friend := qt.Key("new", "A", 1), qt.Key("new", "A", 2)
	key.PartitionId.DatabaseId, friend.PartitionId.DatabaseId = "db", "db"
	wantEntities(t, exported(t, remote(c, 0), opsapi.Selection{}), []*pb.Entity{qt.Entity(key, qt.Props{"n": 599, "friend": friend})})

	tooLong := qt.Entity(qt.Key("old", "A", "culprit"), qt.Props{"text": strings.Repeat("x", 1501)})
	if _, err := new(bulk.Import).Run(t.Context(), remote(c, 0), stream(copies[0], tooLong)); err == nil || !strings.Contains(err.Error(), "culprit") {
		t.Errorf("an invalid entity gave %v, which does not name it", err)
	}
}

func TestImportedIDsAreNeverAllocated(t *testing.T) {
	c, ctx := ct.Start(t, devcluster.Config{}), t.Context()
	allocate := func(node int) []*datastore.Key {
		keys, err := c.Client(node).AllocateIDs(ctx, slices.Repeat([]*datastore.Key{datastore.IncompleteKey("A", nil)}, 50))
		ct.Check(t, err)
		return keys
	}
	// These are the IDs that each node would give next. Only as parents do they appear, so no entity guards them.
	brought := map[int64]bool{}
	var entities []*pb.Entity
	for node := range c.Size() {
		last, _ := entity.CounterOf(allocate(node)[49].ID)
		for counter := last + 1; counter < last+100; counter++ {
			id := entity.ScatteredID(counter)
			brought[id], entities = true, append(entities, qt.Entity(qt.Key(ct.Project, "A", int(id), "Child", 1), nil))
		}
	}
	highest := entity.ScatteredID(entity.MaxCounter - 1)
	entities = append(entities, qt.Entity(qt.Key(ct.Project, "A", int(highest)), nil))
	_, err := new(bulk.Import).Run(ctx, remote(c, 0), stream(entities...))
	ct.Check(t, err)

	for node := range c.Size() {
		inserted, err := c.Client(node).Put(ctx, datastore.IncompleteKey("A", nil), &struct{}{})
		ct.Check(t, err)
		for _, key := range append(allocate(node), inserted) {
			if counter, _ := entity.CounterOf(key.ID); brought[key.ID] || counter >= entity.MaxCounter/2 {
				t.Fatalf("node %d allocated %d, from counter %d", node, key.ID, counter)
			}
		}
	}
	snapshot, err := c.Node(0).Service.Snapshot(ctx, opsapi.Selection{})
	ct.Check(t, err)
	page, err := c.Node(0).Service.Scan(ctx, opsapi.Scan{At: snapshot.At, Reservations: true})
	if err != nil || len(page.Rows) != 1 || page.Rows[0].Key.ID() != highest {
		t.Errorf("reserved singly: %v, %v; want only the ID that is above any floor", page.Rows, err)
	}
}

func TestExportIsOneSnapshotThroughWritesAndADeath(t *testing.T) {
	for _, nodes := range []int{3, 5} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			c, ctx := ct.Start(t, devcluster.Config{Nodes: nodes, Factor: 3}), t.Context()
			var original []*pb.Entity
			for id := 1; id <= 80; id++ { // Enough for more pages than are fetched ahead.
				original = append(original, qt.Entity(qt.Key(ct.Project, "A", id), qt.Props{"body": qt.Unindexed(make([]byte, 100<<10))}))
			}
			c.Put(original...)
			var got []*pb.Entity
			_, err := (&bulk.Export{Selection: opsapi.Selection{Project: ct.Project}}).Run(ctx, remote(c, 1), func(e *pb.Entity) error {
				got = append(got, e)
				if len(got) > 1 {
					return nil
				}
				c.Put(qt.Entity(qt.Key(ct.Project, "A", 79), nil), qt.Entity(qt.Key(ct.Project, "A", 81), nil))
				return errors.Join(c.Client(0).Delete(ctx, datastore.IDKey("A", 80, nil)), c.Stop(ctx, 1))
			})
			ct.Check(t, err)
			wantEntities(t, got, original)
		})
	}
}

func TestKeysThatAreNotUTF8(t *testing.T) {
	const escaped = "__bytes/w==__"
	c, ctx := ct.Start(t, devcluster.Config{Nodes: 1}), t.Context()
	old := []*pb.Entity{
		qt.Entity(qt.Key(ct.Project, "A", escaped), qt.Props{"a": 1}),
		qt.Entity(qt.Key(ct.Project, "A", escaped, "Child", 1), qt.Props{"a": 2}),
		qt.Entity(qt.Key(ct.Project, escaped, 1), qt.Props{"a": 3}),
	}
	_, err := new(bulk.Import).Run(ctx, remote(c, 0), stream(old...))
	ct.Check(t, err)
	_, err = bulk.Seed(ctx, remote(c, 0), writeAs(t, "managed", remote(c, 0)), ct.Project)
	ct.Check(t, err)
	wantEntities(t, exported(t, remote(c, 0), opsapi.Selection{Project: ct.Project}), old)

	// What was imported is the application's to find and to change.
	keys, err := c.Client(0).GetAll(ctx, datastore.NewQuery(escaped).KeysOnly(), nil)
	if err != nil || len(keys) != 1 {
		t.Fatalf("the query of the kind gave %v, %v", keys, err)
	}
	ct.Check(t, c.Client(0).DeleteMulti(ctx, append(keys, datastore.NameKey("A", escaped, nil))))
}
