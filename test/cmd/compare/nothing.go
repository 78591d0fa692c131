package main

import (
	"context"
	"net"
	"sync/atomic"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// serveNothingCommand, followed by an address, makes this program the server below.
const serveNothingCommand = "serve-nothing"

// nothing shows what the client and gRPC cost alone. It answers every read with
// the properties of the first entity that it was given.
type nothing struct {
	pb.UnimplementedDatastoreServer
	first atomic.Pointer[canned]
}

type canned struct {
	key        *pb.Key
	properties []byte
}

// serveNothing uses none of Kindred's server, so that its overheads count against it.
func serveNothing(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.NumStreamWorkers(128), grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(16<<20))
	n := &nothing{}
	n.first.Store(&canned{})
	pb.RegisterDatastoreServer(server, n)
	return server.Serve(listener)
}

func (n *nothing) result(key *pb.Key) *pb.EntityResult {
	entity := &pb.Entity{Key: key}
	entity.ProtoReflect().SetUnknown(n.first.Load().properties)
	return &pb.EntityResult{Entity: entity, Version: 1}
}

func (n *nothing) Lookup(_ context.Context, r *pb.LookupRequest) (*pb.LookupResponse, error) {
	response := &pb.LookupResponse{}
	if r.GetReadOptions().GetNewTransaction() != nil {
		response.Transaction = []byte("transaction")
	}
	for _, key := range r.GetKeys() {
		response.Found = append(response.Found, n.result(key))
	}
	return response, nil
}

func (n *nothing) RunQuery(_ context.Context, r *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	batch := &pb.QueryResultBatch{EntityResultType: pb.EntityResult_FULL, MoreResults: pb.QueryResultBatch_MORE_RESULTS_AFTER_LIMIT}
	for range r.GetQuery().GetLimit().GetValue() {
		result := n.result(n.first.Load().key)
		result.Cursor = []byte("cursor")
		batch.EntityResults, batch.EndCursor = append(batch.EntityResults, result), result.Cursor
	}
	return &pb.RunQueryResponse{Batch: batch}, nil
}

func (n *nothing) Commit(_ context.Context, r *pb.CommitRequest) (*pb.CommitResponse, error) {
	response := &pb.CommitResponse{}
	for _, m := range r.GetMutations() {
		if n.first.Load().key == nil {
			properties, err := proto.Marshal(&pb.Entity{Properties: m.GetUpsert().GetProperties()})
			if err != nil {
				return nil, err
			}
			n.first.Store(&canned{m.GetUpsert().GetKey(), properties})
		}
		response.MutationResults = append(response.MutationResults, &pb.MutationResult{Version: 1})
	}
	return response, nil
}
