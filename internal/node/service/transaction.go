package service

import (
	"context"
	"errors"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/txn"
)

// BeginTransaction implements the RPC.
func (s *Service) BeginTransaction(ctx context.Context, req *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
	if _, err := s.accept(ctx, req.GetProjectId(), req.GetDatabaseId(), nil); err != nil {
		return nil, err
	}
	t, err := s.begin(ctx, req.GetProjectId(), req.GetTransactionOptions())
	if err != nil {
		return nil, err
	}
	return &pb.BeginTransactionResponse{Transaction: t.Encode()}, nil
}

func (s *Service) begin(ctx context.Context, project string, options *pb.TransactionOptions) (*txn.Transaction, error) {
	o := txn.Options{Project: project, ReadOnly: options.GetReadOnly() != nil, Previous: options.GetReadWrite().GetPreviousTransaction()}
	o.WithoutLocks = ctx.Value(withoutLocksKey{}) != nil
	if t := options.GetReadOnly().GetReadTime(); t != nil {
		var err error
		if o.At, err = s.readTime(ctx, t); err != nil {
			return nil, err
		}
	}
	return s.txn.Transactions.Begin(ctx, o)
}

// Rollback implements the RPC.
func (s *Service) Rollback(ctx context.Context, req *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	if _, err := s.accept(ctx, req.GetProjectId(), req.GetDatabaseId(), nil); err != nil {
		return nil, err
	}
	h, err := txn.ParseHandle(req.GetTransaction(), req.GetProjectId())
	if err != nil {
		return nil, err
	}
	if h.Node != s.Endpoint.ID() {
		if resp, err := forwardedRollback.call(ctx, s, h.Node, req); !errors.Is(err, peer.ErrDown) {
			return resp, err
		}
	}
	if err := s.txn.Transactions.Rollback(ctx, h); err != nil {
		return nil, err
	}
	return &pb.RollbackResponse{}, nil
}
