package workload_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// flaw is a way in which the model breaks a promise.
type flaw string

const (
	staleReads     flaw = "reads are stale"
	noSnapshots    flaw = "transactions read the latest state"
	reversed       flaw = "a snapshot has a later commit and lacks an earlier one"
	backdated      flaw = "a stalled write appears in the snapshots that began meanwhile"
	writeSkew      flaw = "what is only read is not checked"
	lostCommits    flaw = "acknowledged commits are lost"
	reusedIDs      flaw = "IDs are reused"
	noDeduplicate  flaw = "resent commits apply again"
	carelessAbort  flaw = "a lost reply is called ABORTED"
	carelessUndo   flaw = "rollback always succeeds"
	ignoredQueries flaw = "queries are not checked at commit"
)

type state map[string]*pb.Entity

// model is a database on one lock that keeps every promise but for its flaw. Unless reliable, it
// refuses some commits, and loses the replies to others.
type model struct {
	pb.UnimplementedDatastoreServer
	flaw     flaw
	reliable bool

	mu        sync.Mutex
	now, past state // never changed in place
	// states has the state after each commit.
	states []state
	ids    int64
	txns   []*modelTxn
}

type modelTxn struct {
	snapshot state
	// reads select the entities that must not have changed.
	reads []func(key string, e *pb.Entity) bool
	ended bool
	reply *pb.CommitResponse
}

func name(key *pb.Key) (path string) {
	for _, e := range key.GetPath() {
		path += fmt.Sprintf("%s/%s#%d/", e.GetKind(), e.GetName(), e.GetId())
	}
	return path
}

func (m *model) enter() (leave func()) {
	time.Sleep(rand.N(4 * time.Millisecond))
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *model) txn(handle []byte) *modelTxn {
	var i int
	if _, err := fmt.Sscan(string(handle), &i); err != nil {
		return &modelTxn{snapshot: m.now}
	}
	return m.txns[i]
}

func (m *model) view(options *pb.ReadOptions) (*modelTxn, state) {
	t := m.txn(options.GetTransaction())
	switch {
	case m.flaw == staleReads && rand.N(4) == 0:
		return t, m.past
	case m.flaw == noSnapshots:
		return t, m.now
	case m.flaw == reversed:
		mixed := state{}
		for name, e := range m.now {
			if t.snapshot[name] != nil || rand.N(2) == 0 {
				mixed[name] = e
			}
		}
		return t, mixed
	}
	return t, t.snapshot
}

func (m *model) BeginTransaction(context.Context, *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
	defer m.enter()()
	m.txns = append(m.txns, &modelTxn{snapshot: m.now})
	return &pb.BeginTransactionResponse{Transaction: fmt.Append(nil, len(m.txns)-1)}, nil
}

func (m *model) Lookup(_ context.Context, r *pb.LookupRequest) (*pb.LookupResponse, error) {
	defer m.enter()()
	t, view := m.view(r.GetReadOptions())
	reply := &pb.LookupResponse{}
	for _, key := range r.GetKeys() {
		wanted := name(key)
		if m.flaw != writeSkew {
			t.reads = append(t.reads, func(key string, _ *pb.Entity) bool { return key == wanted })
		}
		if e := view[wanted]; e != nil {
			reply.Found = append(reply.Found, &pb.EntityResult{Entity: e})
		} else {
			reply.Missing = append(reply.Missing, &pb.EntityResult{Entity: &pb.Entity{Key: key}})
		}
	}
	return reply, nil
}

func (m *model) RunQuery(_ context.Context, r *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	defer m.enter()()
	t, view := m.view(r.GetReadOptions())
	operand := r.GetQuery().GetFilter().GetPropertyFilter().GetValue()
	kind, ancestor, tag := r.GetQuery().GetKind()[0].GetName()+"/", name(operand.GetKeyValue()), operand.GetStringValue()
	matches := func(key string, e *pb.Entity) bool {
		return strings.HasPrefix(key, kind) && strings.HasPrefix(key, ancestor) && (tag == "" || e.GetProperties()["tag"].GetStringValue() == tag)
	}
	if m.flaw != ignoredQueries {
		t.reads = append(t.reads, matches)
	}
	batch := &pb.QueryResultBatch{MoreResults: pb.QueryResultBatch_NO_MORE_RESULTS, EntityResultType: pb.EntityResult_FULL}
	for key, e := range view {
		if matches(key, e) {
			batch.EntityResults = append(batch.EntityResults, &pb.EntityResult{Entity: e})
		}
	}
	return &pb.RunQueryResponse{Batch: batch}, nil
}

func (m *model) allocate(key *pb.Key) *pb.Key {
	last := key.GetPath()[len(key.GetPath())-1]
	if last.GetIdType() != nil {
		return nil
	}
	if m.flaw != reusedIDs || m.ids == 0 || rand.N(4) > 0 {
		m.ids++
	}
	last.IdType = &pb.Key_PathElement_Id{Id: m.ids}
	return key
}

//nolint:revive // The generated interface chose the name.
func (m *model) AllocateIds(_ context.Context, r *pb.AllocateIdsRequest) (*pb.AllocateIdsResponse, error) {
	defer m.enter()()
	for _, key := range r.GetKeys() {
		m.allocate(key)
	}
	return &pb.AllocateIdsResponse{Keys: r.GetKeys()}, nil
}

func (m *model) Commit(_ context.Context, r *pb.CommitRequest) (*pb.CommitResponse, error) {
	if m.flaw == backdated && r.GetTransaction() == nil && rand.N(4) == 0 {
		defer m.stall(r.GetMutations()[0].GetUpsert())()
	}
	defer m.enter()()
	t := m.txn(r.GetTransaction())
	if !t.ended || m.flaw == noDeduplicate && t.reply != nil {
		t.ended = true
		if t.reply != nil || !m.mishap() {
			m.apply(t, r.GetMutations())
		}
	}
	switch lost := m.mishap(); {
	case lost && m.flaw != carelessAbort:
		return nil, dberr.New(dberr.Unknown, "no reply")
	case lost || t.reply == nil:
		return nil, dberr.New(dberr.Aborted, "contention")
	}
	return t.reply, nil
}

// stall delays a write. Once that is over, backdate shows it to the transactions that began meanwhile.
func (m *model) stall(e *pb.Entity) (backdate func()) {
	m.mu.Lock()
	earlier := len(m.txns)
	m.mu.Unlock()
	time.Sleep(80 * time.Millisecond)
	return func() {
		defer m.enter()()
		if key := name(e.GetKey()); m.now[key] != nil {
			for _, t := range m.txns[earlier:] {
				shown := state{key: e}
				maps.Copy(shown, t.snapshot)
				t.snapshot = shown
			}
		}
	}
}

func (m *model) apply(t *modelTxn, mutations []*pb.Mutation) {
	next, reply := state{}, &pb.CommitResponse{}
	maps.Copy(next, m.now)
	for _, mutation := range mutations {
		result := &pb.MutationResult{}
		reply.MutationResults = append(reply.MutationResults, result)
		e := mutation.GetUpsert()
		if e == nil {
			e = mutation.GetInsert()
		}
		if e == nil {
			delete(next, name(mutation.GetDelete()))
			continue
		}
		result.Key = m.allocate(e.GetKey())
		for _, transform := range mutation.GetPropertyTransforms() {
			sum := next[name(e.GetKey())].GetProperties()["head"].GetIntegerValue() + transform.GetIncrement().GetIntegerValue()
			e.Properties = map[string]*pb.Value{"head": {ValueType: &pb.Value_IntegerValue{IntegerValue: sum}}}
			result.TransformResults = append(result.TransformResults, e.Properties["head"])
		}
		next[name(e.GetKey())] = e
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(m.now)), slices.Collect(maps.Keys(t.snapshot))) {
		if e := m.now[key]; e != t.snapshot[key] && (next[key] != e || slices.ContainsFunc(t.reads, func(read func(string, *pb.Entity) bool) bool { return read(key, e) })) {
			return
		}
	}
	t.reply = reply
	if m.flaw != lostCommits || rand.N(4) > 0 {
		m.past, m.now, m.states = m.now, next, append(m.states, next)
	}
}

func (m *model) Rollback(_ context.Context, r *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	defer m.enter()()
	t := m.txn(r.GetTransaction())
	t.ended = true
	if t.reply != nil && m.flaw != carelessUndo {
		return nil, dberr.Invalidf("the transaction has committed")
	}
	return &pb.RollbackResponse{}, nil
}

func (m *model) mishap() bool { return !m.reliable && rand.N(10) == 0 }
