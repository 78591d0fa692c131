package devcluster

import (
	"context"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/query/gql"
)

// Google's index rows can lag behind their entities. Kindred writes both in one
// batch, so this hazard alone is staged: the query runs at the time when the
// indexes were held, and its entities are then looked up.

// RunQuery implements the RPC.
func (f *front) RunQuery(ctx context.Context, req *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	past := f.heldIndexes(req, req.GetQuery())
	if past == nil {
		return f.DatastoreServer.RunQuery(ctx, req)
	}
	req.ReadOptions = past
	resp, err := f.DatastoreServer.RunQuery(ctx, req)
	if batch := resp.GetBatch(); batch != nil {
		batch.SnapshotVersion, batch.ReadTime = 0, nil
		if batch.GetEntityResultType() == pb.EntityResult_FULL {
			err = f.refresh(ctx, req, batch)
		}
	}
	return resp, err
}

// RunAggregationQuery implements the RPC.
func (f *front) RunAggregationQuery(ctx context.Context, req *pb.RunAggregationQueryRequest) (*pb.RunAggregationQueryResponse, error) {
	if past := f.heldIndexes(req, req.GetAggregationQuery().GetNestedQuery()); past != nil {
		req.ReadOptions = past
	}
	return f.DatastoreServer.RunAggregationQuery(ctx, req)
}

type queryRequest interface {
	GetProjectId() string
	GetPartitionId() *pb.PartitionId
	GetReadOptions() *pb.ReadOptions
	GetGqlQuery() *pb.GqlQuery
}

// heldIndexes returns the options for reading held indexes, or nil if there are none or the query is not eventual.
func (f *front) heldIndexes(req queryRequest, q *pb.Query) *pb.ReadOptions {
	at := f.cluster.hazards.indexTime(req.GetProjectId())
	if at == 0 {
		return nil
	}
	if text := req.GetGqlQuery(); text != nil {
		statement, _ := gql.Parse(text, req.GetPartitionId()) // The service reports a mistake.
		q = statement.Query
		if q == nil {
			q = statement.Aggregation.GetNestedQuery()
		}
	}
	switch options := req.GetReadOptions(); options.GetConsistencyType().(type) {
	case nil, *pb.ReadOptions_ReadConsistency_:
		strong := hasAncestor(q.GetFilter()) || f.node.Member.Catalog().Settings.Rules().Snapshots
		if !strong || options.GetReadConsistency() == pb.ReadOptions_EVENTUAL {
			return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadTime{ReadTime: entity.Timestamp(int64(at))}}
		}
	}
	return nil
}

func hasAncestor(f *pb.Filter) bool {
	return f.GetPropertyFilter().GetOp() == pb.PropertyFilter_HAS_ANCESTOR || slices.ContainsFunc(f.GetCompositeFilter().GetFilters(), hasAncestor)
}

// refresh replaces a batch's entities with their current versions, and drops those that have been deleted.
func (f *front) refresh(ctx context.Context, req *pb.RunQueryRequest, batch *pb.QueryResultBatch) error {
	var current []*pb.EntityResult
	for _, result := range batch.GetEntityResults() {
		resp, err := f.Lookup(ctx, &pb.LookupRequest{
			ProjectId: req.GetProjectId(), DatabaseId: req.GetDatabaseId(), PropertyMask: req.GetPropertyMask(), Keys: []*pb.Key{result.GetEntity().GetKey()},
		})
		if err != nil {
			return err
		}
		for _, found := range resp.GetFound() {
			found.Cursor, current = result.GetCursor(), append(current, found)
		}
	}
	batch.EntityResults = current
	return nil
}
