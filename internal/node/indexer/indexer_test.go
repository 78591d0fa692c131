package indexer_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/server"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/placement"
)

func on(names ...string) index.Definition {
	d := index.Definition{Kind: "Task"}
	for _, name := range names {
		d.Properties = append(d.Properties, index.Property{Name: name})
	}
	return d
}

func task(id int, a, b any) *pb.Entity {
	return qt.Entity(qt.Key(ct.Project, "Task", id), qt.Props{"a": a, "b": b})
}

var byAThenB = qt.Select("Task", qt.Where("a", "=", 1), "b")

func explain(t *testing.T, c *ct.Cluster, node int, analyze bool) (usesComposite bool, batch *pb.QueryResultBatch) {
	t.Helper()
	req := ct.Query(byAThenB)
	req.ExplainOptions = &pb.ExplainOptions{Analyze: analyze}
	resp, err := c.API(node).RunQuery(t.Context(), req)
	ct.Check(t, err)
	return strings.Contains(resp.GetExplainMetrics().GetPlanSummary().String(), "(a ASC, b ASC, __name__ ASC)"), resp.GetBatch()
}

func TestBuildMeetsWritesAndARestart(t *testing.T) {
	const n = 200
	config := devcluster.Config{}
	config.Server.Node.Indexes.StepRows = 1
	c, ctx := ct.Start(t, config), t.Context()
	var all []*pb.Entity
	for id := 1; id <= n; id++ {
		all = append(all, task(id, id%2, id))
	}
	c.Put(all...)
	if uses, _ := explain(t, c, 1, false); uses {
		t.Fatal("the plan has an index that was never declared")
	}

	added, err := c.Node(0).Indexes.Declare(ctx, on("a", "b"))
	ct.Check(t, err)
	for i := 0; i < n; i += 10 {
		all[i] = task(i+1, i%3, -i)
		c.Put(all[i])
		if i == n/4 {
			ct.Check(t, c.Restart(ctx, 1))
		}
	}
	ct.Check(t, c.Node(2).Indexes.AwaitBuilt(ctx))
	want := qt.Evaluate(all, byAThenB)
	for node := range c.Size() {
		planned, _ := explain(t, c, node, false)
		used, batch := explain(t, c, node, true)
		same := slices.EqualFunc(batch.GetEntityResults(), want, func(r *pb.EntityResult, e *pb.Entity) bool {
			return qt.CompareKeys(r.GetEntity().GetKey(), e.GetKey()) == 0
		})
		if !planned || !used || !same {
			t.Errorf("node %d: planned on the index %v, used it %v, right results %v", node, planned, used, same)
		}
	}
	if list, err := c.Node(1).Indexes.List(ctx); err != nil || list[0].Walked != n {
		t.Errorf("the builds are %+v, %v; each entity should be walked once", list, err)
	}

	_, err = c.Node(2).Indexes.Delete(ctx, added[0].ID)
	ct.Check(t, err)
	for node := range c.Size() {
		ct.Eventually(t, func() error {
			return kv.Scan(c.Engine(node), kv.CompositeIndex.Key(""), func(_, _ []byte) error { return errors.New("a deleted index still has rows") })
		})
		if used, batch := explain(t, c, node, true); used || len(batch.GetEntityResults()) != len(want) {
			t.Errorf("node %d: used the deleted index %v, and found %d of %d", node, used, len(batch.GetEntityResults()), len(want))
		}
	}
}

func TestExplodingEntity(t *testing.T) {
	c, ctx := ct.Start(t, devcluster.Config{Nodes: 1}), t.Context()
	var many []any
	for i := range 200 {
		many = append(many, i)
	}
	c.Put(task(1, many, many), task(2, 1, 1))
	_, err := c.Node(0).Indexes.Declare(ctx, on("a", "b"))
	ct.Check(t, err)
	for range 2 {
		if err := c.Node(0).Indexes.AwaitBuilt(ctx); err == nil || !strings.Contains(err.Error(), "[Task: 1]") {
			t.Errorf("the build ended with %v, which does not name the entity", err)
		}
		if used, batch := explain(t, c, 0, true); used || len(batch.GetEntityResults()) != 2 {
			t.Errorf("used the incomplete index %v, and found %d of 2", used, len(batch.GetEntityResults()))
		}
		ct.Check(t, c.Restart(ctx, 0))
	}
	if _, err := c.API(0).Commit(ctx, ct.Upserts(task(3, many, many))); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a commit that explodes the index gave %v", err)
	}
	ct.Check(t, c.Reset(ctx, ct.Project))
	ct.Check(t, c.Node(0).Indexes.AwaitBuilt(ctx))
}

func TestIndexStopsServingWhenATransformExplodesIt(t *testing.T) {
	config := devcluster.Config{Nodes: 1}
	config.Server.Node.Indexes.File = []index.Definition{on("a", "b")}
	c, ctx := ct.Start(t, config), t.Context()
	ct.Check(t, c.Node(0).Indexes.AwaitBuilt(ctx))
	var many []any
	for i := range 200 {
		many = append(many, i)
	}
	req := ct.Upserts(task(1, many, []any{0}))
	req.Mutations[0].PropertyTransforms = []*pb.PropertyTransform{{
		Property: "b", TransformType: &pb.PropertyTransform_AppendMissingElements{AppendMissingElements: qt.Value(many).GetArrayValue()},
	}}
	_, err := c.API(0).Commit(ctx, req)
	ct.Check(t, err)
	if used, batch := explain(t, c, 0, true); used || len(batch.GetEntityResults()) != 1 {
		t.Errorf("used the incomplete index %v, and found %d of 1", used, len(batch.GetEntityResults()))
	}
}

func TestFileIsAppliedOnlyWhenItChanges(t *testing.T) {
	file := []index.Definition{on("a", "b"), on("b", "a"), on("a")}
	c := ct.Start(t, devcluster.Config{Adjust: func(_ int, c *server.Config) { c.Node.Indexes.File = file }})
	expect := func(want string, restart ...int) {
		t.Helper()
		for _, node := range restart {
			ct.Check(t, c.Restart(t.Context(), node))
		}
		for node := range c.Size() {
			ct.Check(t, c.Node(node).Indexes.AwaitBuilt(t.Context()))
		}
		all, err := c.Node(0).Indexes.List(t.Context())
		ct.Check(t, err)
		var got []string
		for _, s := range all {
			got = append(got, fmt.Sprint(s.ID, s.Summary()))
		}
		if strings.Join(got, " ") != want {
			t.Fatalf("the indexes are %v, want %s", got, want)
		}
	}
	expect("1Task(a, b) 2Task(b, a)")
	_, err := c.Node(1).Indexes.Delete(t.Context(), 2)
	ct.Check(t, err)
	expect("1Task(a, b)", 0)
	file = []index.Definition{on("b", "a")}
	expect("1Task(a, b) 3Task(b, a)", 1)
	file = nil
	expect("1Task(a, b) 3Task(b, a)", 2)
}

func TestForgottenNodesLeaveOneDigestForEachFile(t *testing.T) {
	old := []index.Definition{on("a", "b")}
	file := old
	c := ct.Start(t, devcluster.Config{Adjust: func(_ int, c *server.Config) { c.Node.Indexes.File = file }})
	restart := func(node int) {
		t.Helper()
		ct.Check(t, c.Restart(t.Context(), node))
		ct.Check(t, c.Node(node).Indexes.AwaitBuilt(t.Context()))
	}
	for node := range c.Size() {
		ct.Check(t, c.Node(node).Indexes.AwaitBuilt(t.Context()))
	}
	_, err := c.Node(0).Cluster.Update(t.Context(), func(catalog *placement.Catalog) error {
		for forgotten := range peer.NodeID(10) {
			catalog.Indexes.Files[forgotten+1] = catalog.Indexes.Files[catalog.Nodes[0].ID]
		}
		return nil
	})
	ct.Check(t, err)
	_, err = c.Node(0).Indexes.Delete(t.Context(), 1)
	ct.Check(t, err)
	file = []index.Definition{on("b", "a")}
	for node := range c.Size() {
		restart(node)
	}
	// Only the forgotten nodes have had the old file now.
	file = old
	restart(0)
	x := c.Node(0).Cluster.Catalog().Indexes
	if _, back := x.Find(old[0]); back || len(x.Files) != c.Size()+1 {
		t.Errorf("the indexes are %v, and the digests %v", x.Declared, x.Files)
	}
}

func TestRequiringAndSuggesting(t *testing.T) {
	var told atomic.Int64
	config := devcluster.Config{}
	config.Server.Node.Settings.RequireIndexes = true
	config.Server.Node.Indexes = indexer.Options{Suggested: func(index.Definition) { told.Add(1) }}
	c, ctx := ct.Start(t, config), t.Context()
	run := func(node int, q *datastore.Query) error {
		_, err := c.Client(node).GetAll(ctx, q.KeysOnly(), nil)
		return err
	}
	tasks := datastore.NewQuery("Task")
	ct.Check(t, errors.Join(run(0, tasks.Order("-a")), run(0, tasks.FilterField("a", "=", 1).FilterField("b", "=", 1)), run(0, datastore.NewQuery("__Stat_Kind__").Order("count").Order("bytes"))))
	needy := tasks.FilterField("a", "=", 1).Order("b")
	for range 2 {
		err := run(0, needy)
		if want := "no matching index found. recommended index is:\n" + on("a", "b").YAML(); status.Code(err) != codes.FailedPrecondition || status.Convert(err).Message() != want {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	if err := run(1, tasks.Order("b").Order("a")); status.Code(err) != codes.FailedPrecondition {
		t.Fatalf("two orders gave %v", err)
	}
	suggests := func(want ...index.Definition) {
		t.Helper()
		if got, err := c.Node(2).Indexes.Suggestions(ctx); err != nil || !slices.EqualFunc(got, want, index.Definition.Equal) {
			t.Errorf("suggested %v, %v; want %v", got, err, want)
		}
	}
	suggests(on("a", "b"), on("b", "a"))
	if told.Load() != 2 {
		t.Errorf("the hook was told %d times of 2 indexes", told.Load())
	}
	_, err := c.Node(1).Indexes.Declare(ctx, on("a", "b"))
	ct.Check(t, errors.Join(err, run(0, needy)))
	suggests(on("b", "a"))
}

func TestSuggestionsAndDeclarationsAreBounded(t *testing.T) {
	c, ctx := ct.Start(t, devcluster.Config{Nodes: 1}), t.Context()
	var tooMany []index.Definition
	for i := range index.MaxDefinitions + 1 {
		name := fmt.Sprint("p", i)
		_, err := c.Node(0).Service.RunQuery(ctx, ct.Query(qt.Select("Task", nil, "a", name)))
		ct.Check(t, err)
		tooMany = append(tooMany, on("a", name))
	}
	if got, err := c.Node(0).Indexes.Suggestions(ctx); err != nil || len(got) != index.MaxDefinitions {
		t.Errorf("got %d suggestions, %v", len(got), err)
	}
	if _, err := c.Node(0).Indexes.Declare(ctx, tooMany...); status.Code(err) != codes.FailedPrecondition || len(c.Node(0).Cluster.Catalog().Indexes.Declared) > 0 {
		t.Errorf("declaring too many gave %v", err)
	}
}
