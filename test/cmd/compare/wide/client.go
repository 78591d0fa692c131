package wide

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// client does what Google's clients do over one transport, and checks the size of each answer.
type client struct{ pb.DatastoreClient }

var errWrongAnswer = errors.New("a wrong answer")

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%w: got %d %s, want %d", errWrongAnswer, got, what, want)
	}
	return nil
}

func upserts(entities []*pb.Entity) []*pb.Mutation {
	mutations := make([]*pb.Mutation, len(entities))
	for i, e := range entities {
		mutations[i] = &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}}
	}
	return mutations
}

func (c client) put(ctx context.Context, entities []*pb.Entity) error {
	return c.commit(ctx, nil, upserts(entities))
}

// commit is outside any transaction if given none.
func (c client) commit(ctx context.Context, transaction []byte, mutations []*pb.Mutation) error {
	request := &pb.CommitRequest{ProjectId: project, Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: mutations}
	if transaction != nil {
		request.Mode, request.TransactionSelector = pb.CommitRequest_TRANSACTIONAL, &pb.CommitRequest_Transaction{Transaction: transaction}
	}
	reply, err := c.Commit(ctx, request)
	if err != nil {
		return err
	}
	return expect("results", len(reply.GetMutationResults()), len(mutations))
}

// get fails unless every key is found.
func (c client) get(ctx context.Context, options *pb.ReadOptions, keys []*pb.Key) error {
	found := 0
	for left := keys; len(left) > 0; {
		reply, err := c.Lookup(ctx, &pb.LookupRequest{ProjectId: project, ReadOptions: options, Keys: left})
		if err != nil {
			return err
		}
		found, left = found+len(reply.GetFound()), reply.GetDeferred()
	}
	return expect("entities", found, len(keys))
}

// rewrite reads entities and writes them, in a transaction.
func (c client) rewrite(ctx context.Context, entities []*pb.Entity) error {
	begun, err := c.BeginTransaction(ctx, &pb.BeginTransactionRequest{ProjectId: project})
	if err != nil {
		return err
	}
	within := &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_Transaction{Transaction: begun.GetTransaction()}}
	if err := c.get(ctx, within, keysOf(entities)); err != nil {
		return err
	}
	return c.commit(ctx, begun.GetTransaction(), upserts(entities))
}

func literal(gql string) *pb.GqlQuery { return &pb.GqlQuery{QueryString: gql, AllowLiterals: true} }

// query sends GQL, and goes on from batch to batch with the query that comes back.
func (c client) query(ctx context.Context, gql string, want int) error {
	request := &pb.RunQueryRequest{ProjectId: project, QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: literal(gql)}}
	var q *pb.Query
	got := 0
	for {
		reply, err := c.RunQuery(ctx, request)
		if err != nil {
			return err
		}
		batch := reply.GetBatch()
		got += len(batch.GetEntityResults())
		if batch.GetMoreResults() != pb.QueryResultBatch_NOT_FINISHED {
			return expect("results", got, want)
		}
		if q == nil {
			q = reply.GetQuery()
			request.QueryType = &pb.RunQueryRequest_Query{Query: q}
		}
		q.StartCursor, q.Offset = batch.GetEndCursor(), q.GetOffset()-batch.GetSkippedResults()
		if q.Limit != nil {
			q.Limit = wrapperspb.Int32(q.Limit.GetValue() - int32(len(batch.GetEntityResults())))
		}
	}
}

// aggregate runs GQL that names its one result x.
func (c client) aggregate(ctx context.Context, gql string, want int) error {
	reply, err := c.RunAggregationQuery(ctx, &pb.RunAggregationQueryRequest{ProjectId: project, QueryType: &pb.RunAggregationQueryRequest_GqlQuery{GqlQuery: literal(gql)}})
	if err != nil {
		return err
	}
	results := reply.GetBatch().GetAggregationResults()
	if err := expect("results", len(results), 1); err != nil {
		return err
	}
	return expect("as the aggregate", int(results[0].GetAggregateProperties()["x"].GetIntegerValue()), want)
}

func (c client) allocate(ctx context.Context, count int) error {
	keys := slices.Repeat([]*pb.Key{{Path: []*pb.Key_PathElement{{Kind: "Allocated"}}}}, count)
	reply, err := c.AllocateIds(ctx, &pb.AllocateIdsRequest{ProjectId: project, Keys: keys})
	if err != nil {
		return err
	}
	return expect("keys", len(reply.GetKeys()), count)
}
