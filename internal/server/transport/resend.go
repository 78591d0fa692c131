package transport

import (
	"context"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/metadata"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// resendHeader is how gRPC marks its own retry of a call that may have arrived.
const resendHeader = "grpc-previous-rpc-attempts"

var errResent = dberr.New(dberr.Unknown, "an earlier attempt at this commit may have been applied, so the client's resend was refused: "+
	"it would repeat an increment, or make a second entity; a commit in a transaction can be resent")

// AtMostOnce refuses the commits that gRPC has resent, if they would take effect twice.
// With no handle, a resend cannot be matched to its first attempt.
func AtMostOnce(next pb.DatastoreServer) pb.DatastoreServer { return atMostOnce{next} }

type atMostOnce struct{ pb.DatastoreServer }

// Commit implements the RPC.
func (a atMostOnce) Commit(ctx context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	if len(req.GetTransaction()) == 0 && slices.ContainsFunc(req.GetMutations(), addsEachTime) && len(metadata.ValueFromIncomingContext(ctx, resendHeader)) > 0 {
		return nil, errResent
	}
	return a.DatastoreServer.Commit(ctx, req)
}

func addsEachTime(m *pb.Mutation) bool {
	for _, e := range [...]*pb.Entity{m.GetInsert(), m.GetUpsert()} {
		if path := e.GetKey().GetPath(); len(path) > 0 && path[len(path)-1].GetIdType() == nil {
			return true
		}
	}
	return slices.ContainsFunc(m.GetPropertyTransforms(), func(t *pb.PropertyTransform) bool { return t.GetIncrement() != nil })
}

// AsFirstAttempt hides from AtMostOnce that a call was resent.
func AsFirstAttempt(ctx context.Context) context.Context {
	headers, _ := metadata.FromIncomingContext(ctx) // A copy, or nil for a call over HTTP.
	headers.Delete(resendHeader)
	return metadata.NewIncomingContext(ctx, headers)
}
