package scenario

import (
	"context"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/raftgroup"
)

// Every entity in these stories has one integer, and an absent one reads as zero.
const property = "n"

func integer(n int64) *pb.Value { return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: n}} }

func holding(key *pb.Key, n int64) *pb.Entity {
	return &pb.Entity{Key: key, Properties: map[string]*pb.Value{property: integer(n)}}
}

func set(key *pb.Key, n int64) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: holding(key, n)}}
}

func insert(key *pb.Key, n int64) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: holding(key, n)}}
}

func remove(key *pb.Key) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: key}}
}

// increment is the mutation that shows being applied twice.
func increment(key *pb.Key) *pb.Mutation {
	m := set(key, 0)
	m.PropertyMask = &pb.PropertyMask{}
	m.PropertyTransforms = []*pb.PropertyTransform{{Property: property, TransformType: &pb.PropertyTransform_Increment{Increment: integer(1)}}}
	return m
}

func newRoot() *pb.Key { return keyOf(&pb.Key_PathElement{Kind: kind}) }

var (
	strong   *pb.ReadOptions
	eventual = &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadConsistency_{ReadConsistency: pb.ReadOptions_EVENTUAL}}
)

func asOf(t time.Time) *pb.ReadOptions {
	return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadTime{ReadTime: timestamppb.New(t)}}
}

type handle []byte

func (h handle) reading() *pb.ReadOptions {
	return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_Transaction{Transaction: h}}
}

func (h handle) commit(mutations ...*pb.Mutation) *pb.CommitRequest {
	return &pb.CommitRequest{ProjectId: project, Mutations: mutations, TransactionSelector: &pb.CommitRequest_Transaction{Transaction: h}}
}

func call[Req, Resp any](s *script, rpc func(context.Context, Req) (Resp, error), req Req) (Resp, error) {
	ctx, cancel := s.process.WithTimeout(context.Background(), s.patience)
	defer cancel()
	return rpc(ctx, req)
}

func (s *script) apply(via int, mutations ...*pb.Mutation) (*pb.CommitResponse, error) {
	return call(s, s.Client(via).Commit, &pb.CommitRequest{ProjectId: project, Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: mutations})
}

func (s *script) write(via int, mutations ...*pb.Mutation) error {
	_, err := s.apply(via, mutations...)
	return err
}

// put returns the time of the write.
func (s *script) put(via int, key *pb.Key, n int64) time.Time {
	resp, err := s.apply(via, set(key, n))
	s.must(err)
	return resp.GetMutationResults()[0].GetUpdateTime().AsTime()
}

// strand sends a write that is to get no answer, and gives up before the node would try another seat.
func (s *script) strand(via int, key *pb.Key, n int64) {
	if s.within(20*time.Millisecond).write(via, set(key, n)) == nil {
		s.failf("a write was acknowledged that no majority can have")
	}
}

func (s *script) tryRead(via int, options *pb.ReadOptions, keys ...*pb.Key) ([]int64, error) {
	resp, err := call(s, s.Client(via).Lookup, &pb.LookupRequest{ProjectId: project, ReadOptions: options, Keys: keys})
	values := make([]int64, len(keys))
	for _, found := range resp.GetFound() {
		e := found.GetEntity()
		i := slices.IndexFunc(keys, func(key *pb.Key) bool { return proto.Equal(keyOf(key.GetPath()...), keyOf(e.GetKey().GetPath()...)) })
		values[i] = e.GetProperties()[property].GetIntegerValue()
	}
	return values, err
}

func (s *script) read(via int, options *pb.ReadOptions, keys ...*pb.Key) []int64 {
	values, err := s.tryRead(via, options, keys...)
	s.must(err)
	return values
}

// expect requires each of the keys to read as n.
func (s *script) expect(via int, options *pb.ReadOptions, n int64, keys ...*pb.Key) {
	if got := s.read(via, options, keys...); slices.ContainsFunc(got, func(v int64) bool { return v != n }) {
		s.failf("node %d read %v, want %d", via, got, n)
	}
}

// converge waits for a replica to show n. It looks in a way that cannot wake the group.
func (s *script) converge(on int, key *pb.Key, n int64) {
	s.until(10*time.Second, "the replica has the write", func() bool { return s.read(on, eventual, key)[0] == n })
}

// trySum adds up the entities under an ancestor or, given none, all of them.
func (s *script) trySum(via int, options *pb.ReadOptions, ancestor *pb.Key) (sum int64, err error) {
	q := &pb.Query{Kind: []*pb.KindExpression{{Name: kind}}}
	if ancestor != nil {
		q.Filter = &pb.Filter{FilterType: &pb.Filter_PropertyFilter{PropertyFilter: &pb.PropertyFilter{
			Property: &pb.PropertyReference{Name: "__key__"}, Op: pb.PropertyFilter_HAS_ANCESTOR, Value: &pb.Value{ValueType: &pb.Value_KeyValue{KeyValue: ancestor}},
		}}}
	}
	for {
		resp, err := call(s, s.Client(via).RunQuery, &pb.RunQueryRequest{ProjectId: project, ReadOptions: options, QueryType: &pb.RunQueryRequest_Query{Query: q}})
		for _, result := range resp.GetBatch().GetEntityResults() {
			sum += result.GetEntity().GetProperties()[property].GetIntegerValue()
		}
		q.StartCursor = resp.GetBatch().GetEndCursor()
		if resp.GetBatch().GetMoreResults() != pb.QueryResultBatch_NOT_FINISHED {
			return sum, err
		}
	}
}

func (s *script) sum(via int, options *pb.ReadOptions, ancestor *pb.Key) int64 {
	sum, err := s.trySum(via, options, ancestor)
	s.must(err)
	return sum
}

func (s *script) expectSum(via int, options *pb.ReadOptions, ancestor *pb.Key, want int64) {
	if got := s.sum(via, options, ancestor); got != want {
		s.failf("a query on node %d sums to %d, want %d", via, got, want)
	}
}

func (s *script) beginWith(via int, options *pb.TransactionOptions) handle {
	resp, err := call(s, s.Client(via).BeginTransaction, &pb.BeginTransactionRequest{ProjectId: project, TransactionOptions: options})
	s.must(err)
	return resp.GetTransaction()
}

func (s *script) begin(via int) handle { return s.retry(via, nil) }

func (s *script) retry(via int, previous handle) handle {
	return s.beginWith(via, &pb.TransactionOptions{Mode: &pb.TransactionOptions_ReadWrite_{ReadWrite: &pb.TransactionOptions_ReadWrite{PreviousTransaction: previous}}})
}

func (s *script) beginReadOnly(via int, at *timestamppb.Timestamp) handle {
	return s.beginWith(via, &pb.TransactionOptions{Mode: &pb.TransactionOptions_ReadOnly_{ReadOnly: &pb.TransactionOptions_ReadOnly{ReadTime: at}}})
}

func (s *script) send(via int, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	return call(s, s.Client(via).Commit, req)
}

func (s *script) commit(via int, h handle, mutations ...*pb.Mutation) error {
	_, err := s.send(via, h.commit(mutations...))
	return err
}

func (s *script) rollback(via int, h handle) error {
	_, err := call(s, s.Client(via).Rollback, &pb.RollbackRequest{ProjectId: project, Transaction: h})
	return err
}

// propose goes beneath the API, to a node's groups.
func (s *script) propose(via int, p *raftgroup.Proposal) {
	ctx, cancel := s.process.WithTimeout(context.Background(), s.patience)
	defer cancel()
	s.node(via).Host.Propose(ctx, p)
}
