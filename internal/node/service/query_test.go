package service_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/api/iterator"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/query"
)

func TestRandomQueriesAcrossNodes(t *testing.T) {
	for seed, shape := range []struct {
		nodes int
		mode  placement.Mode
	}{{3, placement.Classic}, {5, placement.Classic}, {5, placement.Firestore}} {
		t.Run(fmt.Sprint(shape.nodes, " nodes, ", shape.mode), func(t *testing.T) {
			config := devcluster.Config{Nodes: shape.nodes, Factor: 3}
			config.Server.Node.Settings.Mode = shape.mode
			checkRandomQueries(t, ct.Start(t, config), qt.NewGenerator(ct.Project, uint64(seed)))
		})
	}
}

// randomQueries returns some queries, and the composite indexes that Google would want for them.
func randomQueries(t *testing.T, g qt.Generator, count int) (queries []*pb.Query, wanted []index.Definition) {
	for i := range count {
		q := g.Query()
		if i%4 == 0 {
			q = g.Search()
		}
		compiled, err := query.Compile(entity.Partition{Project: ct.Project}, proto.CloneOf(q), nil)
		ct.Check(t, err)
		queries, wanted = append(queries, q), append(wanted, compiled.MissingIndexes(nil)...)
	}
	if len(wanted) == 0 {
		t.Fatal("no query wants a composite index")
	}
	return queries, wanted
}

// checkRandomQueries sends each batch to a random node, first with no composite index and then with all that Google would want.
func checkRandomQueries(t *testing.T, c *ct.Cluster, g qt.Generator) {
	ctx, entities := t.Context(), g.Entities(60)
	c.Put(entities...)
	var clients []pb.DatastoreClient
	for i := range c.Size() {
		clients = append(clients, c.API(i))
	}
	run := func(q *pb.Query) (*pb.QueryResultBatch, error) {
		resp, err := clients[g.IntN(len(clients))].RunQuery(ctx, ct.Query(q))
		return resp.GetBatch(), err
	}
	queries, wanted := randomQueries(t, g, 50)
	var aggregations []*pb.AggregationQuery
	for range queries {
		aggregations = append(aggregations, g.Aggregation())
	}

	for _, declare := range [][]index.Definition{nil, wanted} {
		_, err := c.Node(0).Indexes.Declare(ctx, declare...)
		ct.Check(t, errors.Join(err, c.Node(0).Indexes.AwaitBuilt(ctx)))
		for _, q := range queries {
			if err := g.Check(entities, q, run); err != nil {
				t.Fatalf("with %d indexes, %v: %v", len(declare), q, err)
			}
		}
		for _, a := range aggregations {
			resp, err := clients[g.IntN(len(clients))].RunAggregationQuery(ctx, &pb.RunAggregationQueryRequest{
				ProjectId: ct.Project, QueryType: &pb.RunAggregationQueryRequest_AggregationQuery{AggregationQuery: a},
			})
			ct.Check(t, err)
			if got, want := resp.GetBatch().GetAggregationResults()[0], qt.Aggregate(entities, a); !proto.Equal(got, want) {
				t.Fatalf("with %d indexes, %v gave %v, want %v", len(declare), a, got, want)
			}
		}
	}
}

func TestRandomQueriesOfThePast(t *testing.T) {
	config := devcluster.Config{Nodes: 4, Factor: 3}
	config.Server.Node.Settings.Mode = placement.Firestore
	c, g, ctx := ct.Start(t, config), qt.NewGenerator(ct.Project, 1), t.Context()
	queries, wanted := randomQueries(t, g, 30)

	type moment struct {
		at       *timestamppb.Timestamp
		entities []*pb.Entity
	}
	var moments []moment
	var entities []*pb.Entity
	for round := range 4 {
		// Each round writes some entities, over others where their keys meet, and deletes a few.
		written := g.Entities(40)
		c.Put(written...)
		entities = slices.DeleteFunc(slices.Clone(entities), func(old *pb.Entity) bool {
			return slices.ContainsFunc(written, func(e *pb.Entity) bool { return proto.Equal(e.Key, old.Key) })
		})
		entities = append(entities, written...)
		deletes := &pb.CommitRequest{ProjectId: ct.Project, Mode: pb.CommitRequest_NON_TRANSACTIONAL}
		for _, e := range entities[:8] {
			deletes.Mutations = append(deletes.Mutations, &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: e.Key}})
		}
		entities = entities[8:]
		_, err := c.API(0).Commit(ctx, deletes)
		ct.Check(t, err)
		latest, err := c.API(0).RunQuery(ctx, ct.Query(&pb.Query{Limit: wrapperspb.Int32(1)}))
		ct.Check(t, err)
		moments = append(moments, moment{latest.Batch.ReadTime, entities})

		ct.Check(t, errors.Join(c.Node(round).Replica.FileChanges(), c.Restart(ctx, g.IntN(c.Size()))))
		if round == 2 {
			_, err := c.Node(0).Indexes.Declare(ctx, wanted...)
			ct.Check(t, errors.Join(err, c.Node(0).Indexes.AwaitBuilt(ctx)))
		}
		api := c.API(round)
		for i, m := range moments {
			for _, q := range queries {
				if err := g.Check(m.entities, q, func(q *pb.Query) (*pb.QueryResultBatch, error) {
					req := ct.Query(q)
					req.ReadOptions = &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadTime{ReadTime: m.at}}
					resp, err := api.RunQuery(ctx, req)
					return resp.GetBatch(), err
				}); err != nil {
					t.Fatalf("round %d, as of round %d, %v: %v", round, i, q, err)
				}
			}
		}
	}
}

func startWithGreetings(t *testing.T) *ct.Cluster {
	c := ct.Start(t, devcluster.Config{})
	for n := 1; n <= 5; n++ {
		c.Put(qt.Entity(qt.Key(ct.Project, "Book", "default", "Greeting", n), qt.Props{"date": 10 * n}))
	}
	return c
}

func ids(batch *pb.QueryResultBatch) (all []int64) {
	for _, r := range batch.GetEntityResults() {
		all = append(all, entity.EncodeKey(r.GetEntity().GetKey()).ID())
	}
	return all
}

func TestLimitThreeOverFive(t *testing.T) {
	c, q := startWithGreetings(t), qt.Select("Greeting", nil)
	q.Limit = wrapperspb.Int32(3)
	for node, want := range []struct {
		ids  []int64
		more pb.QueryResultBatch_MoreResultsType
	}{{[]int64{1, 2, 3}, pb.QueryResultBatch_MORE_RESULTS_AFTER_LIMIT}, {[]int64{4, 5}, pb.QueryResultBatch_NO_MORE_RESULTS}} {
		resp, err := c.API(node).RunQuery(t.Context(), ct.Query(q))
		ct.Check(t, err)
		if batch := resp.GetBatch(); !slices.Equal(ids(batch), want.ids) || batch.GetMoreResults() != want.more {
			t.Errorf("page %d is %v with %v, want %v", node, ids(batch), batch.GetMoreResults(), want)
		}
		q.StartCursor = resp.GetBatch().GetEndCursor()
	}
}

func TestGQL(t *testing.T) {
	client := startWithGreetings(t).API(1)
	book := []*pb.GqlQueryParameter{{ParameterType: &pb.GqlQueryParameter_Value{Value: qt.Value(qt.Key(ct.Project, "Book", "default"))}}}
	resp, err := client.RunQuery(t.Context(), &pb.RunQueryRequest{ProjectId: ct.Project, QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: &pb.GqlQuery{
		QueryString: "SELECT * FROM Greeting WHERE ANCESTOR IS :1 ORDER BY date DESC LIMIT 2", PositionalBindings: book, AllowLiterals: true,
	}}})
	ct.Check(t, err)
	if got := ids(resp.GetBatch()); !slices.Equal(got, []int64{5, 4}) || resp.GetQuery() == nil {
		t.Errorf("got %v, parsed as %v; want 5 and 4", got, resp.GetQuery())
	}
	totals, err := client.RunAggregationQuery(t.Context(), &pb.RunAggregationQueryRequest{ProjectId: ct.Project, QueryType: &pb.RunAggregationQueryRequest_GqlQuery{
		GqlQuery: &pb.GqlQuery{QueryString: "AGGREGATE SUM(date) AS total OVER (SELECT * FROM Greeting WHERE date > 20)", AllowLiterals: true},
	}})
	ct.Check(t, err)
	if got := totals.GetBatch().GetAggregationResults()[0].GetAggregateProperties()["total"]; got.GetIntegerValue() != 120 {
		t.Errorf("the sum is %v, want 120", got)
	}
}

func TestCursorOutlivesRestartsAndANewIndex(t *testing.T) {
	c, ctx := startWithGreetings(t), t.Context()
	q := datastore.NewQuery("Greeting").Ancestor(datastore.NameKey("Book", "default", nil)).Order("-date").KeysOnly()
	page := c.Client(0).Run(ctx, q.Limit(2))
	var err error
	for err == nil {
		_, err = page.Next(nil)
	}
	if !errors.Is(err, iterator.Done) {
		t.Fatal(err)
	}
	cursor, err := page.Cursor()
	ct.Check(t, err)

	_, err = c.Node(0).Indexes.Declare(ctx, index.Definition{Kind: "Greeting", Ancestor: true, Properties: []index.Property{{Name: "date", Descending: true}}})
	ct.Check(t, errors.Join(err, c.Node(0).Indexes.AwaitBuilt(ctx)))
	for i := range c.Size() {
		ct.Check(t, c.Restart(ctx, i))
	}
	keys, err := c.Client(2).GetAll(ctx, q.Start(cursor), nil)
	ct.Check(t, err)
	if got := fmt.Sprint(keys); got != "[/Book,default/Greeting,3 /Book,default/Greeting,2 /Book,default/Greeting,1]" {
		t.Errorf("the rest is %s, want 3, 2 and 1", got)
	}
}

// No node holds all the data, so several must agree on the order.
func TestAProjectionFollowsItsIndex(t *testing.T) {
	config := devcluster.Config{Nodes: 5, Factor: 3}
	config.Server.Node.BatchRows = 3
	config.Server.Node.Indexes.File = []index.Definition{{Kind: "Fruit", Properties: []index.Property{{Name: "title"}, {Name: "colour"}}}}
	c := ct.Start(t, config)
	var fruit []*pb.Entity
	for n := range 20 {
		fruit = append(fruit, qt.Entity(qt.Key(ct.Project, "Fruit", 1+n), qt.Props{"title": n, "colour": -n}))
	}
	c.Put(fruit...)

	q, api := qt.Project(qt.Select("Fruit", nil), "title", "colour"), c.API(0)
	batch, err := qt.Drain(q, func(q *pb.Query) (*pb.QueryResultBatch, error) {
		resp, err := api.RunQuery(t.Context(), ct.Query(q))
		return resp.GetBatch(), err
	})
	ct.Check(t, err)
	if !slices.EqualFunc(batch.EntityResults, fruit, func(r *pb.EntityResult, e *pb.Entity) bool { return proto.Equal(r.Entity.Key, e.Key) }) {
		t.Errorf("the rows are not in order of title: %v", batch)
	}

	q.Limit = wrapperspb.Int32(4)
	resp, err := api.RunAggregationQuery(t.Context(), &pb.RunAggregationQueryRequest{
		ProjectId: ct.Project, QueryType: &pb.RunAggregationQueryRequest_AggregationQuery{AggregationQuery: qt.Over(q, "sum title")},
	})
	ct.Check(t, err)
	if sum := resp.Batch.AggregationResults[0].AggregateProperties["property_1"]; sum.GetIntegerValue() != 0+1+2+3 {
		t.Errorf("the first four titles sum to %v", sum)
	}
}
