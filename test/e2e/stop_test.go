package e2e

import (
	"testing"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/proxy"
	"github.com/kindred-db/kindred/kindredtest"
)

// expectRerun interrupts a transaction before its read, and requires the client's own loop to see it through.
func expectRerun(t *testing.T, client *datastore.Client, interrupt func()) {
	t.Helper()
	type counter struct{ N int }
	key, runs := datastore.NameKey("K", t.Name(), nil), 0
	_, err := client.Put(deadline(t), key, &counter{})
	check(t, err)
	_, err = client.RunInTransaction(deadline(t), func(tx *datastore.Transaction) error {
		runs++
		if runs == 1 {
			interrupt()
		}
		var c counter
		if err := tx.Get(key, &c); err != nil {
			return err
		}
		_, err := tx.Put(key, &counter{c.N + 1})
		return err
	})
	check(t, err)
	var c counter
	check(t, client.Get(deadline(t), key, &c))
	if runs != 2 || c.N != 1 {
		t.Errorf("after %d runs the counter is %d", runs, c.N)
	}
}

func TestTransactionOfARestartedNodeIsRunAgain(t *testing.T) {
	c := kindredtest.New(t)
	expectRerun(t, c.Client, func() { c.Restart(0) })
}

func TestTransactionOfAKilledNodeIsRunAgainThroughTheProxy(t *testing.T) {
	c := startProcesses(t, 3)
	first := c.Nodes()[0]
	// The proxy knows one node, so the transaction begins there. It comes back with no memory of it.
	expectRerun(t, connect(t, startProxyWith(t, proxy.Config{OnlyGiven: true}, first.Addr))[0], func() {
		first.Kill()
		check(t, first.Start())
	})
}
