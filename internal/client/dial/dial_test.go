package dial_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/client/dial"
)

// refusesOnce fails its first commit with the code that clients resend on.
type refusesOnce struct {
	pb.UnimplementedDatastoreServer
	commits atomic.Int32
}

func (s *refusesOnce) Commit(context.Context, *pb.CommitRequest) (*pb.CommitResponse, error) {
	if s.commits.Add(1) == 1 {
		return nil, status.Error(codes.Unavailable, "not yet")
	}
	return &pb.CommitResponse{MutationResults: []*pb.MutationResult{{}}}, nil
}

func TestClientReachesTheAddressWithItsOwnRetryPolicy(t *testing.T) {
	// The address given wins over the variable.
	for _, emulator := range []string{"", "127.0.0.1:0"} {
		t.Setenv("DATASTORE_EMULATOR_HOST", emulator)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		node, server := &refusesOnce{}, grpc.NewServer()
		pb.RegisterDatastoreServer(server, node)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)

		client, err := dial.Client(t.Context(), listener.Addr().String(), "test")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = client.Close() })
		if err := client.Delete(t.Context(), datastore.NameKey("Task", "a", nil)); err != nil {
			t.Fatal(err)
		}
		if got := node.commits.Load(); got != 2 {
			t.Errorf("the node saw %d commits, want 2", got)
		}
	}
}
