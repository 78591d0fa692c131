package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mockNode is a real client port, whose RPCs do as a test says.
type mockNode struct {
	net.Listener
	id              string
	catalog         *atomic.Pointer[mockCatalog]
	unready, behind atomic.Bool
	calls           atomic.Int32
	// foreign puts the node in another cluster, and revoked makes it refuse the token.
	foreign, revoked atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func (n *mockNode) Accept() (net.Conn, error) {
	conn, err := n.Listener.Accept()
	if err == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.conns = append(n.conns, conn)
	}
	return conn, err
}

// hangUp breaks every connection, as a crash would.
func (n *mockNode) hangUp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		conn.Close()
	}
}

type fixture struct {
	*Proxy
	addr  string
	mocks []*mockNode
	conn  *grpc.ClientConn
	// attempts counts the RPCs that reached any node.
	attempts atomic.Int32
	catalog  atomic.Pointer[mockCatalog]
}

// errServe has a behaviour leave the call to mockDatastore.
var errServe = errors.New("serve it")

// mockDatastore begins transactions whose handles are its node's ID.
type mockDatastore struct {
	pb.UnimplementedDatastoreServer
	node *mockNode
}

func (m mockDatastore) Lookup(context.Context, *pb.LookupRequest) (*pb.LookupResponse, error) {
	return &pb.LookupResponse{Transaction: []byte(m.node.id)}, nil
}

// behaviour answers an RPC's nth attempt, counted from 1. Nil is an empty response.
type behaviour func(ctx context.Context, n *mockNode, call transport.Call, attempt int32) error

func (n *mockNode) cluster(*http.Request, struct{}) (opsapi.Cluster, error) {
	if n.revoked.Load() {
		return opsapi.Cluster{}, dberr.New(dberr.Unauthenticated, "revoked")
	}
	c := n.catalog.Load()
	return opsapi.Cluster{ID: map[bool]string{false: "ours", true: "theirs"}[n.foreign.Load()], Self: n.id, Version: c.version, Nodes: c.nodes}, nil
}

func start(t *testing.T, behave behaviour) *fixture {
	return startWith(t, behave, func(*fixture, *Config) {})
}

func startWith(t *testing.T, behave behaviour, adjust func(*fixture, *Config)) *fixture {
	f, notNow := new(fixture), errors.New("not now")
	failIf := func(flag *atomic.Bool) error { return map[bool]error{true: notNow}[flag.Load()] }
	var config Config
	f.catalog.Store(new(mockCatalog))
	for i := range peer.NodeID(3) {
		n := &mockNode{Listener: must(net.Listen("tcp", "127.0.0.1:0")), id: i.String(), catalog: &f.catalog}
		port := transport.Serve(n, transport.Config{
			Datastore: mockDatastore{node: n}, Ready: func() error { return failIf(&n.unready) },
			HTTP: []transport.HTTPRoute{transport.JSONRoute(transport.Route{Name: "CaughtUp", Access: transport.Public}, opsapi.CaughtUpPath,
				func(*http.Request, struct{}) (struct{}, error) { return struct{}{}, failIf(&n.behind) }),
				transport.JSONRoute(transport.Route{Name: "Cluster", Access: transport.AnyToken}, opsapi.ClusterPath, n.cluster),
				transport.JSONRoute(transport.Route{Name: "Layout", Access: transport.AnyToken}, opsapi.LayoutPath, n.layout)},
			Interceptors: []transport.Interceptor{func(ctx context.Context, call transport.Call, next func(context.Context) error) error {
				if call.Request == nil {
					return next(ctx)
				}
				n.calls.Add(1)
				if err := behave(ctx, n, call, f.attempts.Add(1)); !errors.Is(err, errServe) {
					return err
				}
				return next(ctx)
			}},
		})
		t.Cleanup(func() { port.Close() })
		f.mocks, config.Nodes = append(f.mocks, n), append(config.Nodes, dial.Target{Addr: n.Addr().String()})
	}
	adjust(f, &config)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f.Proxy, f.addr = must(Start(listener, config)), listener.Addr().String()
	f.conn = must(dial.Conn(f.addr))
	t.Cleanup(func() {
		if err := errors.Join(f.conn.Close(), f.Close()); err != nil {
			t.Error(err)
		}
	})
	f.await(t, caughtUp, caughtUp, caughtUp)
	return f
}

func (f *fixture) await(t *testing.T, want ...fitness) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for i, u := range f.given {
		for s := u.state.Load(); s == nil || s.fitness != want[i]; s = u.state.Load() {
			time.Sleep(time.Millisecond)
			if time.Now().After(deadline) {
				t.Fatalf("node %d is %+v, not %v", i, s, want[i])
			}
		}
	}
}

func (f *fixture) invoke(ctx context.Context, method string, request proto.Message) error {
	return f.conn.Invoke(ctx, method, request, new(emptypb.Empty))
}

func succeed(context.Context, *mockNode, transport.Call, int32) error { return nil }

var (
	plainCommit  = &pb.CommitRequest{Mode: pb.CommitRequest_NON_TRANSACTIONAL}
	singleUse    = &pb.CommitRequest{TransactionSelector: &pb.CommitRequest_SingleUseTransaction{}}
	handleCommit = &pb.CommitRequest{TransactionSelector: &pb.CommitRequest_Transaction{Transaction: []byte("handle")}}
)

func TestWhatIsResent(t *testing.T) {
	crash, freeze := errors.New("crash"), errors.New("freeze")
	refused, busy := dberr.New(dberr.Unavailable, "nothing was proposed"), dberr.New(dberr.Exhausted, "busy")
	conflict := &dberr.Error{Kind: dberr.Aborted, Message: "contention", Reason: "CONFLICT"}
	for name, c := range map[string]struct {
		method  string
		request proto.Message
		// attempts says how each that is expected ends.
		attempts []error
		want     codes.Code
	}{
		"a lost commit with no handle":    {"Commit", plainCommit, []error{crash}, codes.Unknown},
		"a lost single-use transaction":   {"Commit", singleUse, []error{crash}, codes.Unknown},
		"a refused commit with no handle": {"Commit", plainCommit, []error{refused}, codes.Unavailable},
		"a lost commit with a handle":     {"Commit", handleCommit, []error{crash, nil}, codes.OK},
		"a resend that meets overload":    {"Commit", handleCommit, []error{crash, busy, nil}, codes.OK},
		"a commit that meets overload":    {"Commit", handleCommit, []error{busy}, codes.ResourceExhausted},
		"a conflict":                      {"Commit", handleCommit, []error{conflict}, codes.Aborted},
		"a lookup":                        {"Lookup", new(pb.LookupRequest), []error{refused, crash, nil}, codes.OK},
		"a lookup on a frozen node":       {"Lookup", new(pb.LookupRequest), []error{freeze, nil}, codes.OK},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, func(ctx context.Context, n *mockNode, _ transport.Call, attempt int32) error {
				if int(attempt) > len(c.attempts) {
					return nil
				}
				switch err := c.attempts[attempt-1]; {
				case errors.Is(err, crash):
					n.hangUp()
				case errors.Is(err, freeze):
					n.unready.Store(true)
				default:
					return err
				}
				<-ctx.Done()
				return ctx.Err()
			})
			got := status.Convert(f.invoke(t.Context(), data+c.method, c.request))
			if got.Code() != c.want || int(f.attempts.Load()) != len(c.attempts) || (len(got.Details()) == 1) != (c.want == codes.Aborted) {
				t.Errorf("got %v with details %v, after %d attempts", got, got.Details(), f.attempts.Load())
			}
		})
	}
}

func TestACommitThatWasNeverSentGoesToAnotherNode(t *testing.T) {
	f := start(t, succeed)
	f.mocks[0].Close()
	for range 6 {
		if err := f.invoke(t.Context(), data+"Commit", plainCommit); err != nil {
			t.Fatal(err)
		}
	}
	if f.attempts.Load() != 6 {
		t.Errorf("6 commits arrived %d times", f.attempts.Load())
	}
}

func TestCallsGoToTheFittestNodes(t *testing.T) {
	t.Parallel()
	f := start(t, succeed)
	for _, c := range []struct {
		nodes []fitness
		calls []int32
	}{
		{[]fitness{caughtUp, caughtUp, caughtUp}, []int32{2, 2, 2}},
		{[]fitness{behind, caughtUp, unready}, []int32{0, 6, 0}},
		{[]fitness{behind, unready, behind}, []int32{3, 0, 3}},
	} {
		for i, n := range f.mocks {
			n.unready.Store(c.nodes[i] == unready)
			n.behind.Store(c.nodes[i] == behind)
		}
		f.await(t, c.nodes...)
		for range 6 {
			if err := f.invoke(t.Context(), data+"Lookup", new(pb.LookupRequest)); err != nil {
				t.Fatal(err)
			}
		}
		for i, n := range f.mocks {
			if got := n.calls.Swap(0); got != c.calls[i] {
				t.Errorf("of nodes %v, number %d got %d calls", c.nodes, i, got)
			}
		}
	}
}

func TestEveryRPCGoesOnAsItself(t *testing.T) {
	f := start(t, func(_ context.Context, _ *mockNode, call transport.Call, _ int32) error {
		return dberr.New(dberr.NotFound, "%s", call.Name)
	})
	for _, route := range f.port.Routes() {
		if route.Method != "" && route.Access != transport.Public && route.Route != transport.ReflectionRoute {
			if err := f.invoke(t.Context(), route.Method, new(emptypb.Empty)); status.Convert(err).Message() != route.Name {
				t.Errorf("%s gave %v", route.Name, err)
			}
		}
	}
}

func TestAnImportOrExportKeepsItsDatabase(t *testing.T) {
	f := start(t, func(ctx context.Context, _ *mockNode, _ transport.Call, _ int32) error {
		return dberr.New(dberr.NotFound, "%s", must(transport.RoutedDatabase(ctx)))
	})
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-goog-request-params", "project_id=p&database_id=named")
	for _, method := range []string{"ImportEntities", "ExportEntities"} {
		if err := f.invoke(ctx, admin+method, new(emptypb.Empty)); status.Convert(err).Message() != "named" {
			t.Errorf("%s gave %v", method, err)
		}
	}
}

func TestHTTPIsServedButNotToWebPages(t *testing.T) {
	f := start(t, succeed)
	for _, c := range []struct {
		host, origin string
		code         int
	}{{"", "", 200}, {"rebound.example", "", 403}, {"", "https://evil.example", 403}, {"", "http://localhost:3000", 403}} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+f.addr+"/v1/projects/p:commit", strings.NewReader("{}")))
		request.Host = c.host
		if c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(response.Body))
		if response.StatusCode != c.code {
			t.Errorf("%+v gave %s %s", c, response.Status, body)
		}
		response.Body.Close()
	}
	if f.attempts.Load() != 1 {
		t.Errorf("%d calls reached a node", f.attempts.Load())
	}
}

func TestProxyAttestsOnlyHandlesThatItHasNotCommitted(t *testing.T) {
	var sent atomic.Value
	f := start(t, func(_ context.Context, _ *mockNode, call transport.Call, attempt int32) error {
		sent.Store(call.Request.(interface{ GetTransaction() []byte }).GetTransaction())
		return map[bool]error{true: dberr.New(dberr.Internal, "once")}[attempt == 1]
	})
	rolledBack, committed, foreign := f.uncommitted.add([]byte("a")), f.uncommitted.add([]byte("b")), escort.Escorted.On([]byte("c"))
	for i, step := range []struct {
		method string
		handle []byte
		want   escort.Tag
	}{
		{"Rollback", rolledBack, escort.Attested}, // This one fails.
		{"Rollback", rolledBack, escort.Attested},
		{"Commit", rolledBack, escort.Escorted},
		{"Commit", committed, escort.None},
		{"Rollback", committed, escort.Escorted},
		{"Rollback", foreign, escort.Escorted},
		{"Commit", foreign, escort.Escorted},
	} {
		var request proto.Message = &pb.RollbackRequest{Transaction: step.handle}
		if step.method == "Commit" {
			request = &pb.CommitRequest{TransactionSelector: &pb.CommitRequest_Transaction{Transaction: step.handle}}
		}
		err := f.invoke(t.Context(), data+step.method, request)
		if got, _ := escort.Split(sent.Load().([]byte)); got != step.want || (err != nil) != (i == 0) {
			t.Errorf("step %d, a %s, had the tag %#x and gave %v", i, step.method, got, err)
		}
	}
}

// expectCalls makes six commits, which must end with a code and be spread over the nodes as given. The proxy is ready if they succeed.
func (f *fixture) expectCalls(t *testing.T, code codes.Code, calls ...int32) {
	t.Helper()
	for range 6 {
		if err := f.invoke(t.Context(), data+"Commit", plainCommit); status.Code(err) != code {
			t.Fatalf("got %v, want %v", err, code)
		}
	}
	for i, n := range f.mocks {
		if got := n.calls.Swap(0); got != calls[i] {
			t.Errorf("node %d got %d calls, want %d", i, got, calls[i])
		}
	}
	if err := dial.Ready(t.Context(), f.addr); (err == nil) != (code == codes.OK) {
		t.Errorf("while calls get %v, /readyz gives %v", code, err)
	}
}

func TestProxyServesOneCluster(t *testing.T) {
	t.Parallel()
	mixed := func(cluster string) *fixture {
		return startWith(t, succeed, func(f *fixture, c *Config) {
			c.Cluster = cluster
			f.mocks[2].foreign.Store(true)
		})
	}
	mixed("ours").expectCalls(t, codes.OK, 3, 3, 0)
	mixed("neither").expectCalls(t, codes.FailedPrecondition, 0, 0, 0)

	// The loss of one of two clusters does not choose the other.
	f := mixed("")
	f.expectCalls(t, codes.FailedPrecondition, 0, 0, 0)
	f.mocks[2].Close()
	f.await(t, caughtUp, caughtUp, unready)
	f.expectCalls(t, codes.FailedPrecondition, 0, 0, 0)
}

func TestNodeThatTurnsOutForeignGetsNoCalls(t *testing.T) {
	t.Parallel()
	f := start(t, succeed)
	f.expectCalls(t, codes.OK, 2, 2, 2)
	f.mocks[0].foreign.Store(true)
	clustertest.Eventually(t, func() error {
		return map[bool]error{false: errors.New("no probe has noticed")}[f.given[0].state.Load().cluster == "theirs"]
	})
	f.expectCalls(t, codes.OK, 0, 3, 3)
}

func TestProxyWithARevokedTokenIsNotReady(t *testing.T) {
	t.Parallel()
	f := start(t, succeed)
	for _, n := range f.mocks {
		n.revoked.Store(true)
	}
	f.await(t, unready, unready, unready)
	f.expectCalls(t, codes.Unauthenticated, 0, 0, 0)
}
