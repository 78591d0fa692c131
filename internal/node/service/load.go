package service

import (
	"context"
	"fmt"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
)

// Load commits a batch of an import or a restore: outside a transaction, free of
// the ceiling, and with the IDs in its keys reserved. A key may come more than once.
func (s *Service) Load(ctx context.Context, batch *pb.CommitRequest) error {
	partition, err := s.accept(ctx, batch.GetProjectId(), batch.GetDatabaseId(), nil)
	if err != nil {
		return err
	}
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.endWrite()
	mutations, commits, err := s.checkLoad(partition, batch.GetMutations())
	if err != nil {
		return err
	}
	keys := make([]entity.Key, len(mutations))
	for i := range mutations {
		keys[i] = mutations[i].Key
	}
	if err := s.txn.IDs.ReserveImported(ctx, keys); err != nil {
		return err
	}
	for _, commit := range commits {
		if _, err := s.txn.Committer.CommitImport(ctx, commit); err != nil {
			return err
		}
	}
	return nil
}

// checkLoad is divideLoad, with an error that names its entity. Among millions, the reader needs to be told which.
func (s *Service) checkLoad(p entity.Partition, sent []*pb.Mutation) (all []entity.Mutation, commits [][]entity.Mutation, err error) {
	all, commits, err = s.divideLoad(p, sent)
	for i := 0; err != nil && i < len(sent); i++ {
		if _, _, err := s.divideLoad(p, sent[i:i+1]); err != nil {
			return nil, nil, fmt.Errorf("%.300s: %w", entity.EncodeKey(sent[i].GetUpsert().GetKey()), err)
		}
	}
	return all, commits, err
}

// divideLoad checks some mutations, and divides them into commits that are within the bound on index entries.
func (s *Service) divideLoad(p entity.Partition, sent []*pb.Mutation) (all []entity.Mutation, commits [][]entity.Mutation, err error) {
	all, err = p.Mutations(sent, true)
	if err == nil {
		commits, err = splitAtIndexBound(all, s.member.Catalog().Indexes.Declared)
	}
	return all, commits, err
}
