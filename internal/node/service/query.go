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
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// compiled is what queries and aggregations have in common.
type compiled interface {
	Ancestor() (entity.Key, bool)
	Kind() string
	Metadata() bool
	EntitiesOnly() bool
	indexer.Query
	RequiredInteger(property string) (int64, bool)
	Explain(query.Source) *pb.ExplainMetrics
	Analysis(last query.Stats, all query.Work) *pb.ExplainMetrics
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
	earlier earlierBatches
	// digest is equal for two batches only if a client could not tell them apart.
	digest func(Batch) digest
	// keys, if set, lists the entities in a batch.
	keys func(Batch) []entity.Key
}

// earlierBatches is what a query's start cursor says of the batches before, if anything.
type earlierBatches struct {
	at   hlc.Timestamp
	work query.Work
}

// unwrapCursors leaves a query with the planner's own cursors.
func (s *Service) unwrapCursors(q *pb.Query) (earlier earlierBatches) {
	if len(q.GetStartCursor())+len(q.GetEndCursor()) > 0 {
		now, start := s.Clock.Now(), decodeTalliedCursor(q.GetStartCursor())
		q.EndCursor, _ = undateCursor(decodeTalliedCursor(q.GetEndCursor()).inner, now)
		q.StartCursor, earlier.at = undateCursor(start.inner, now)
		earlier.work = start.work
	}
	return earlier
}

// ran is what came of a job.
type ran[Batch any] struct {
	batch Batch
	// at is the time read, or zero for an eventual read.
	at      hlc.Timestamp
	metrics *pb.ExplainMetrics
	// work includes that of earlier batches. It is counted only for metrics.
	work   query.Work
	handle []byte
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
	earlier := s.unwrapCursors(req.GetQuery())
	if sent, structured := req.QueryType.(*pb.RunQueryRequest_Query); structured {
		sent.Query = s.followIndex(partition, sent.Query)
	}
	q, err := compileQuery(partition, req)
	if err != nil {
		return nil, err
	}
	if s.BatchRows > 0 {
		q = q.InBatchesOf(s.BatchRows)
	}
	result, err := run(ctx, s, job[*pb.QueryResultBatch]{q, partition, req, req.GetReadOptions(), req.GetExplainOptions(), earlier, digestResults, keysOfResults})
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
			if result.metrics != nil {
				batch.EndCursor = talliedCursor{result.work, batch.GetEndCursor()}.encode()
			}
		}
	}
	return resp, nil
}

func (s *Service) followIndex(p entity.Partition, q *pb.Query) *pb.Query {
	return query.FollowIndex(p, q, s.Cluster.Catalog().Indexes.Declared)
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
	nested := req.GetAggregationQuery().GetNestedQuery()
	s.unwrapCursors(nested)
	// The order matters only in choosing the rows of a window.
	if len(nested.GetProjection()) > 0 && (nested.GetLimit() != nil || nested.GetOffset() > 0) {
		req.QueryType = &pb.RunAggregationQueryRequest_AggregationQuery{AggregationQuery: &pb.AggregationQuery{
			QueryType:    &pb.AggregationQuery_NestedQuery{NestedQuery: s.followIndex(partition, nested)},
			Aggregations: req.GetAggregationQuery().GetAggregations(),
		}}
	}
	a, err := compileAggregation(partition, req)
	if err != nil {
		return nil, err
	}
	result, err := run(ctx, s, job[*pb.AggregationResultBatch]{a, partition, req, req.GetReadOptions(), req.GetExplainOptions(), earlierBatches{}, digestTotals, nil})
	if err != nil {
		return nil, err
	}
	resp.Batch, resp.ExplainMetrics, resp.Transaction = result.batch, result.metrics, result.handle
	if resp.Batch == nil { // It was only explained. Google sends a batch even so, and clients count on that.
		resp.Batch = &pb.AggregationResultBatch{MoreResults: pb.QueryResultBatch_NO_MORE_RESULTS}
	}
	resp.Batch.ReadTime = entity.Timestamp(int64(s.readTimeOf(txn.Consistency{At: result.at})))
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
	if result.datesCursor && j.earlier.at != 0 && s.txn.Reader.CheckReadTime(ctx, j.earlier.at) == nil {
		r.how.At = j.earlier.at
	}
	var root entity.Key
	if ancestor, scoped := j.Ancestor(); scoped {
		root = ancestor.Root()
	}
	switch {
	case r.locking != nil:
	case root == "":
		err = s.reachAll(ctx, &r)
	case s.checked(&r):
		r.how, err = s.instantFor(ctx, []entity.Key{root}, replica.Owner{})
	default:
		err = s.reach(ctx, &r, []entity.Key{root})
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
	if r.locking == nil || isStatistic(j.Kind()) {
		result.batch, stats, err = j.run(ctx, s, &r.how)
	} else {
		err = s.queryLocking(ctx, r.locking, root, turnstileFor(j.partition, root, j.Kind()), func(how txn.Consistency) (_ []entity.Key, err error) {
			r.how = how
			if result.batch, stats, err = j.run(ctx, s, &r.how); err != nil || j.keys == nil || j.Metadata() {
				return nil, err
			}
			return j.keys(result.batch), nil
		})
	}
	if err == nil && r.in != nil && r.rules.PerEntity && !isStatistic(j.Kind()) {
		seen := j.digest(result.batch)
		err = r.in.SawQuery(proto.Size(j.request), root, func(ctx context.Context, how txn.Consistency) (bool, error) {
			batch, _, err := j.run(ctx, s, &how)
			return err == nil && j.digest(batch) == seen, err
		}, s.instantFor)
	}
	if trace := calltrace.Of(ctx); trace != nil {
		trace.SetPlan(stats.Plan)
	}
	if j.explain != nil {
		result.work = j.earlier.work.Plus(stats, max(s.Sched.Now()-started, time.Microsecond))
		result.metrics = j.Analysis(stats, result.work)
	}
	if !r.how.Eventual {
		result.at = s.readTimeOf(r.how)
	}
	return result, err
}
