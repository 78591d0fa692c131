package trial

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node/service"
)

// Client returns a connection to a machine's node. Clients are never cut off: only nodes are.
func (c *Cluster) Client(i int) pb.DatastoreServer { return client{machine: c.Machines[i]} }

type client struct {
	pb.UnimplementedDatastoreServer
	machine *Machine
}

var errReset = dberr.New(dberr.Unknown, "connection reset")

// run runs a client's work as a task of the node's process, so that it dies with the node.
func (m *Machine) run(ctx context.Context, work func(*service.Service) error) error {
	if m.Node == nil {
		return dberr.New(dberr.Unavailable, "connection refused")
	}
	err := error(errReset)
	s, answered, broken := m.Node.Service, m.Process.NewSignal(), m.broken
	m.calls++
	id := m.calls
	broken[id] = answered.Notify
	defer delete(broken, id)
	m.Process.Go(func() {
		err = work(s)
		answered.Notify()
	})
	if err := answered.Wait(ctx, sched.Forever); err != nil {
		return err
	}
	if err != nil {
		return dberr.From(err)
	}
	return nil
}

func call[Req, Resp proto.Message](ctx context.Context, m *Machine, req Req, rpc func(*service.Service, context.Context, Req) (Resp, error)) (Resp, error) {
	var resp, none Resp
	req = proto.CloneOf(req)
	if err := m.run(ctx, func(s *service.Service) (err error) {
		resp, err = rpc(s, ctx, req)
		return err
	}); err != nil {
		return none, err
	}
	// The wire turns stored properties into fields.
	data, err := proto.Marshal(resp)
	if err == nil {
		resp = resp.ProtoReflect().New().Interface().(Resp)
		err = proto.Unmarshal(data, resp)
	}
	return resp, err
}

func (c client) Lookup(ctx context.Context, req *pb.LookupRequest) (*pb.LookupResponse, error) {
	return call(ctx, c.machine, req, (*service.Service).Lookup)
}

func (c client) RunQuery(ctx context.Context, req *pb.RunQueryRequest) (*pb.RunQueryResponse, error) {
	return call(ctx, c.machine, req, (*service.Service).RunQuery)
}

func (c client) RunAggregationQuery(ctx context.Context, req *pb.RunAggregationQueryRequest) (*pb.RunAggregationQueryResponse, error) {
	return call(ctx, c.machine, req, (*service.Service).RunAggregationQuery)
}

func (c client) BeginTransaction(ctx context.Context, req *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
	return call(ctx, c.machine, req, (*service.Service).BeginTransaction)
}

func (c client) Commit(ctx context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	return call(ctx, c.machine, req, (*service.Service).Commit)
}

func (c client) Rollback(ctx context.Context, req *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	return call(ctx, c.machine, req, (*service.Service).Rollback)
}

func (c client) AllocateIds(ctx context.Context, req *pb.AllocateIdsRequest) (*pb.AllocateIdsResponse, error) { //nolint:revive // The API fixes the name.
	return call(ctx, c.machine, req, (*service.Service).AllocateIds)
}

func (c client) ReserveIds(ctx context.Context, req *pb.ReserveIdsRequest) (*pb.ReserveIdsResponse, error) { //nolint:revive // The API fixes the name.
	return call(ctx, c.machine, req, (*service.Service).ReserveIds)
}
