package service

import (
	"context"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/query"
	"github.com/kindred-db/kindred/query/gql"
	"github.com/kindred-db/kindred/txn"
)

// compiled is what queries and aggregations have in common.
type compiled interface {
	Ancestor() (entity.Key, bool)
	Kind() string
	Metadata() bool
	EntitiesOnly() bool
	indexer.Query
	Explain(query.Source) *pb.ExplainMetrics
	RunPart(ctx context.Context, src query.Source, request []byte) ([]byte, error)
}

// runnable is a compiled query that gives batches of some type.
type runnable[Batch any] interface {
	compiled
	Run(context.Context, query.Source) (Batch, query.Stats, error)
	Gather(ctx context.Context, parts int, ask query.Ask) (Batch, query.Stats, error)
}

// job is a query or an aggregation, ready to run.
type job[Batch any] struct {
	runnable[Batch]
	partition entity.Partition
	// request is the structured form, from which another node compiles the same.
	request proto.Message
	options *pb.ReadOptions
	explain *pb.ExplainOptions
	// cursorTime is the time of the query's earlier batches, if its cursor says.
	cursorTime hlc.Timestamp
	// digest is equal for two batches only if a client could not tell them apart.
	digest func(Batch) digest
}

// ran is what came of a job.
type ran[Batch any] struct {
	batch Batch
	// at is the time read, or zero for an eventual read.
	at      hlc.Timestamp
	metrics *pb.ExplainMetrics
	handle  []byte
	// datesCursor says that the next batch is to be read at the same time.
	datesCursor bool
}

func parseGQL(q *pb.GqlQuery, p entity.Partition) (gql.Statement, error) {
	return gql.Parse(q, &pb.PartitionId{ProjectId: p.Project, DatabaseId: p.Database, NamespaceId: p.Namespace})
}

// RunQuery implements the RPC.
func (s *Service) RunQuery(ctx context.Context, req *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	partition, err := s.acceptRead(ctx, req.GetProjectId(), req.GetDatabaseId(), req.GetPartitionId(), req.GetReadOptions())
	if err != nil {
		return nil, err
	}
	if owner, other := s.otherOwner(partition.Project, req.GetReadOptions()); other {
		return forwardedQuery.read(ctx, s, owner, req)
	}
	resp := &pb.RunQueryResponse{}
	if text := req.GetGqlQuery(); text != nil {
		statement, err := parseGQL(text, partition)
		if err != nil {
			return nil, err
		}
		resp.Query = statement.Query
		if resp.Query == nil {
			return nil, dberr.Invalidf("this GQL query is an aggregation; send it to RunAggregationQuery")
		}
		req.QueryType = &pb.RunQueryRequest_Query{Query: resp.Query}
	}
	cursorTime := s.undateQuery(req.GetQuery())
	q, err := compileQuery(partition, req)
	if err != nil {
		return nil, err
	}
	result, err := run(ctx, s, job[*pb.QueryResultBatch]{q, partition, req, req.GetReadOptions(), req.GetExplainOptions(), cursorTime, digestResults})
	if err != nil {
		return nil, err
	}
	resp.Batch, resp.ExplainMetrics, resp.Transaction = result.batch, result.metrics, result.handle
	if batch := resp.Batch; batch != nil {
		if result.at != 0 {
			batch.SnapshotVersion, batch.ReadTime = int64(result.at), entity.Timestamp(int64(result.at))
		}
		if batch.GetMoreResults() == pb.QueryResultBatch_NOT_FINISHED {
			resp.ExplainMetrics = nil // They go with the last batch only.
			now := s.Clock.Now()
			if result.datesCursor {
				batch.EndCursor, batch.SkippedCursor = dateCursor(batch.GetEndCursor(), result.at, now), dateCursor(batch.GetSkippedCursor(), result.at, now)
			}
		}
	}
	return resp, nil
}

func compileQuery(p entity.Partition, req *pb.RunQueryRequest) (*query.Query, error) {
	if req.GetQuery() == nil {
		return nil, dberr.Invalidf("the request has neither a query nor a gql_query")
	}
	return query.Compile(p, req.GetQuery(), req.GetPropertyMask())
}

// RunAggregationQuery implements the RPC.
func (s *Service) RunAggregationQuery(ctx context.Context, req *pb.RunAggregationQueryRequest) (*pb.RunAggregationQueryResponse, error) {
	partition, err := s.acceptRead(ctx, req.GetProjectId(), req.GetDatabaseId(), req.GetPartitionId(), req.GetReadOptions())
	if err != nil {
		return nil, err
	}
	if owner, other := s.otherOwner(partition.Project, req.GetReadOptions()); other {
		return forwardedAggregation.read(ctx, s, owner, req)
	}
	resp := &pb.RunAggregationQueryResponse{}
	if text := req.GetGqlQuery(); text != nil {
		statement, err := parseGQL(text, partition)
		if err != nil {
			return nil, err
		}
		resp.Query = statement.Aggregation
		if resp.Query == nil {
			return nil, dberr.Invalidf("this GQL query is not an aggregation; send it to RunQuery")
		}
		req.QueryType = &pb.RunAggregationQueryRequest_AggregationQuery{AggregationQuery: resp.Query}
	}
	s.undateQuery(req.GetAggregationQuery().GetNestedQuery())
	a, err := compileAggregation(partition, req)
	if err != nil {
		return nil, err
	}
	result, err := run(ctx, s, job[*pb.AggregationResultBatch]{a, partition, req, req.GetReadOptions(), req.GetExplainOptions(), 0, digestTotals})
	if err != nil {
		return nil, err
	}
	resp.Batch, resp.ExplainMetrics, resp.Transaction = result.batch, result.metrics, result.handle
	if resp.Batch != nil {
		resp.Batch.ReadTime = entity.Timestamp(int64(s.readTimeOf(txn.Consistency{At: result.at})))
	}
	return resp, nil
}

func compileAggregation(p entity.Partition, req *pb.RunAggregationQueryRequest) (*query.Aggregation, error) {
	if req.GetAggregationQuery() == nil {
		return nil, dberr.Invalidf("the request has neither an aggregation_query nor a gql_query")
	}
	return query.CompileAggregation(p, req.GetAggregationQuery())
}

func (j job[Batch]) run(ctx context.Context, s *Service, how *txn.Consistency) (Batch, query.Stats, error) {
	if isStatistic(j.Kind()) {
		return runOnStatistics(ctx, s, j)
	}
	if ancestor, scoped := j.Ancestor(); scoped {
		return runInGroup(ctx, s, j, ancestor.Root(), how)
	}
	return runGlobally(ctx, s, j, *how)
}

func run[Batch any](ctx context.Context, s *Service, j job[Batch]) (result ran[Batch], err error) {
	if err := s.Indexes.Check(ctx, j.runnable); err != nil {
		return result, err
	}
	r, err := s.startReading(ctx, j.partition.Project, j.options)
	if err != nil {
		return result, err
	}
	defer func() { result.handle, err = s.finishReading(r, err) }()

	result.datesCursor = r.rules.Snapshots && r.latest()
	if result.datesCursor && j.cursorTime != 0 && s.txn.Reader.CheckReadTime(ctx, j.cursorTime) == nil {
		r.how.At = j.cursorTime
	}
	if ancestor, scoped := j.Ancestor(); scoped {
		err = s.reach(ctx, &r, []entity.Key{ancestor.Root()})
	} else {
		err = s.reachAll(ctx, &r)
	}
	if err != nil {
		return result, err
	}
	if j.explain != nil && !j.explain.GetAnalyze() {
		result.metrics = j.Explain(query.Source{Composites: s.Replica.Composites()})
		return result, nil
	}

	var stats query.Stats
	started := s.Sched.Now()
	if result.batch, stats, err = j.run(ctx, s, &r.how); err == nil && r.in != nil && r.rules.PerEntity && !isStatistic(j.Kind()) {
		seen := j.digest(result.batch)
		err = r.in.SawQuery(proto.Size(j.request), func(ctx context.Context, how txn.Consistency) (bool, error) {
			batch, _, err := j.run(ctx, s, &how)
			return err == nil && j.digest(batch) == seen, err
		})
	}
	if trace := calltrace.Of(ctx); trace != nil {
		trace.SetPlan(stats.Plan)
	}
	if j.explain != nil {
		result.metrics = stats.Explain(max(s.Sched.Now()-started, time.Microsecond))
	}
	if !r.how.Eventual {
		result.at = s.readTimeOf(r.how)
	}
	return result, err
}
