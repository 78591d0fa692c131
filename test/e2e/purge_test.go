package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/internal/testkit/residue"
)

type order struct {
	Buyer string
	Tags  []string
	Note  string `datastore:",noindex"`
}

// storeTenant puts a tenant's name in its namespace, keys and values, and in what transactions and refusals leave behind.
func storeTenant(t *testing.T, client *datastore.Client, name string) (keys []*datastore.Key) {
	for i := range 40 {
		root := &datastore.Key{Namespace: name, Kind: "Buyer", Name: fmt.Sprintf("%s-%d@example.com", name, i)}
		keys = append(keys, root, &datastore.Key{Namespace: name, Kind: "Order", ID: 1, Parent: root})
	}
	orders := make([]order, len(keys))
	for version := range 2 {
		for i := range orders {
			orders[i] = order{name, []string{name + "-tag"}, strings.Repeat(name, 10+version)}
		}
		_, err := client.PutMulti(t.Context(), keys, orders)
		check(t, err)
	}
	_, err := client.RunInTransaction(t.Context(), func(tx *datastore.Transaction) error {
		_, err := tx.PutMulti(keys[:6], orders[:6])
		return err
	})
	check(t, err)
	if _, err := client.Mutate(t.Context(), datastore.NewInsert(keys[1], &orders[1])); err == nil {
		t.Fatal("an entity was inserted twice")
	}
	return keys
}

func TestPurgeLeavesNoTraceOfATenantInAnyFile(t *testing.T) {
	const gone, kept = "tenant-to-erase", "tenant-that-stays"
	dir := t.TempDir()
	c, err := procs.Start(deadline(t), procs.Config{Binary: binary(t), Dir: dir, Nodes: 3, Flags: []string{"--mode", "firestore"}})
	check(t, err)
	t.Cleanup(c.Close)
	check(t, c.Node(0).WaitHealthy(deadline(t)))
	client := connect(t, c.Addrs()...)[0]
	run := func(args ...string) {
		_, err := c.Node(0).Run(deadline(t), args...)
		check(t, err)
	}
	storeTenant(t, client, gone)
	keys := storeTenant(t, client, kept)
	aside := filepath.Join(c.Node(1).DataDir, "old-copy-20260101-000000.000")
	check(t, os.Mkdir(aside, 0o700))
	check(t, os.WriteFile(filepath.Join(aside, "000001.log"), []byte(gone), 0o600))
	expectTraces := func(want bool) {
		t.Helper()
		for _, n := range c.Nodes() {
			if files, err := residue.Find(n.DataDir, gone); err != nil || (len(files) > 0) != want {
				t.Fatalf("the files with the tenant's name are %q (%v)", files, err)
			}
		}
	}

	// A member that is away has the tenant whole, and holds the purge up.
	check(t, c.Node(2).Stop(deadline(t)))
	run("delete", "--project", project, "--namespace", gone, "--yes")
	expectTraces(true)
	if _, err := c.Node(0).Run(deadline(t), "purge"); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Fatalf("a purge with no --yes gave %v", err)
	}
	if _, err := c.Node(0).Run(deadline(t), "purge", "--yes"); err == nil || !strings.Contains(err.Error(), "deleted data remains") {
		t.Fatalf("a purge with a member away gave %v", err)
	}
	check(t, c.Node(2).Start())
	check(t, c.Node(0).WaitHealthy(deadline(t)))
	run("purge", "--wait")
	expectTraces(false)

	orders := make([]order, len(keys))
	check(t, client.GetMulti(t.Context(), keys, orders))
	if found, err := client.GetAll(t.Context(), datastore.NewQuery("Order").Namespace(kept).FilterField("Buyer", "=", kept).KeysOnly(), nil); err != nil || len(found) != 40 {
		t.Errorf("the other tenant has %d orders (%v)", len(found), err)
	}
	run("check")
}
