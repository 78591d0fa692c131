package service

import (
	"context"
	"errors"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// payload is a body that is already encoded.
type payload []byte

// AppendWire implements peer.Binary.
func (p *payload) AppendWire(b []byte) []byte { return append(b, *p...) }

// ReadWire implements peer.Binary.
func (p *payload) ReadWire(r *wire.Reader) { *p = r.Rest() }

func appendConsistency(b []byte, how txn.Consistency) []byte {
	b = wire.AppendBool(b, how.Eventual)
	b = wire.AppendUint(b, how.At)
	b = wire.AppendBool(b, how.Latest)
	return how.Committer.Append(b)
}

func readConsistency(r *wire.Reader) (how txn.Consistency) {
	how.Eventual = r.Bool()
	how.At = hlc.Timestamp(r.Int())
	how.Latest = r.Bool()
	how.Committer = replica.ReadOwner(r)
	return how
}

// message is a pointer to a generated struct.
type message[T any] interface {
	*T
	proto.Message
}

func unmarshal[T any, M message[T]](data []byte) (M, error) {
	m := M(new(T))
	// The node that forwards a commit has not read its properties, so it is for Commit to refuse bad ones.
	if commit, ok := proto.Message(m).(*pb.CommitRequest); ok {
		return m, entity.UnmarshalCommit(data, commit)
	}
	return m, proto.Unmarshal(data, m)
}

// forwardedCall is an RPC passed whole to the node that began its transaction.
type forwardedCall[Req, Resp any, PReq message[Req], PResp message[Resp]] peer.Method[payload, payload]

func newForwardedCall[Req, Resp any, PReq message[Req], PResp message[Resp]](name string) forwardedCall[Req, Resp, PReq, PResp] {
	return forwardedCall[Req, Resp, PReq, PResp]{Name: "forward." + name, Lane: peer.Calls}
}

var (
	forwardedLookup      = newForwardedCall[pb.LookupRequest, pb.LookupResponse]("lookup")
	forwardedQuery       = newForwardedCall[pb.RunQueryRequest, pb.RunQueryResponse]("query")
	forwardedAggregation = newForwardedCall[pb.RunAggregationQueryRequest, pb.RunAggregationQueryResponse]("aggregation")
	forwardedCommit      = newForwardedCall[pb.CommitRequest, pb.CommitResponse]("commit")
	forwardedRollback    = newForwardedCall[pb.RollbackRequest, pb.RollbackResponse]("rollback")
)

func (s *Service) serveOwnerCalls() {
	forwardedLookup.serve(s, s.Lookup)
	forwardedQuery.serve(s, s.RunQuery)
	forwardedAggregation.serve(s, s.RunAggregationQuery)
	forwardedCommit.serve(s, s.Commit)
	forwardedRollback.serve(s, s.Rollback)
}

func (c forwardedCall[Req, Resp, PReq, PResp]) serve(s *Service, rpc func(context.Context, PReq) (PResp, error)) {
	peer.Method[payload, payload](c).Serve(s.Endpoint, func(ctx context.Context, _ peer.NodeID, body payload) (payload, error) {
		req, err := unmarshal[Req, PReq](body)
		if err != nil {
			return nil, err
		}
		resp, err := rpc(ctx, req)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(resp)
	})
}

// call fails with peer.ErrDown if the node is out of reach.
func (c forwardedCall[Req, Resp, PReq, PResp]) call(ctx context.Context, s *Service, coordinator peer.NodeID, req PReq) (PResp, error) {
	body, err := proto.Marshal(req)
	if err != nil {
		return nil, err
	}
	reply, err := peer.Method[payload, payload](c).Call(ctx, s.Endpoint, coordinator, body)
	if err != nil {
		return nil, err
	}
	return unmarshal[Resp, PResp](reply)
}

// read is call for a read, which only the transaction's node can serve.
func (c forwardedCall[Req, Resp, PReq, PResp]) read(ctx context.Context, s *Service, coordinator peer.NodeID, req PReq) (PResp, error) {
	resp, err := c.call(ctx, s, coordinator, req)
	if errors.Is(err, peer.ErrDown) {
		return nil, txn.ErrCoordinatorGone
	}
	return resp, err
}

// otherOwner returns the node that began a read's transaction, if it is in one and that is not this node.
func (s *Service) otherOwner(project string, options *pb.ReadOptions) (peer.NodeID, bool) {
	h, err := txn.ParseHandle(options.GetTransaction(), project)
	return h.Node, err == nil && h.Node != s.Endpoint.ID()
}
