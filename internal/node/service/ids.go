package service

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/txn"
)

// maxAllocateKeys also keeps the reply within maxReply, since a key takes under 7.2 kB on the wire.
const maxAllocateKeys = 500

func checkKeys(sent []*pb.Key, check func(*pb.Key) (entity.Key, error)) ([]entity.Key, error) {
	keys := make([]entity.Key, len(sent))
	for i, key := range sent {
		var err error
		if keys[i], err = check(key); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// AllocateIds implements the RPC.
func (s *Service) AllocateIds(ctx context.Context, req *pb.AllocateIdsRequest) (*pb.AllocateIdsResponse, error) { //nolint:revive // The API fixes the name.
	partition, err := s.accept(ctx, req.GetProjectId(), req.GetDatabaseId(), nil)
	if err != nil {
		return nil, err
	}
	if len(req.GetKeys()) > maxAllocateKeys {
		return nil, dberr.Invalidf("cannot allocate more than %d keys in a single call", maxAllocateKeys)
	}
	incomplete, err := checkKeys(req.GetKeys(), partition.AllocateKey)
	if err != nil {
		return nil, err
	}
	if err := s.beginWrite(); err != nil {
		return nil, err
	}
	defer s.endWrite()
	resp := &pb.AllocateIdsResponse{Keys: make([]*pb.Key, len(incomplete))}
	open := make([]int, len(incomplete))
	for i := range open {
		open[i] = i
	}
	// A fresh ID is new to the allocator, but a client may have written or reserved it.
	for len(open) > 0 {
		ids, err := s.txn.IDs.NewIDs(ctx, len(open))
		if err != nil {
			return nil, err
		}
		q := lookup{vacancy: true}
		for i, at := range open {
			q.keys = append(q.keys, incomplete[at].WithID(ids[i]))
		}
		answers, err := s.gather(ctx, txn.Consistency{}, q)
		if err != nil {
			return nil, err
		}
		var taken []int
		for i, at := range open {
			resp.Keys[at] = q.keys[i].Proto()
			if answers[i].state != missing {
				taken = append(taken, at)
			}
		}
		open = taken
	}
	return resp, nil
}

// ReserveIds implements the RPC.
func (s *Service) ReserveIds(ctx context.Context, req *pb.ReserveIdsRequest) (*pb.ReserveIdsResponse, error) { //nolint:revive // The API fixes the name.
	partition, err := s.accept(ctx, req.GetProjectId(), req.GetDatabaseId(), nil)
	if err != nil {
		return nil, err
	}
	keys, err := checkKeys(req.GetKeys(), partition.ReserveKey)
	if err != nil {
		return nil, err
	}
	if err := s.beginWrite(); err != nil {
		return nil, err
	}
	defer s.endWrite()
	if err := s.txn.IDs.Reserve(ctx, keys); err != nil {
		return nil, err
	}
	return &pb.ReserveIdsResponse{}, nil
}
