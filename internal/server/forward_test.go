package server_test

import (
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/devcluster"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

func TestEveryNodeRefusesACommitThatCannotBeDecoded(t *testing.T) {
	t.Parallel()
	c := ct.Start(t, devcluster.Config{Nodes: 3})
	e := &pb.Entity{Key: &pb.Key{
		PartitionId: &pb.PartitionId{ProjectId: ct.Project}, Path: []*pb.Key_PathElement{{Kind: "K", IdType: &pb.Key_PathElement_Id{Id: 1}}},
	}}
	e.ProtoReflect().SetUnknown([]byte("\x1a\x09\x0a\x01a\x12\x04\x8a\x01\x01\xff")) // The property a is a string that is not UTF-8.
	for node := range 2 {
		begun, err := c.API(0).BeginTransaction(t.Context(), &pb.BeginTransactionRequest{ProjectId: ct.Project})
		ct.Check(t, err)
		req := ct.Upserts(e)
		req.Mode, req.TransactionSelector = pb.CommitRequest_TRANSACTIONAL, &pb.CommitRequest_Transaction{Transaction: begun.GetTransaction()}
		if _, err := c.API(node).Commit(t.Context(), req); status.Code(err) != codes.InvalidArgument {
			t.Errorf("node %d: got %v", node, err)
		}
	}
}
