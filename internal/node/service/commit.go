package service

import (
	"context"
	"errors"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/txn"
)

// Commit implements the RPC.
func (s *Service) Commit(ctx context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	partition, err := s.accept(ctx, req.GetProjectId(), req.GetDatabaseId(), nil)
	if err != nil {
		return nil, err
	}
	if err := checkMode(req); err != nil {
		return nil, err
	}
	var h txn.Handle
	_, hasHandle := req.GetTransactionSelector().(*pb.CommitRequest_Transaction)
	if hasHandle {
		if h, err = txn.ParseHandle(req.GetTransaction(), req.GetProjectId()); err != nil {
			return nil, err
		}
		if h.Node != s.Endpoint.ID() {
			if resp, err := forwardedCommit.call(ctx, s, h.Node, req); !errors.Is(err, peer.ErrDown) {
				return resp, err
			}
		}
	}

	transactional := req.GetMode() != pb.CommitRequest_NON_TRANSACTIONAL
	mutations, err := checkMutations(partition, req.GetMutations(), transactional)
	if err != nil {
		if hasHandle {
			s.txn.Transactions.Fail(h)
		}
		return nil, err
	}
	// A resend gets its first outcome, whatever indexes have been declared since.
	if err := checkIndexBound(mutations, s.member.Catalog().Indexes.Declared); err != nil && (!hasHandle || s.txn.Transactions.Fail(h)) {
		return nil, err
	}
	if len(mutations) > 0 {
		// So it does whether or not the cluster has become read-only.
		if err := s.beginWrite(); err == nil {
			defer s.endWrite()
		} else if !hasHandle || s.txn.Transactions.Fail(h) {
			return nil, err
		}
	}
	var out txn.Outcome
	switch {
	case hasHandle:
		out, err = s.txn.Transactions.Commit(ctx, h, mutations)
	case transactional:
		out, err = s.txn.Committer.CommitSingleUse(ctx, mutations)
	default:
		out, err = s.txn.Committer.CommitNonTransactional(ctx, mutations)
	}
	if err != nil {
		return nil, err
	}
	return commitResponse(mutations, out), nil
}

func checkMode(req *pb.CommitRequest) error {
	switch mode, named := req.GetMode(), req.GetTransactionSelector() != nil; {
	case mode < pb.CommitRequest_MODE_UNSPECIFIED || mode > pb.CommitRequest_NON_TRANSACTIONAL:
		return dberr.Invalidf("mode %d is neither TRANSACTIONAL nor NON_TRANSACTIONAL", mode)
	case mode == pb.CommitRequest_NON_TRANSACTIONAL && named:
		return dberr.Invalidf("non-transaction commit cannot specify a transaction")
	case mode != pb.CommitRequest_NON_TRANSACTIONAL && !named:
		return dberr.Invalidf("transactional commit requires a transaction")
	case req.GetSingleUseTransaction().GetReadOnly() != nil:
		return dberr.Invalidf("single_use_transaction must be read-write")
	}
	return nil
}

// checkMutations refuses what is wrong in any cluster, and so for every copy of a commit.
func checkMutations(p entity.Partition, sent []*pb.Mutation, transactional bool) ([]entity.Mutation, error) {
	mutations, err := p.Mutations(sent, transactional)
	if err != nil {
		return nil, err
	}
	return mutations, checkReplyFits(sent, mutations)
}

func commitResponse(mutations []entity.Mutation, out txn.Outcome) *pb.CommitResponse {
	resp := &pb.CommitResponse{MutationResults: make([]*pb.MutationResult, len(mutations)), IndexUpdates: int32(out.IndexUpdates)}
	if out.At != 0 {
		resp.CommitTime = entity.Timestamp(int64(out.At))
	}
	results := make([]pb.MutationResult, len(mutations))
	for i, done := range out.Mutations {
		result := &results[i]
		result.Version, result.ConflictDetected, result.TransformResults = done.Version, done.Conflict, done.Transforms
		if mutations[i].Allocated() {
			result.Key = mutations[i].Key.Proto()
		}
		if done.Exists {
			result.CreateTime, result.UpdateTime = entity.Timestamp(done.Created), entity.Timestamp(done.Version)
		}
		resp.MutationResults[i] = result
	}
	return resp
}
