package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kindred-db/kindred/query/gql"
)

type queryFlags struct {
	dataFlags
	explain bool
	// notes gets what is not a result, so that results can be piped.
	notes io.Writer
}

func queryCommand() *cobra.Command {
	var f queryFlags
	cmd := &cobra.Command{
		Use:   "query [GQL]",
		Short: "Run GQL, once or as a shell",
		Long: "Run a GQL query, and print a table, or with --json one entity to a line. The table cuts long values short.\n\n" +
			"With no query it is a shell that takes one query to a line, keeps their history, and ends at Ctrl-D.\n" +
			"Queries can also be piped in, and may then span lines. Each ends at a semicolon, a blank line or a line\n" +
			"that starts the next query. The first that fails ends the run.",
		Example: `  kindred query --project demo "SELECT * FROM Greeting ORDER BY date DESC LIMIT 10"` + "\n" +
			`  kindred query --project demo "SELECT COUNT(*) FROM Greeting" --json` + "\n  kindred query --project demo",
		Args: cobra.MaximumNArgs(1),
	}
	f.addConsistency(cmd)
	cmd.Flags().BoolVar(&f.explain, "explain", false, "print the indexes that the query would use, and do not run it")
	return f.command(cmd, func(ctx context.Context, args []string) error {
		f.notes = cmd.ErrOrStderr()
		if f.id().GetProjectId() == "" {
			return errNoProject
		}
		if len(args) == 1 {
			statement, err := f.parse(args[0])
			if err != nil {
				return usageError{err}
			}
			return f.run(ctx, statement)
		}
		if atTerminal(cmd.InOrStdin()) {
			return shell(ctx, f.notes, printable(f.id().GetProjectId())+"> ", f.runText)
		}
		return readStream(cmd, standardStream, func(name string, in io.Reader) error {
			return runScript(name, in, func(text string) error { return f.runText(ctx, text) })
		})
	})
}

func (f *queryFlags) parse(text string) (gql.Statement, error) {
	return gql.Parse(&pb.GqlQuery{QueryString: text, AllowLiterals: true}, f.id())
}

func (f *queryFlags) runText(ctx context.Context, text string) error {
	statement, err := f.parse(text)
	if err != nil {
		return err
	}
	return f.run(ctx, statement)
}

func (f *queryFlags) run(ctx context.Context, statement gql.Statement) error {
	var explain *pb.ExplainOptions
	if f.explain {
		explain = new(pb.ExplainOptions)
	}
	if statement.Query != nil {
		return f.list(ctx, statement.Query, explain)
	}
	resp, err := f.store.RunAggregationQuery(ctx, &pb.RunAggregationQueryRequest{
		ProjectId: f.id().GetProjectId(), DatabaseId: f.database, PartitionId: f.id(), ReadOptions: f.readOptions(), ExplainOptions: explain,
		QueryType: &pb.RunAggregationQueryRequest_AggregationQuery{AggregationQuery: statement.Aggregation},
	})
	if err != nil {
		return err
	}
	if f.explain {
		return f.printPlan(resp.GetExplainMetrics())
	}
	var totals []*pb.Entity
	for _, result := range resp.GetBatch().GetAggregationResults() {
		totals = append(totals, &pb.Entity{Properties: result.GetAggregateProperties()})
	}
	return f.printEntities(totals)
}

// list prints results as they come. A table must be held to be aligned, so a long one is printed in parts.
func (f *queryFlags) list(ctx context.Context, q *pb.Query, explain *pb.ExplainOptions) error {
	const tableRows = 1000
	var held []*pb.Entity
	count := 0
	for more := true; more; {
		resp, err := f.store.RunQuery(ctx, &pb.RunQueryRequest{
			ProjectId: f.id().GetProjectId(), DatabaseId: f.database, PartitionId: f.id(), ReadOptions: f.readOptions(), ExplainOptions: explain,
			QueryType: &pb.RunQueryRequest_Query{Query: q},
		})
		if err != nil {
			return err
		}
		if f.explain {
			return f.printPlan(resp.GetExplainMetrics())
		}
		batch := resp.GetBatch()
		for _, result := range batch.GetEntityResults() {
			held, count = append(held, result.GetEntity()), count+1
		}
		q.StartCursor, q.Offset = batch.GetEndCursor(), q.GetOffset()-batch.GetSkippedResults()
		if q.GetLimit() != nil {
			q.Limit.Value -= int32(len(batch.GetEntityResults()))
		}
		more = batch.GetMoreResults() == pb.QueryResultBatch_NOT_FINISHED
		if !more || f.json || len(held) >= tableRows {
			if err := f.printEntities(held); err != nil {
				return err
			}
			held = nil
		}
	}
	if !f.json {
		fmt.Fprintf(f.notes, "Results: %d\n", count)
	}
	return nil
}

func (f *queryFlags) printEntities(entities []*pb.Entity) error {
	const widest = 60
	if f.json || len(entities) == 0 {
		return f.printLines(entities)
	}
	names := map[string]bool{}
	for _, e := range entities {
		for name := range e.GetProperties() {
			names[name] = true
		}
	}
	rows := make([][]string, 1+len(entities))
	if entities[0].GetKey() != nil {
		rows[0] = []string{"__key__"}
		for i, e := range entities {
			rows[1+i] = []string{f.format(e.GetKey())}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		rows[0] = append(rows[0], printable(name))
		for i, e := range entities {
			var cell string
			if value := e.GetProperties()[name]; value != nil {
				whole := gql.FormatValue(value, f.id())
				if cell = fmt.Sprintf("%.*s", widest, whole); cell != whole {
					cell += "..."
				}
			}
			rows[1+i] = append(rows[1+i], printable(cell))
		}
	}
	return printTable(f.out, rows)
}

func (f *queryFlags) printPlan(metrics *pb.ExplainMetrics) error {
	used := metrics.GetPlanSummary().GetIndexesUsed()
	if f.json {
		return printJSON(f.out, struct {
			IndexesUsed []*structpb.Struct `json:"IndexesUsed"`
		}{used})
	}
	rows := [][]string{{"INDEX", "SCOPE"}}
	for _, index := range used {
		fields := index.GetFields()
		rows = append(rows, []string{printable(fields["properties"].GetStringValue()), fields["query_scope"].GetStringValue()})
	}
	return printTable(f.out, rows)
}
