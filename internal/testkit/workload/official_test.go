package workload_test

import (
	"context"
	"net"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(t *testing.T, node pb.DatastoreServer) (string, *grpc.Server) {
	t.Helper()
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	pb.RegisterDatastoreServer(server, node)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), server
}

func dialAll(t *testing.T, addrs ...string) db.DB {
	t.Helper()
	official := must(db.Dial(t.Context(), addrs))
	t.Cleanup(func() { _ = official.Close() })
	return official
}

func TestOfficialClientResendsThroughAnotherNode(t *testing.T) {
	ctx, m := t.Context(), &model{reliable: true}
	first, server := serve(t, m)
	second, _ := serve(t, m)
	official := dialAll(t, first, second)

	tx := must(official.Begin(ctx, 0, false))
	if err := tx.Buffer([]db.Mutation{
		{Verb: db.Insert, Entity: history.Entity{Key: "K/a/K/", Tag: "t", Values: []int64{7, 8}}},
		{Verb: db.Increment, Entity: history.Entity{Key: "K/a", Values: []int64{2}}},
	}); err != nil {
		t.Fatal(err)
	}
	lost := must(tx.Commit(ctx, 0, true))
	server.Stop()
	if diff := cmp.Diff(lost, must(tx.Commit(ctx, 1, false))); diff != "" {
		t.Error(diff)
	}

	want := []history.Entity{{Key: "K/a/K/#1", Tag: "t", Values: []int64{7, 8}}, {Key: "K/a", Values: []int64{2}}, {Key: "K/b"}}
	for _, from := range []db.DB{official, db.Direct(func(int) pb.DatastoreServer { return m })} {
		if diff := cmp.Diff(want, must(from.Get(ctx, 1, []string{lost.Allocated[0], "K/a", "K/b"}))); diff != "" {
			t.Error(diff)
		}
		if diff := cmp.Diff(want[:1], must(from.Query(ctx, 1, db.Query{Kind: "K", Tag: "t"}))); diff != "" {
			t.Error(diff)
		}
	}
}

// failing refuses a commit of one mutation, and dies during any other.
type failing struct {
	pb.UnimplementedDatastoreServer
	server  chan *grpc.Server
	commits chan struct{}
}

func (f failing) Commit(ctx context.Context, r *pb.CommitRequest) (*pb.CommitResponse, error) {
	f.commits <- struct{}{}
	if len(r.GetMutations()) > 1 {
		go (<-f.server).Stop()
		<-ctx.Done()
	}
	return nil, dberr.New(dberr.Unavailable, "no majority")
}

func TestOfficialClientTellsARefusalFromABrokenConnection(t *testing.T) {
	node := failing{server: make(chan *grpc.Server, 1), commits: make(chan struct{}, 10)}
	addr, server := serve(t, node)
	node.server <- server
	official := dialAll(t, addr)
	deletes := []db.Mutation{{Entity: history.Entity{Key: "K/a"}}, {Entity: history.Entity{Key: "K/b"}}}
	for i, want := range []dberr.Kind{dberr.Unavailable, dberr.Unknown} {
		if _, err := official.Write(t.Context(), 0, deletes[:i+1]); !dberr.Is(err, want) || len(node.commits) != i+1 {
			t.Errorf("call %d: got %v after %d commits, want kind %d", i+1, err, len(node.commits), want)
		}
	}
}
