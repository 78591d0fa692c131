package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/base/dberr"
)

func limited(change func(*Limits)) Limits {
	l := DefaultLimits()
	change(&l)
	return l
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for ; !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

func used(b *budget.Budget) int {
	n, _ := b.Load()
	return n
}

func expectCode(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

func (f *fixture) commit(ctx context.Context, size int, options ...grpc.CallOption) error {
	_, err := pb.NewDatastoreClient(f.conn).Commit(ctx, &pb.CommitRequest{DatabaseId: strings.Repeat("d", size)}, options...)
	return err
}

// stall sends the start of an HTTP commit, and then nothing.
func (f *fixture) stall(t *testing.T, length int) net.Conn {
	conn, err := net.Dial("tcp", f.addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "POST /v1/projects/p:commit HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{", length)
	check(t, err)
	return conn
}

func TestCallsPastTheLimitAreRefusedAndOperatorsAreNot(t *testing.T) {
	f := serve(t, Config{
		Limits: limited(func(l *Limits) { l.RPCs = 2 }),
		HTTP:   []HTTPRoute{JSONRoute(Route{"status", Read}, "GET /status", func(*http.Request, struct{}) (string, error) { return "busy", nil })},
	})
	f.stall(t, 10)
	last := f.stall(t, 10)
	await(t, "two calls run", func() bool { return used(f.budgets.rpcs) == 2 })
	expectCode(t, f.commit(t.Context(), 1), codes.ResourceExhausted)
	f.do(t, "POST /v1/projects/p:commit", nil).expect(t, 429, "Nothing was written")
	f.do(t, "GET /status", nil).expect(t, 200, "busy")
	_, err := healthpb.NewHealthClient(f.conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
	check(t, err)
	last.Close()
	await(t, "a call ends", func() bool { return used(f.budgets.rpcs) == 1 })
	check(t, f.commit(t.Context(), 1))
}

func TestLargeRequestsShareABudgetThatSmallOnesSkip(t *testing.T) {
	const size = 1 << 20
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.RequestBytes = budget.Limit{Size: size} })})
	gzipped := grpc.UseCompressor("gzip")
	slow := f.stall(t, size)
	await(t, "the slow client holds the budget", func() bool { return used(f.budgets.requestBytes) == size })
	expectCode(t, f.commit(t.Context(), 2*small), codes.ResourceExhausted)
	expectCode(t, f.commit(t.Context(), size, gzipped), codes.ResourceExhausted)
	f.do(t, "POST /v1/projects/p:commit", compressed(t, make([]byte, size)), "Content-Encoding", "gzip").expect(t, 429, "bytes of requests")
	check(t, errors.Join(f.commit(t.Context(), small/2), f.commit(t.Context(), small/2, gzipped)))

	slow.Close()
	for _, options := range [][]grpc.CallOption{nil, {gzipped}} {
		for size, code := range map[int]codes.Code{size: codes.OK, MaxRequest + 1: codes.InvalidArgument} {
			await(t, "all is given back", func() bool { return used(f.budgets.requestBytes) == 0 })
			expectCode(t, f.commit(t.Context(), size, options...), code)
		}
	}
}

func TestRequestsAreWeighedByTheirPartsBeforeTheyAreDecoded(t *testing.T) {
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.RequestParts = budget.Limit{Size: small} })})
	const route, asProtobuf = "POST /v1/projects/p:lookup", string(protobufFormat)
	emptyKeys := func(n int) []byte { return bytes.Repeat([]byte{3<<3 | 2, 0}, n) }
	lookUp := func(keys int, options ...grpc.CallOption) error {
		request := new(pb.LookupRequest)
		request.ProtoReflect().SetUnknown(emptyKeys(keys))
		_, err := pb.NewDatastoreClient(f.conn).Lookup(t.Context(), request, options...)
		return err
	}
	expectCode(t, lookUp(maxParts+1), codes.InvalidArgument)
	expectCode(t, lookUp(maxParts+1, grpc.UseCompressor("gzip")), codes.InvalidArgument)
	f.do(t, route, emptyKeys(maxParts+1), "Content-Type", asProtobuf).expect(t, 400, "2000001 keys, values and other parts")
	f.do(t, route, []byte(`{"keys":[{}`+strings.Repeat(",{}", maxParts)+`]}`)).expect(t, 400, "other parts")
	f.do(t, route, []byte(`{"propertyMask":{"paths":[""`+strings.Repeat(`,""`, maxParts)+`]}}`)).expect(t, 400, "other parts")
	f.do(t, route, []byte(`{"databaseId":"\\\"`+strings.Repeat("{[,", maxParts)+`"}`)).expect(t, 200, "")

	await(t, "all is given back", func() bool { return used(f.budgets.requestParts) == 0 })
	held, err := f.budgets.requestParts.Take(t.Context(), 1)
	check(t, err)
	expectCode(t, lookUp(small), codes.ResourceExhausted)
	check(t, errors.Join(lookUp(small/2), f.commit(t.Context(), 1<<20)))
	f.budgets.requestParts.Give(held)
	check(t, lookUp(small))
}

func TestOrdinaryLoadWaitsAndIsNeverRefused(t *testing.T) {
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.RequestBytes.Size = 8 * small })})
	var clients errgroup.Group
	for range 128 {
		clients.Go(func() error { return errors.Join(f.commit(t.Context(), 3*small), f.commit(t.Context(), 1)) })
	}
	check(t, clients.Wait())
}

func TestSlowSendersAreCutOff(t *testing.T) {
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.Transfer = 50 * time.Millisecond })})
	stream, err := f.conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, "/google.datastore.v1.Datastore/Commit")
	check(t, err)
	expectCode(t, stream.RecvMsg(new(pb.CommitResponse)), codes.DeadlineExceeded)
	if answer, _ := io.ReadAll(f.stall(t, 1<<20)); !strings.Contains(string(answer), "timeout") {
		t.Errorf("a stalled body was answered %q", answer)
	}
	await(t, "all is given back", func() bool { return used(f.budgets.rpcs)+used(f.budgets.requestBytes) == 0 })
}

// bigLookup has a reply of some 1 MiB.
var bigLookup = &pb.LookupRequest{ProjectId: strings.Repeat("p", 1<<10), Keys: make([]*pb.Key, 1<<10)}

// leaveUntaken makes a call whose reply it does not read.
func (f *fixture) leaveUntaken(ctx context.Context, t *testing.T) grpc.ClientStream {
	conn, err := grpc.NewClient("passthrough:///"+f.addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(), grpc.WithStaticStreamWindowSize(64<<10))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{}, "/google.datastore.v1.Datastore/Lookup")
	check(t, err)
	check(t, stream.SendMsg(bigLookup))
	return stream
}

func TestUntakenRepliesAreBounded(t *testing.T) {
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.ReplyBytes = 3 << 19 })})
	client := pb.NewDatastoreClient(f.conn)
	ctx, abandon := context.WithCancel(t.Context())
	f.leaveUntaken(ctx, t)
	await(t, "the reply is held", func() bool { return used(f.budgets.replyBytes) > 1<<20 })
	_, err := client.Lookup(t.Context(), bigLookup)
	expectCode(t, err, codes.ResourceExhausted)
	f.do(t, "POST /v1/projects/"+bigLookup.GetProjectId()+":lookup", encode(t, bigLookup), "Content-Type", string(protobufFormat)).expect(t, 429, "replies")
	f.do(t, "POST /v1/projects/p:lookup", []byte(lookupJSON)).expect(t, 200, "found")
	abandon()
	for range 2 {
		await(t, "all is given back", func() bool { return used(f.budgets.replyBytes) == 0 })
		_, err = client.Lookup(t.Context(), bigLookup)
		check(t, err)
	}
}

func TestSlowReadersAreHungUpOn(t *testing.T) {
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.Transfer = time.Second })})
	stream := f.leaveUntaken(t.Context(), t)
	_, err := stream.Header()
	check(t, err)
	await(t, "the reply is dropped", func() bool { return used(f.budgets.replyBytes) == 0 })
	if err := stream.RecvMsg(new(pb.LookupResponse)); err == nil {
		t.Error("the reply was still there")
	}
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	f := serve(t, Config{Limits: limited(func(l *Limits) { l.Connections = 1 })})
	first := f.stall(t, 10)
	if got, err := f.try("GET /healthz", nil); err == nil {
		t.Errorf("a second connection was answered %v", got)
	}
	first.Close()
	await(t, "there is room again", func() bool {
		_, err := f.try("GET /healthz", nil)
		return err == nil
	})
}

type knowsNobody struct{}

func (knowsNobody) Identify(string) (Caller, error) {
	return nil, dberr.New(dberr.Unauthenticated, "who?")
}

func TestAStrangersBodyIsNotAwaited(t *testing.T) {
	f := serve(t, Config{Guard: knowsNobody{}})
	stream, err := f.conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, "/google.datastore.v1.Datastore/Commit")
	check(t, err)
	expectCode(t, stream.RecvMsg(new(pb.CommitResponse)), codes.Unauthenticated)
	if answer, _ := io.ReadAll(f.stall(t, MaxRequest)); !strings.Contains(string(answer), "401 Unauthorized") {
		t.Errorf("got %q", answer)
	}
}
