package sweep

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/query/gql"
)

func readAt(at hlc.Timestamp) *pb.ReadOptions {
	return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadTime{ReadTime: entity.Timestamp(int64(at))}}
}

// queryOf returns the query for whole entities that finds what an order names.
func queryOf(order opsapi.DeletionOrder) (*pb.RunQueryRequest, error) {
	partition := &pb.PartitionId{ProjectId: order.Project, DatabaseId: order.Database, NamespaceId: order.Namespace}
	q := new(pb.Query)
	switch {
	case order.GQL != "" && order.Kind != "":
		return nil, dberr.Invalidf("a bulk deletion takes a kind or a query, and not both")
	case order.GQL != "":
		statement, err := gql.Parse(&pb.GqlQuery{QueryString: order.GQL, AllowLiterals: true}, partition)
		if err != nil {
			return nil, err
		}
		q = statement.Query
	case order.Kind != "":
		q.Kind = []*pb.KindExpression{{Name: order.Kind}}
	case !order.WholeNamespace:
		return nil, dberr.Invalidf("a bulk deletion needs a kind, a query, or a whole namespace")
	}
	keysOnly := len(q.GetProjection()) == 1 && q.GetProjection()[0].GetProperty().GetName() == entity.KeyProperty
	switch {
	case q == nil || (len(q.GetProjection()) > 0 && !keysOnly) || len(q.GetDistinctOn()) > 0:
		return nil, dberr.Invalidf("a bulk deletion's query must select whole entities: begin it with SELECT * or SELECT __key__")
	case len(q.GetOrder()) > 0 || q.GetLimit() != nil || q.GetOffset() != 0:
		return nil, dberr.Invalidf("a bulk deletion takes all that its query matches, so the query may have no ORDER BY, LIMIT or OFFSET")
	case len(q.GetKind()) > 0 && entity.ReservedInKey(q.GetKind()[0].GetName()):
		return nil, dberr.Invalidf("the kind %q is the database's own, and cannot be deleted", q.GetKind()[0].GetName())
	}
	q.Projection = nil
	req := &pb.RunQueryRequest{ProjectId: order.Project, DatabaseId: order.Database, PartitionId: partition, QueryType: &pb.RunQueryRequest_Query{Query: q}}
	if size := proto.Size(req); size > placement.MaxDeletionQuery {
		return nil, dberr.Invalidf("a bulk deletion's query may come to %d bytes, and this one has %d", placement.MaxDeletionQuery, size)
	}
	return req, nil
}

// Count says what an order would delete if it were begun now.
func (d *Deleter) Count(ctx context.Context, order opsapi.DeletionOrder) (opsapi.DeletionCount, error) {
	req, err := queryOf(order)
	if err != nil {
		return opsapi.DeletionCount{}, err
	}
	snapshot, err := d.config.Coordinator.GlobalReader.Snapshot(ctx)
	if err != nil {
		return opsapi.DeletionCount{}, err
	}
	const alias = "entities"
	resp, err := d.config.Service.RunAggregationQuery(ctx, &pb.RunAggregationQueryRequest{
		ProjectId: req.ProjectId, DatabaseId: req.DatabaseId, PartitionId: req.PartitionId, ReadOptions: readAt(snapshot.At),
		QueryType: &pb.RunAggregationQueryRequest_AggregationQuery{AggregationQuery: &pb.AggregationQuery{
			QueryType:    &pb.AggregationQuery_NestedQuery{NestedQuery: req.GetQuery()},
			Aggregations: []*pb.AggregationQuery_Aggregation{{Alias: alias, Operator: &pb.AggregationQuery_Aggregation_Count_{Count: &pb.AggregationQuery_Aggregation_Count{}}}},
		}},
	})
	if err != nil {
		return opsapi.DeletionCount{}, err
	}
	return opsapi.DeletionCount{At: snapshot.At, Entities: resp.GetBatch().GetAggregationResults()[0].GetAggregateProperties()[alias].GetIntegerValue()}, nil
}

// Begin starts to delete the entities that were counted for an order, less any written since.
func (d *Deleter) Begin(ctx context.Context, order opsapi.DeletionOrder) (placement.Deletion, error) {
	req, err := queryOf(order)
	if err != nil {
		return placement.Deletion{}, err
	}
	if order.Counted.At <= 0 {
		if order.Counted, err = d.Count(ctx, order); err != nil {
			return placement.Deletion{}, err
		}
	}
	encoded, err := proto.Marshal(req)
	if err != nil {
		return placement.Deletion{}, dberr.Invalidf("the deletion's query: %v", err)
	}
	catalog, err := d.config.Member.Update(ctx, func(c *placement.Catalog) error {
		switch {
		case c.ReadOnly:
			return service.ErrReadOnly
		case order.Counted.At > d.config.Clock.Now():
			return dberr.Invalidf("the time of the count is in the future")
		}
		return c.BeginDeletion(placement.Deletion{At: order.Counted.At, Expected: order.Counted.Entities, Query: encoded})
	})
	if err != nil {
		return placement.Deletion{}, err
	}
	return *catalog.Deletion(catalog.Version), d.config.Member.Spread(ctx, catalog)
}

// Cancel returns once a deletion can delete nothing more. What it has deleted stays deleted.
func (d *Deleter) Cancel(ctx context.Context, id uint64) (placement.Deletion, error) {
	catalog, err := d.config.Member.Update(ctx, func(c *placement.Catalog) error {
		switch deletion := c.Deletion(id); {
		case deletion == nil:
			return ErrNoDeletion
		case deletion.Running():
			deletion.End(placement.DeletionCancelled)
			return nil
		}
		return placement.ErrUnchanged
	})
	if err != nil {
		return placement.Deletion{}, err
	}
	if catalog.Deletion(id).State == placement.DeletionCancelled {
		err = d.permits.outlast(ctx, catalog)
	}
	if latest := d.config.Member.Catalog().Deletion(id); latest != nil {
		return *latest, err
	}
	return *catalog.Deletion(id), err
}

// ErrNoDeletion is the error for an ID that no bulk deletion has.
var ErrNoDeletion = dberr.New(dberr.NotFound, "there is no such bulk deletion; `kindred deletions` lists them")
