package kindredtest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/api/iterator"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/kindredtest"
)

func putNotes(t *testing.T, client *datastore.Client, count int) {
	keys := make([]*datastore.Key, count)
	for i := range keys {
		keys[i] = datastore.IDKey("Note", int64(1+i), nil)
	}
	_, err := client.PutMulti(t.Context(), keys, make([]note, count))
	must(t, err)
}

func TestABatchEndsWhereGooglesDoes(t *testing.T) {
	c := kindredtest.New(t)
	putNotes(t, c.Client, 301)
	conn, err := dial.Conn(c.Addr(0))
	must(t, err)
	defer conn.Close()
	resp, err := pb.NewDatastoreClient(conn).RunQuery(t.Context(), &pb.RunQueryRequest{ProjectId: "test", QueryType: &pb.RunQueryRequest_Query{Query: &pb.Query{}}})
	must(t, err)
	if b := resp.Batch; len(b.EntityResults) != 300 || b.MoreResults != pb.QueryResultBatch_NOT_FINISHED {
		t.Errorf("the first batch has %d results, and %v", len(b.EntityResults), b.MoreResults)
	}
	wantNotes(t, c.Client, 301)
}

func TestExplainCountsEveryBatch(t *testing.T) {
	// Only in Firestore mode do the cursors carry a time as well.
	for _, options := range [][]kindredtest.Option{nil, {kindredtest.FirestoreMode()}} {
		client, notes := kindredtest.New(t, options...).Client, datastore.NewQuery("Note")
		putNotes(t, client, 700)
		summary := func(m *datastore.ExplainMetrics) string {
			s := m.ExecutionStats
			bill := (*s.DebugStats)["billing_details"].(map[string]any)
			return fmt.Sprintln(s.ResultsReturned, s.ReadOperations, bill["documents_billable"], bill["index_entries_billable"], bill["small_ops"])
		}
		for q, want := range map[*datastore.Query]string{notes: "700 700 700 0 0\n", notes.KeysOnly().Limit(650): "650 1 0 0 650\n"} {
			it := client.RunWithOptions(t.Context(), q, datastore.ExplainOptions{Analyze: true})
			for _, err := it.Next(nil); !errors.Is(err, iterator.Done); _, err = it.Next(nil) {
				must(t, err)
			}
			if got := summary(it.ExplainMetrics); got != want {
				t.Errorf("a query explains itself as %q, want %q", got, want)
			}
		}

		count := notes.NewAggregationQuery().WithCount("n")
		ran, err := client.RunAggregationQueryWithOptions(t.Context(), count, datastore.ExplainOptions{Analyze: true})
		must(t, err)
		if got := summary(ran.ExplainMetrics); got != "1 1 0 700 0\n" {
			t.Errorf("a count explains itself as %q", got)
		}
		planned, err := client.RunAggregationQueryWithOptions(t.Context(), count, datastore.ExplainOptions{})
		must(t, err)
		if len(planned.Result) > 0 || len(planned.ExplainMetrics.PlanSummary.IndexesUsed) != 1 {
			t.Errorf("a count that is only explained gives %+v", planned)
		}
	}
}

// Apache Beam sizes its work so.
func TestStatisticsAreFoundByTheTotalsTimestamp(t *testing.T) {
	client := kindredtest.New(t).Client
	putNotes(t, client, 2)
	var totals []datastore.PropertyList
	_, err := client.GetAll(t.Context(), datastore.NewQuery("__Stat_Total__").Order("-timestamp").Limit(1).Project("timestamp"), &totals)
	must(t, err)
	stamp := time.UnixMicro(totals[0][0].Value.(int64)).Truncate(time.Second)
	putNotes(t, client, 3)

	// An earlier stamp is what a program has once time has passed.
	for ago, want := range map[time.Duration]int{0: 1, 10 * time.Minute: 1, time.Second: 0, 24 * time.Hour: 0} {
		q := datastore.NewQuery("__Stat_Kind__").FilterField("kind_name", "=", "Note").FilterField("timestamp", "=", stamp.Add(-ago))
		if keys, err := client.GetAll(t.Context(), q.KeysOnly(), nil); err != nil || len(keys) != want {
			t.Errorf("with a timestamp %v before the total's, there is %v, %v", ago, keys, err)
		}
	}
}
