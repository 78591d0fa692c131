package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/kindredtest"
)

var writeFormat = flag.Bool("write-format", false, "write this version's data into testdata, if its format has none there")

// What follows is stored in testdata. It can never change, since those directories are never written again.

const storedIndexes = "indexes:\n- kind: Task\n  properties:\n  - name: Done\n  - name: Rank\n    direction: desc\n"

type storedTask struct {
	Done bool
	Rank int
}

var storedSample = &datastore.Key{Kind: "Sample", Name: "é\x00", Namespace: "ns", Parent: &datastore.Key{Kind: "Shelf", ID: -7, Namespace: "ns"}}

func storedValues() datastore.PropertyList {
	return datastore.PropertyList{
		{Name: "array", Value: []any{int64(1), "two"}}, {Name: "blob", Value: []byte{0, 0xff}}, {Name: "bool", Value: true},
		{Name: "double", Value: -1.5}, {Name: "entity", Value: &datastore.Entity{Properties: []datastore.Property{{Name: "inner", Value: "x"}}}},
		{Name: "integer", Value: int64(math.MinInt64)}, {Name: "key", Value: storedSample},
		{Name: "long", Value: bytes.Repeat([]byte{7}, 2000), NoIndex: true}, {Name: "null"},
		{Name: "point", Value: datastore.GeoPoint{Lat: -90, Lng: 180}}, {Name: "string", Value: "世界"},
		{Name: "time", Value: time.UnixMicro(1_700_000_000_123_456).UTC()},
	}
}

const storedTasks = 20

// writeStored leaves the last node without the later writes, so that the others store debts and kept entries too.
func writeStored(t *testing.T, dir string) {
	c, err := kindredtest.Start(kindredtest.Dir(dir), kindredtest.Indexes(storedIndexes))
	check(t, err)
	values := storedValues()
	_, err = c.Client.Put(t.Context(), storedSample, &values)
	check(t, err)
	var keys []*datastore.Key
	for rank := range storedTasks + 1 {
		if rank == storedTasks/2 {
			check(t, c.Close()) // Opening a store again turns its log into tables.
			c, err = kindredtest.Start(kindredtest.Dir(dir))
			check(t, err)
			c.Stop(2)
		}
		key, err := c.Client.Put(t.Context(), datastore.IncompleteKey("Task", nil), &storedTask{Rank: rank})
		check(t, err)
		keys = append(keys, key)
	}
	_, err = c.Client.RunInTransaction(t.Context(), func(tx *datastore.Transaction) error {
		if _, err := tx.Put(keys[0], &storedTask{Done: true}); err != nil {
			return err
		}
		return tx.Delete(keys[storedTasks])
	})
	check(t, err)
	check(t, c.Close())
}

func TestDataOfEveryFormatOpensWhole(t *testing.T) {
	own := fmt.Sprint("testdata/format-", node.Format)
	if *writeFormat {
		check(t, os.Mkdir(own, 0o755))
		writeStored(t, own)
	}
	for format := 1; format <= node.Format; format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "data")
			check(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format-", format))))
			// No index is declared here, so the query below passes only by the stored one.
			c := kindredtest.New(t, kindredtest.Dir(dir), kindredtest.RequireIndexes())
			c.CatchUp()
			for i := range c.Nodes() {
				expectStored(t, c.ClientOf(i))
			}
			fresh, err := c.Client.AllocateIDs(t.Context(), []*datastore.Key{datastore.IncompleteKey("Other", nil)})
			check(t, err)
			if err := c.Client.Get(t.Context(), datastore.IDKey("Task", fresh[0].ID, nil), &storedTask{}); !errors.Is(err, datastore.ErrNoSuchEntity) {
				t.Errorf("a new ID is one that was handed out before: %v", err)
			}
		})
	}
}

// Format 1 stored these with its third node down. One transaction had prepared both its groups, and another only one.
func TestUnfinishedTransactionsOfFormat1AreFinished(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	check(t, os.CopyFS(dir, os.DirFS("testdata/unfinished-1")))
	c := kindredtest.New(t, kindredtest.Dir(dir))
	for name, want := range map[string]error{"prepared-a": nil, "prepared-b": nil, "half-a": datastore.ErrNoSuchEntity, "half-b": datastore.ErrNoSuchEntity} {
		if err := c.Client.Get(deadline(t), datastore.NameKey("Task", name, nil), &storedTask{}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	c.CatchUp()
	expectCount(t, c.ClientOf(2), datastore.NewQuery("Task").FilterField("Rank", "=", 7), 2)
}

func expectStored(t *testing.T, client *datastore.Client) {
	var samples []datastore.PropertyList
	keys, err := client.GetAll(t.Context(), datastore.NewQuery("Sample").Namespace("ns").FilterField("entity.inner", "=", "x"), &samples)
	check(t, err)
	byName := cmpopts.SortSlices(func(a, b datastore.Property) bool { return a.Name < b.Name })
	if diff := cmp.Diff([]datastore.PropertyList{storedValues()}, samples, byName); diff != "" || !keys[0].Equal(storedSample) {
		t.Errorf("keys %v: %s", keys, diff)
	}

	var got, want []storedTask
	keys, err = client.GetAll(t.Context(), datastore.NewQuery("Task").FilterField("Done", "=", false).Order("-Rank"), &got)
	check(t, err)
	for rank := storedTasks - 1; rank > 0; rank-- {
		want = append(want, storedTask{Rank: rank})
	}
	looked := make([]storedTask, len(keys))
	check(t, client.GetMulti(t.Context(), keys, looked))
	if diff := cmp.Diff([][]storedTask{want, want}, [][]storedTask{got, looked}); diff != "" {
		t.Error(diff)
	}
}
