package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/kindredtest"
)

// longKeyed returns entities that take little to send, and whose index entries each repeat a key of 6 kB.
func longKeyed(count, values int) (keys []*datastore.Key, entities []datastore.PropertyList) {
	var parent *datastore.Key
	for range 4 {
		parent = datastore.NameKey("G", xs(1490), parent)
	}
	array := make([]any, values)
	for i := range array {
		array[i] = int64(i)
	}
	for i := range count {
		keys, entities = append(keys, datastore.IDKey("X", int64(i+1), parent)), append(entities, datastore.PropertyList{{Name: "a", Value: array}})
	}
	return keys, entities
}

func expectCount(t *testing.T, client *datastore.Client, q *datastore.Query, want int) {
	t.Helper()
	if keys, err := client.GetAll(t.Context(), q.KeysOnly(), nil); err != nil || len(keys) != want {
		t.Errorf("found %d entities, want %d: %v", len(keys), want, err)
	}
}

func TestCommitPastTheBoundOnIndexEntriesIsRefused(t *testing.T) {
	c := kindredtest.New(t, kindredtest.Nodes(1), kindredtest.Indexes("indexes:\n- kind: X\n  properties:\n  - name: a\n  - name: b\n"))
	keys, entities := longKeyed(40, 19_000)
	_, err := c.Client.PutMulti(t.Context(), keys, entities)
	expectError(t, err, codes.InvalidArgument, "index entries pass the limit of 128 MiB")

	_, entities = longKeyed(200, 140)
	keys = nil
	for i, e := range entities {
		keys, entities[i] = append(keys, datastore.IDKey("X", int64(i+1), nil)), append(e, datastore.Property{Name: "b", Value: e[0].Value})
	}
	_, err = c.Client.PutMulti(t.Context(), keys, entities)
	expectError(t, err, codes.InvalidArgument, "index entries pass the limit of 128 MiB")
	expectCount(t, c.Client, datastore.NewQuery("X"), 0)
}

func TestImportSplitsItsBatchesAndAnyOneEntityFits(t *testing.T) {
	// Each value and each name repeats in its entry too, which takes the first entity alone past the bound.
	var path []any
	for range 4 {
		path = append(path, "G", xs(1490))
	}
	name := strings.Repeat("a", 1400)
	var lines bytes.Buffer
	for i, values := range []int{19_000, 100} {
		line, err := protojson.Marshal(upsert(key(append(path, "X", i+1)...), qt.Props{name: numbers(values)}).GetUpsert())
		check(t, err)
		lines.Write(append(line, '\n'))
	}
	seed := filepath.Join(t.TempDir(), "seed.jsonl")
	check(t, os.WriteFile(seed, lines.Bytes(), 0o600))

	c := kindredtest.New(t, kindredtest.Nodes(1), kindredtest.Dir(t.TempDir()), kindredtest.Seed(seed))
	expectCount(t, c.Client, datastore.NewQuery("X").FilterField(name, "=", 99), 2)
	expectCount(t, c.Client, datastore.NewQuery("X").FilterField(name, "=", 18_999), 1)
}
