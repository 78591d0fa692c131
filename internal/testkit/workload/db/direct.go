package db

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Direct returns a DB that calls the server that reach returns, anew for each call.
// It starts no goroutine and reads no clock, so a simulator can own it. A server
// that stands for a broken connection must fail with dberr.Unknown, not with
// dberr.Unavailable, unless the request surely never arrived.
func Direct(reach func(node int) pb.DatastoreServer) DB { return direct{reach: reach} }

// direct reads inside the transaction that handle names, if any.
type direct struct {
	reach  func(node int) pb.DatastoreServer
	handle []byte
}

func (d direct) readOptions(eventual bool) *pb.ReadOptions {
	switch {
	case d.handle != nil:
		return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_Transaction{Transaction: d.handle}}
	case eventual:
		return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadConsistency_{ReadConsistency: pb.ReadOptions_EVENTUAL}}
	}
	return nil
}

// reparse does to a reply what the wire would: servers may pass on stored bytes as unknown fields.
func reparse[M proto.Message](reply M, err error) (M, error) {
	if err != nil {
		return reply, err
	}
	wire, err := proto.Marshal(reply)
	if err != nil {
		return reply, err
	}
	parsed, _ := reply.ProtoReflect().New().Interface().(M)
	return parsed, proto.Unmarshal(wire, parsed)
}

func (d direct) Get(ctx context.Context, node int, keys []string) ([]history.Entity, error) {
	answers := make(map[string]history.Entity, len(keys))
	for wanted := each(keys, keyToProto); len(wanted) > 0; {
		reply, err := reparse(d.reach(node).Lookup(ctx, &pb.LookupRequest{ProjectId: Project, ReadOptions: d.readOptions(false), Keys: wanted}))
		if err != nil {
			return nil, err
		}
		for _, entity := range each(reply.GetFound(), entityFromProto) {
			answers[entity.Key] = entity
		}
		for _, missing := range reply.GetMissing() {
			key := keyFromProto(missing.GetEntity().GetKey())
			answers[key] = history.Entity{Key: key}
		}
		wanted = reply.GetDeferred()
	}
	entities := each(keys, func(key string) history.Entity { return answers[key] })
	for i, e := range entities {
		if e.Key == "" {
			return nil, dberr.New(dberr.Internal, "the reply says nothing of %s", keys[i])
		}
	}
	return entities, nil
}

func (d direct) Query(ctx context.Context, node int, q Query) ([]history.Entity, error) {
	var entities []history.Entity
	cursor := []byte(nil)
	for {
		query := queryToProto(q)
		query.StartCursor = cursor
		reply, err := reparse(d.reach(node).RunQuery(ctx, &pb.RunQueryRequest{
			ProjectId: Project, ReadOptions: d.readOptions(q.Eventual), QueryType: &pb.RunQueryRequest_Query{Query: query},
		}))
		if err != nil {
			return nil, err
		}
		entities = append(entities, each(reply.GetBatch().GetEntityResults(), entityFromProto)...)
		if reply.GetBatch().GetMoreResults() != pb.QueryResultBatch_NOT_FINISHED {
			return entities, nil
		}
		cursor = reply.GetBatch().GetEndCursor()
	}
}

func (d direct) commit(ctx context.Context, node int, mutations []Mutation) (Receipt, error) {
	request := &pb.CommitRequest{ProjectId: Project, Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: each(mutations, mutationToProto)}
	if d.handle != nil {
		request.Mode = pb.CommitRequest_TRANSACTIONAL
		request.TransactionSelector = &pb.CommitRequest_Transaction{Transaction: d.handle}
	}
	reply, err := reparse(d.reach(node).Commit(ctx, request))
	if err != nil {
		return Receipt{}, err
	}
	return receiptOf(reply), nil
}

func (d direct) Write(ctx context.Context, node int, mutations []Mutation) ([]string, error) {
	receipt, err := d.commit(ctx, node, mutations)
	return receipt.Allocated, err
}

func (d direct) Allocate(ctx context.Context, node int, keys []string) ([]string, error) {
	reply, err := d.reach(node).AllocateIds(ctx, &pb.AllocateIdsRequest{ProjectId: Project, Keys: each(keys, keyToProto)})
	return each(reply.GetKeys(), keyFromProto), err
}

func (d direct) Begin(ctx context.Context, node int, readOnly bool) (Txn, error) {
	request := &pb.BeginTransactionRequest{ProjectId: Project}
	if readOnly {
		request.TransactionOptions = &pb.TransactionOptions{Mode: &pb.TransactionOptions_ReadOnly_{ReadOnly: &pb.TransactionOptions_ReadOnly{}}}
	}
	reply, err := d.reach(node).BeginTransaction(ctx, request)
	if err != nil {
		return nil, err
	}
	return &directTxn{direct: direct{d.reach, reply.GetTransaction()}}, nil
}

type directTxn struct {
	direct
	mutations []Mutation
}

func (t *directTxn) Buffer(mutations []Mutation) error {
	t.mutations = append(t.mutations, mutations...)
	return nil
}

func (t *directTxn) Commit(ctx context.Context, node int, _ bool) (Receipt, error) {
	return t.commit(ctx, node, t.mutations)
}

func (t *directTxn) Rollback(ctx context.Context, node int) error {
	_, err := t.reach(node).Rollback(ctx, &pb.RollbackRequest{ProjectId: Project, Transaction: t.handle})
	return err
}
