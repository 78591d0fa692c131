package proxy

import (
	"context"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/server/transport"
)

var beginningLookup = &pb.LookupRequest{ProjectId: "p", DatabaseId: "d", ReadOptions: &pb.ReadOptions{
	ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: &pb.TransactionOptions{}},
}}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came")
	}
	return value
}

func TestATransactionThatAStalledNodeBeginsIsRolledBack(t *testing.T) {
	t.Parallel()
	stalled, thaw, rollbacks := make(chan *mockNode, 1), make(chan struct{}), make(chan *pb.RollbackRequest, 1)
	f := start(t, func(_ context.Context, n *mockNode, call transport.Call, attempt int32) error {
		if rollback, ok := call.Request.(*pb.RollbackRequest); ok {
			rollbacks <- proto.CloneOf(rollback)
			return nil
		}
		if attempt == 1 {
			stalled <- n
			n.unready.Store(true)
			<-thaw
		}
		return errServe
	})
	resp, err := pb.NewDatastoreClient(f.conn).Lookup(t.Context(), beginningLookup)
	close(thaw)
	first := receive(t, stalled)
	if _, handle := escort.Split(resp.GetTransaction()); err != nil || len(handle) == 0 || string(handle) == first.id {
		t.Fatalf("got the handle %q, with %v, after node %s stalled", handle, err, first.id)
	}
	want := &pb.RollbackRequest{ProjectId: "p", DatabaseId: "d", Transaction: []byte(first.id)}
	if got := receive(t, rollbacks); !proto.Equal(got, want) || first.calls.Load() != 2 {
		t.Errorf("got the rollback %v, want %v at the same node", got, want)
	}
}

func TestAReadThatBeginsATransactionEndsWithItsClient(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	hadDeadline := make(chan bool, 1)
	f := start(t, func(ctx context.Context, _ *mockNode, _ transport.Call, _ int32) error {
		cancel()
		<-ctx.Done()
		_, set := ctx.Deadline()
		hadDeadline <- set
		return ctx.Err()
	})
	if _, err := pb.NewDatastoreClient(f.conn).Lookup(ctx, beginningLookup); status.Code(err) != codes.Canceled {
		t.Errorf("got %v", err)
	}
	if !receive(t, hadDeadline) {
		t.Error("the node was given no deadline")
	}
}
