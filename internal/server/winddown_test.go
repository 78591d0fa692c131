package server_test

import (
	"context"
	"errors"
	"net"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/placement"
)

func begin(t *testing.T, c pb.DatastoreClient) []byte {
	return must(c.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{ProjectId: "shop"})).Transaction
}

// finish reads and writes in a transaction.
func finish(t *testing.T, c pb.DatastoreClient, handle []byte) error {
	key := keyIn("shop")
	_, err := c.Lookup(t.Context(), &pb.LookupRequest{
		ProjectId: "shop", Keys: []*pb.Key{key}, ReadOptions: &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_Transaction{Transaction: handle}},
	})
	if err != nil {
		return err
	}
	return failure(c.Commit(t.Context(), &pb.CommitRequest{
		ProjectId: "shop", Mode: pb.CommitRequest_TRANSACTIONAL, TransactionSelector: &pb.CommitRequest_Transaction{Transaction: handle},
		Mutations: []*pb.Mutation{{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: key}}}},
	}))
}

func TestANodeThatWindsDownLetsItsTransactionsFinishThroughAnother(t *testing.T) {
	s := newSecured(t)
	s.config.Node.Settings = s.config.Node.Settings.InMode(placement.Firestore, new(placement.Pessimistic))
	token := s.dev(3).mint("shop", "writer")
	handle, stopped := begin(t, s.rpcs(token, 0)), make(chan error)
	go func() {
		s.servers[0].WindDown(t.Context())
		stopped <- s.servers[0].Close()
	}()
	eventually(t, "the client port closes", func() error {
		if conn, err := net.Dial("tcp", s.servers[0].Addr); err == nil {
			return errors.Join(errors.New("it is open"), conn.Close())
		}
		return nil
	})
	if err := errors.Join(finish(t, s.rpcs(token, 1), handle), <-stopped); err != nil {
		t.Fatal(err)
	}
}

func TestATransactionThatOutlastsTheWindingDownIsAborted(t *testing.T) {
	s := newSecured(t).dev(3)
	token := s.mint("shop", "writer")
	handle := begin(t, s.rpcs(token, 0))
	over, end := context.WithCancel(t.Context())
	end()
	s.servers[0].WindDown(over)
	must(0, s.servers[0].Close())
	if err := finish(t, s.rpcs(token, 1), handle); status.Code(err) != codes.Aborted {
		t.Errorf("the transaction gave %v", err)
	}
}

func TestALoneNodeWaitsForNoTransaction(t *testing.T) {
	s := newSecured(t).serve()
	begin(t, s.rpcs(s.mint("shop", "writer"), 0))
	s.servers[0].WindDown(t.Context())
	if !s.servers[0].Node.Coordinator.Transactions.AnyUnfinished() {
		t.Error("it waited until the transaction expired, though no client could reach it")
	}
}
