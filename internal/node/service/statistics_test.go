package service_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/index"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

type statistic struct {
	Count          int64     `datastore:"count"`
	Bytes          int64     `datastore:"bytes"`
	Timestamp      time.Time `datastore:"timestamp"`
	EntityBytes    int64     `datastore:"entity_bytes"`
	BuiltInCount   int64     `datastore:"builtin_index_count"`
	BuiltInBytes   int64     `datastore:"builtin_index_bytes"`
	CompositeCount int64     `datastore:"composite_index_count"`
	CompositeBytes int64     `datastore:"composite_index_bytes"`
	Kind           string    `datastore:"kind_name"`
	Namespace      string    `datastore:"subject_namespace"`
}

func TestStatisticsCountEachEntityOnce(t *testing.T) {
	c, ctx := ct.Start(t, devcluster.Config{Nodes: 5, Factor: 3}), t.Context()
	client := c.Client(0)
	put := func(namespace, kind string, n int) []*datastore.Key {
		keys := make([]*datastore.Key, n)
		for i := range keys {
			keys[i] = &datastore.Key{Namespace: namespace, Kind: kind, ID: int64(i + 1)}
		}
		_, err := client.PutMulti(ctx, keys, make([]struct{ X, Y int }, n))
		ct.Check(t, err)
		return keys
	}
	put("", "A", 30)
	put("", "A", 40)
	put("other", "A", 5)
	ct.Check(t, client.DeleteMulti(ctx, put("", "B", 20)[:13]))
	ct.Check(t, client.DeleteMulti(ctx, put("gone", "C", 3)))
	_, err := c.Node(0).Indexes.Declare(ctx, index.Definition{Kind: "B", Properties: []index.Property{{Name: "X"}, {Name: "Y"}}})
	ct.Check(t, errors.Join(err, c.Node(0).Indexes.AwaitBuilt(ctx)))

	check := func(client *datastore.Client) {
		t.Helper()
		for _, test := range []struct {
			q    *datastore.Query
			want string // subject, entities, built-in rows, composite rows
		}{
			{datastore.NewQuery("__Stat_Total__"), "[:52,156,7]"},
			{datastore.NewQuery("__Stat_Kind__").Order("count"), "[B:7,21,7 A:45,135,0]"},
			{datastore.NewQuery("__Stat_Kind__").FilterField("kind_name", "=", "A"), "[A:45,135,0]"},
			{datastore.NewQuery("__Stat_Namespace__"), "[:47,141,7 other:5,15,0]"},
			{datastore.NewQuery("__Stat_Ns_Total__").Namespace("other"), "[:5,15,0]"},
			{datastore.NewQuery("__Stat_Ns_Kind__"), "[A:40,120,0 B:7,21,7]"},
			{datastore.NewQuery("__Stat_Kind__").Namespace("other"), "[]"},
		} {
			var found []statistic
			_, err := client.GetAll(ctx, test.q, &found)
			ct.Check(t, err)
			var got []string
			for _, s := range found {
				got = append(got, fmt.Sprintf("%s:%d,%d,%d", s.Kind+s.Namespace, s.Count, s.BuiltInCount, s.CompositeCount))
				if s.EntityBytes <= 0 || s.Bytes != s.EntityBytes+s.BuiltInBytes+s.CompositeBytes || s.Timestamp.IsZero() {
					t.Errorf("the sizes do not add up: %+v", s)
				}
			}
			if fmt.Sprint(got) != test.want {
				t.Errorf("got %v, want %s", got, test.want)
			}
		}
		var total statistic
		if err := client.Get(ctx, datastore.NameKey("__Stat_Total__", "total_entity_usage", nil), &total); err != nil || total.Count != 52 {
			t.Errorf("looking up the total gave %+v, %v", total, err)
		}
	}
	check(c.Client(1))
	ct.Check(t, c.Restart(ctx, 2))
	ct.Check(t, c.Stop(ctx, 1))
	check(c.Client(2))

	ct.Check(t, c.Reset(ctx, ""))
	put("", "B", 1)
	var kinds []statistic
	if _, err := client.GetAll(ctx, datastore.NewQuery("__Stat_Kind__"), &kinds); err != nil || len(kinds) != 1 || kinds[0].Count != 1 || kinds[0].CompositeCount != 1 {
		t.Errorf("after a reset and one write there is %+v, %v", kinds, err)
	}
}
