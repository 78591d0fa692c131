package kindredtest_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/kindredtest"
)

type note struct{ N int }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t testing.TB, client *datastore.Client, name string, n int) *datastore.Key {
	t.Helper()
	key, err := client.Put(t.Context(), datastore.NameKey("Note", name, nil), &note{n})
	must(t, err)
	return key
}

func wantNotes(t testing.TB, client *datastore.Client, want int) {
	t.Helper()
	keys, err := client.GetAll(t.Context(), datastore.NewQuery("Note").KeysOnly(), nil)
	must(t, err)
	if len(keys) != want {
		t.Fatalf("a global query finds %d notes, want %d", len(keys), want)
	}
}

func TestEveryNodeSeesEachCommitAtOnce(t *testing.T) {
	t.Parallel()
	c := kindredtest.New(t)
	clients := []*datastore.Client{c.Client, c.ClientOf(1), c.ClientOf(2)}
	for i := range 30 {
		put(t, clients[i%3], "", i)
		_, err := clients[i%3].RunInTransaction(t.Context(), func(tx *datastore.Transaction) error {
			_, err := tx.PutMulti([]*datastore.Key{datastore.NameKey("Note", fmt.Sprint(i), nil), datastore.IncompleteKey("Note", nil)}, []note{{}, {}})
			return err
		})
		must(t, err)
		for _, client := range clients {
			wantNotes(t, client, 3*(i+1))
		}
	}
}

func TestDataOutlivesNodesAndClusters(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := kindredtest.New(t, kindredtest.Dir(dir))
	put(t, c.Client, "a", 1)
	c.Stop(1)
	put(t, c.Client, "b", 1)
	c.Restart(1)
	c.Partition(2)
	put(t, c.Client, "c", 1)
	wantNotes(t, c.ClientOf(2), 2)
	c.Heal()
	must(t, c.Close())
	wantNotes(t, kindredtest.New(t, kindredtest.Dir(dir)).Client, 3)
}

func TestSeed(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "notes.jsonl")
	must(t, os.WriteFile(path, []byte(`{"key": {"partitionId": {"projectId": "elsewhere"}, "path": [{"kind": "Note", "name": "a"}]}}`), 0o600))
	c := kindredtest.New(t, kindredtest.Seed(path))
	wantNotes(t, c.ClientOf(2), 1)
	if _, err := kindredtest.Start(kindredtest.Seed(path + ".gone")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("with no such file: %v", err)
	}
}

func TestProjectAndIndexFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "index.yaml")
	must(t, os.WriteFile(file, []byte("indexes:\n- kind: Note\n  ancestor: yes\n  properties:\n  - name: N\n"), 0o600))
	c := kindredtest.New(t, kindredtest.Project("shop"), kindredtest.IndexFile(file), kindredtest.RequireIndexes())
	under := datastore.NewQuery("Note").Ancestor(put(t, c.Client, "a", 1)).KeysOnly()
	_, err := c.Client.GetAll(t.Context(), under.Order("N"), nil)
	must(t, err)
	if _, err := c.Client.GetAll(t.Context(), under.Order("-N"), nil); err == nil {
		t.Error("a query was answered whose index the file does not declare")
	}
	wantNotes(t, c.InProject(t, "shop").Client, 1)
	wantNotes(t, c.InProject(t, "test").Client, 0)
}

func TestAMissingNodeIsNamed(t *testing.T) {
	c, err := kindredtest.Start(kindredtest.Nodes(1))
	must(t, err)
	defer func() {
		if got, want := fmt.Sprint(recover()), "kindredtest: there is no node 1; the nodes are 0 to 0"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		must(t, c.Close())
	}()
	c.ClientOf(1)
}
