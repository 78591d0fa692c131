package proxy

import (
	"context"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	lro "cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/server/transport"
)

const (
	data       = "/google.datastore.v1.Datastore/"
	admin      = "/google.datastore.admin.v1.DatastoreAdmin/"
	operations = "/google.longrunning.Operations/"
)

// services says of each RPC whether it may be resent.
type services struct{ p *Proxy }

func (s services) Commit(ctx context.Context, r *pb.CommitRequest) (*pb.CommitResponse, error) {
	policy := never
	if len(r.GetTransaction()) > 0 {
		policy = recognised
		if plain, ours := s.p.uncommitted.take(r.GetTransaction()); ours {
			r.TransactionSelector = &pb.CommitRequest_Transaction{Transaction: plain}
		}
	}
	return forward[pb.CommitResponse](ctx, s.p, data+"Commit", r, policy)
}

func (s services) Lookup(ctx context.Context, r *pb.LookupRequest) (*pb.LookupResponse, error) {
	resp, err := forward[pb.LookupResponse](ctx, s.p, data+"Lookup", r, harmless)
	if err == nil {
		resp.Transaction = s.p.uncommitted.add(resp.GetTransaction())
	}
	return resp, err
}

func (s services) RunQuery(ctx context.Context, r *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	resp, err := forward[pb.RunQueryResponse](ctx, s.p, data+"RunQuery", r, harmless)
	if err == nil {
		resp.Transaction = s.p.uncommitted.add(resp.GetTransaction())
	}
	return resp, err
}

func (s services) RunAggregationQuery(ctx context.Context, r *pb.RunAggregationQueryRequest) (*pb.RunAggregationQueryResponse, error) {
	resp, err := forward[pb.RunAggregationQueryResponse](ctx, s.p, data+"RunAggregationQuery", r, harmless)
	if err == nil {
		resp.Transaction = s.p.uncommitted.add(resp.GetTransaction())
	}
	return resp, err
}

func (s services) BeginTransaction(ctx context.Context, r *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
	resp, err := forward[pb.BeginTransactionResponse](ctx, s.p, data+"BeginTransaction", r, harmless)
	if err == nil {
		resp.Transaction = s.p.uncommitted.add(resp.GetTransaction())
	}
	return resp, err
}

func (s services) Rollback(ctx context.Context, r *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	plain, ours := s.p.uncommitted.take(r.GetTransaction())
	if ours {
		r.Transaction = escort.Attested.On(plain)
	}
	resp, err := forward[pb.RollbackResponse](ctx, s.p, data+"Rollback", r, harmless)
	if ours && err != nil {
		s.p.uncommitted.add(plain) // The client may try again.
	}
	return resp, err
}

func (s services) AllocateIds(ctx context.Context, r *pb.AllocateIdsRequest) (*pb.AllocateIdsResponse, error) { //nolint:revive // The API fixes the name.
	return forward[pb.AllocateIdsResponse](ctx, s.p, data+"AllocateIds", r, harmless)
}

func (s services) ReserveIds(ctx context.Context, r *pb.ReserveIdsRequest) (*pb.ReserveIdsResponse, error) { //nolint:revive // The API fixes the name.
	return forward[pb.ReserveIdsResponse](ctx, s.p, data+"ReserveIds", r, harmless)
}

func (s services) ExportEntities(ctx context.Context, r *adminpb.ExportEntitiesRequest) (*lro.Operation, error) {
	return forward[lro.Operation](transport.ForwardRouting(ctx), s.p, admin+"ExportEntities", r, never)
}

func (s services) ImportEntities(ctx context.Context, r *adminpb.ImportEntitiesRequest) (*lro.Operation, error) {
	return forward[lro.Operation](transport.ForwardRouting(ctx), s.p, admin+"ImportEntities", r, never)
}

func (s services) CreateIndex(ctx context.Context, r *adminpb.CreateIndexRequest) (*lro.Operation, error) {
	return forward[lro.Operation](ctx, s.p, admin+"CreateIndex", r, never)
}

func (s services) DeleteIndex(ctx context.Context, r *adminpb.DeleteIndexRequest) (*lro.Operation, error) {
	return forward[lro.Operation](ctx, s.p, admin+"DeleteIndex", r, never)
}

func (s services) GetIndex(ctx context.Context, r *adminpb.GetIndexRequest) (*adminpb.Index, error) {
	return forward[adminpb.Index](ctx, s.p, admin+"GetIndex", r, harmless)
}

func (s services) ListIndexes(ctx context.Context, r *adminpb.ListIndexesRequest) (*adminpb.ListIndexesResponse, error) {
	return forward[adminpb.ListIndexesResponse](ctx, s.p, admin+"ListIndexes", r, harmless)
}

func (s services) ListOperations(ctx context.Context, r *lro.ListOperationsRequest) (*lro.ListOperationsResponse, error) {
	return forward[lro.ListOperationsResponse](ctx, s.p, operations+"ListOperations", r, harmless)
}

func (s services) GetOperation(ctx context.Context, r *lro.GetOperationRequest) (*lro.Operation, error) {
	return forward[lro.Operation](ctx, s.p, operations+"GetOperation", r, harmless)
}

func (s services) WaitOperation(ctx context.Context, r *lro.WaitOperationRequest) (*lro.Operation, error) {
	return forward[lro.Operation](ctx, s.p, operations+"WaitOperation", r, harmless)
}

func (s services) CancelOperation(ctx context.Context, r *lro.CancelOperationRequest) (*emptypb.Empty, error) {
	return forward[emptypb.Empty](ctx, s.p, operations+"CancelOperation", r, harmless)
}

func (s services) DeleteOperation(ctx context.Context, r *lro.DeleteOperationRequest) (*emptypb.Empty, error) {
	return forward[emptypb.Empty](ctx, s.p, operations+"DeleteOperation", r, never)
}
