package main

import (
	"os"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/devcluster"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// halfRestored leaves the typist at a new cluster, into which a restore of the file "whole" was cut short.
func halfRestored(t *testing.T) *typist {
	p := newTypist(t)
	p.Put(qt.Entity(qt.Key(ct.Project, "A", 1), nil))
	p.prints("kindred config --mode firestore", "firestore")
	whole := p.prints("kindred backup -", "")
	ct.Check(t, os.WriteFile("whole", []byte(whole), 0o600))

	p.Cluster = ct.Start(t, devcluster.Config{})
	t.Setenv("KINDRED_ADDR", p.Addr(0))
	p.stdin = whole[:len(whole)-1]
	p.fails("kindred restore -", "incomplete")
	return p
}

func second[T any](_ T, err error) error { return err }

func TestAnUnfinishedRestoreRefusesDataCalls(t *testing.T) {
	p, ctx := halfRestored(t), t.Context()
	key, none := datastore.IDKey("A", 1, nil), &datastore.PropertyList{}
	for node := range 3 {
		client := p.Client(node)
		for call, err := range map[string]error{
			"get":      client.Get(ctx, key, none),
			"put":      second(client.Put(ctx, key, none)),
			"query":    second(client.GetAll(ctx, datastore.NewQuery("A").KeysOnly(), nil)),
			"count":    second(client.RunAggregationQuery(ctx, datastore.NewQuery("A").NewAggregationQuery().WithCount("n"))),
			"begin":    second(client.NewTransaction(ctx)),
			"allocate": second(client.AllocateIDs(ctx, []*datastore.Key{datastore.IncompleteKey("A", nil)})),
			"reserve":  client.ReserveIDs(ctx, []*datastore.Key{key}),
		} {
			if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), "kindred restore --abandon") {
				t.Errorf("%s on node %d gave %v", call, node, err)
			}
		}
	}
	p.stdin = `{"key":{"path":[{"kind":"B","id":"1"}]}}`
	for _, line := range []string{"status --wait 1ms", "backup partial", "export --project " + ct.Project + " -", "import --project p -"} {
		p.fails("kindred "+line, "kindred restore --abandon")
	}

	p.prints("kindred restore whole", "Restored 1 entity")
	p.prints("kindred status --wait 30s", "firestore mode, pessimistic")
	ct.Check(t, p.Client(2).Get(ctx, key, none))
}

func TestAbandoningARestore(t *testing.T) {
	p := halfRestored(t)
	p.fails("kindred restore --abandon whole", "no FILE")
	p.prints("kindred restore --abandon", "abandoned")
	p.prints("kindred status --wait 30s", "classic mode")
	ct.Check(t, second(p.Client(2).Put(t.Context(), datastore.IDKey("A", 2, nil), &datastore.PropertyList{})))
	p.fails("kindred restore --abandon", "no unfinished restore")
	p.fails("kindred restore whole", "already holds data")
}
