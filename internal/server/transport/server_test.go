package transport

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

func TestOfficialClient(t *testing.T) {
	t.Setenv("DATASTORE_EMULATOR_HOST", serve(t, Config{}).addr)
	client, err := datastore.NewClient(t.Context(), "p")
	check(t, err)
	defer client.Close()
	var got struct{ Project string }
	check(t, client.Get(t.Context(), datastore.NameKey("K", "k", nil), &got))
	if got.Project != "p" {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsAgreeOnEveryTransport(t *testing.T) {
	f := serve(t, Config{})
	for _, c := range []struct {
		project, name, text string
		code                codes.Code
		httpCode, details   int
	}{
		{"contended", "ABORTED", "commit: contention", codes.Aborted, 409, 1},
		{"slow", "DEADLINE_EXCEEDED", "context deadline", codes.DeadlineExceeded, 504, 0},
		{"garbled", "INTERNAL", "?éé", codes.Internal, 500, 0},
		{"panic", "INTERNAL", "internal error in Datastore.Commit;", codes.Internal, 500, 0},
	} {
		_, err := datastorepb.NewDatastoreClient(f.conn).Commit(t.Context(), &datastorepb.CommitRequest{ProjectId: c.project})
		want := status.Convert(err)
		if want.Code() != c.code || !strings.HasPrefix(want.Message(), c.text) || len(want.Message()) > maxMessage || len(want.Details()) != c.details {
			t.Errorf("%s over gRPC gave %.200v", c.project, err)
		}

		line := "POST /v1/projects/" + c.project + ":commit"
		got := f.do(t, line, nil, "Content-Type", "application/x-protobuf")
		var s statuspb.Status
		check(t, proto.Unmarshal([]byte(got.body), &s))
		if got.code != c.httpCode || !proto.Equal(&s, want.Proto()) || got.header.Get("Content-Type") != "application/x-protobuf" {
			t.Errorf("%s as protobuf gave %v", c.project, got)
		}

		got = f.do(t, line, nil)
		var body struct{ Error jsonError }
		check(t, json.Unmarshal([]byte(got.body), &body))
		if e := body.Error; got.code != c.httpCode || e.Code != c.httpCode || e.Status != c.name || e.Message != want.Message() || len(e.Details) != c.details {
			t.Errorf("%s as JSON gave %v", c.project, got)
		}
	}
}

func TestGRPCRequestsAreCheckedBeforeTheHandler(t *testing.T) {
	f := serve(t, Config{})
	ofSize := func(size int) []byte {
		return encode(t, &datastorepb.CommitRequest{DatabaseId: strings.Repeat("d", size-5)})
	}
	for _, c := range []struct {
		request []byte
		code    codes.Code
		text    string
	}{
		{ofSize(MaxRequest), codes.OK, ""},
		{ofSize(MaxRequest + 1), codes.InvalidArgument, "10 MiB"},
		{[]byte("\x42\x01\xff"), codes.InvalidArgument, "UTF-8"},
		{[]byte("\x42\x09cut"), codes.InvalidArgument, "Payload isn't valid"},
	} {
		raw := &emptypb.Empty{}
		raw.ProtoReflect().SetUnknown(c.request)
		s := status.Convert(f.conn.Invoke(t.Context(), "/google.datastore.v1.Datastore/Commit", raw, &emptypb.Empty{}))
		if s.Code() != c.code || !strings.Contains(s.Message(), c.text) {
			t.Errorf("%.20q gave %v", c.request, s)
		}
	}
}

func TestEveryGRPCMethodIsARouteBehindTheInterceptors(t *testing.T) {
	refuse := func(ctx context.Context, call Call, _ func(context.Context) error) error {
		return dberr.New(dberr.Denied, "%s %s", call.Header(ctx, "Authorization"), call.Name)
	}
	pass := func(ctx context.Context, _ Call, next func(context.Context) error) error { return next(ctx) }
	f := serve(t, Config{Interceptors: []Interceptor{pass, refuse}})
	served := f.grpc.GetServiceInfo()
	for _, service := range []grpc.ServiceDesc{
		datastorepb.Datastore_ServiceDesc, adminpb.DatastoreAdmin_ServiceDesc, longrunningpb.Operations_ServiceDesc, healthpb.Health_ServiceDesc,
	} {
		if got, want := len(served[service.ServiceName].Methods), len(service.Methods)+len(service.Streams); got != want {
			t.Errorf("%s has %d methods of %d", service.ServiceName, got, want)
		}
	}
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "token")
	for service, info := range served {
		for _, method := range info.Methods {
			name := routeName(&grpc.ServiceDesc{ServiceName: service}, method.Name)
			s := status.Convert(f.conn.Invoke(ctx, "/"+service+"/"+method.Name, &emptypb.Empty{}, &emptypb.Empty{}))
			listed := slices.ContainsFunc(f.Routes(), func(r Listed) bool { return r.Name == name && r.Access != 0 })
			if s.Code() != codes.PermissionDenied || s.Message() != "token "+name || !listed {
				t.Errorf("%s gave %v; listed: %v", name, s, listed)
			}
		}
	}
	f.do(t, "GET /healthz", nil, "Authorization", "token").expect(t, 403, "token healthz")
}

func TestReflectionDescribesDatastore(t *testing.T) {
	stream, err := reflectionpb.NewServerReflectionClient(serve(t, Config{}).conn).ServerReflectionInfo(t.Context())
	check(t, err)
	check(t, stream.Send(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "google.datastore.v1.Datastore"},
	}))
	response, err := stream.Recv()
	check(t, err)
	if len(response.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("got %v", response)
	}
}

func TestHealthFollowsReady(t *testing.T) {
	var ready atomic.Bool
	f := serve(t, Config{Ready: func() error {
		if !ready.Load() {
			return errors.New("no majority")
		}
		return nil
	}})
	client := healthpb.NewHealthClient(f.conn)
	watch, err := client.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	check(t, err)
	expect := func(want healthpb.HealthCheckResponse_ServingStatus, code int, text string) {
		t.Helper()
		watched, watchErr := watch.Recv()
		checked, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{})
		if watched.GetStatus() != want || checked.GetStatus() != want {
			t.Errorf("watched %v (%v), checked %v (%v), want %v", watched, watchErr, checked, err, want)
		}
		f.do(t, "GET /healthz", nil).expect(t, 200, "Ok\n")
		f.do(t, "GET /readyz", nil).expect(t, code, text)
		f.do(t, "GET /", nil).expect(t, code, text)
	}
	expect(healthpb.HealthCheckResponse_NOT_SERVING, 503, "no majority")
	ready.Store(true)
	expect(healthpb.HealthCheckResponse_SERVING, 200, "Ok\n")
}

func TestCloseFinishesQuickCallsAndWaitsForCancelledOnes(t *testing.T) {
	var f *fixture
	var running atomic.Int32
	entered := make(chan struct{})
	f = serve(t, Config{Interceptors: []Interceptor{func(ctx context.Context, call Call, next func(context.Context) error) error {
		running.Add(1)
		defer running.Add(-1)
		entered <- struct{}{}
		<-f.closing.Done()
		if call.Project == "stuck" {
			<-ctx.Done()
			time.Sleep(50 * time.Millisecond) // for a Close that does not wait to be seen
			return ctx.Err()
		}
		return next(ctx)
	}}})
	for _, opening := range []string{"", "PRI * HT"} {
		stalled, err := net.Dial("tcp", f.addr)
		check(t, err)
		defer stalled.Close()
		_, err = io.WriteString(stalled, opening)
		check(t, err)
	}
	results := map[string]chan error{"quick": make(chan error, 2), "stuck": make(chan error, 2)}
	for project, result := range results {
		go func() {
			_, err := datastorepb.NewDatastoreClient(f.conn).Commit(t.Context(), &datastorepb.CommitRequest{ProjectId: project})
			result <- err
		}()
		go func() {
			got, err := f.try("POST /v1/projects/"+project+":commit", nil)
			if err == nil && got.code != http.StatusOK {
				err = errors.New(got.body)
			}
			result <- err
		}()
		<-entered
		<-entered
	}
	check(t, f.Close())
	if n := running.Load(); n != 0 {
		t.Errorf("%d handlers outlived Close", n)
	}
	for range 2 {
		if quick, stuck := <-results["quick"], <-results["stuck"]; quick != nil || stuck == nil {
			t.Errorf("the quick call gave %v, and the stuck one %v", quick, stuck)
		}
	}
}

func TestFirstBytesMayArriveSingly(t *testing.T) {
	conn, err := net.Dial("tcp", serve(t, Config{}).addr)
	check(t, err)
	defer conn.Close()
	for _, part := range []string{"P", "O", "ST /v1/projects/p:commit HTTP/1.0\r\n\r\n"} {
		_, err := io.WriteString(conn, part)
		check(t, err)
		time.Sleep(5 * time.Millisecond) // keeps the parts apart
	}
	if got, err := io.ReadAll(conn); !strings.Contains(string(got), "200 OK") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTLSServesBothTransports(t *testing.T) {
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true // so that its client offers both protocols
	lender.StartTLS()
	defer lender.Close()
	f := serve(t, Config{TLS: lender.TLS})
	response, err := lender.Client().Get("https://" + f.addr + "/healthz")
	check(t, err)
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("got %s", response.Status)
	}
	trust := &tls.Config{RootCAs: lender.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	conn, err := grpc.NewClient("passthrough:///"+f.addr, grpc.WithTransportCredentials(credentials.NewTLS(trust)), grpc.WithNoProxy())
	check(t, err)
	defer conn.Close()
	_, err = datastorepb.NewDatastoreClient(conn).Commit(t.Context(), &datastorepb.CommitRequest{})
	check(t, err)
}

// BenchmarkLookup times each transport against a handler that does next to nothing.
func BenchmarkLookup(b *testing.B) {
	f := serve(b, Config{})
	request := &datastorepb.LookupRequest{ProjectId: "p", Keys: []*datastorepb.Key{{Path: []*datastorepb.Key_PathElement{{Kind: "K"}}}}}
	b.Run("gRPC", func(b *testing.B) {
		for b.Loop() {
			_, err := datastorepb.NewDatastoreClient(f.conn).Lookup(b.Context(), request)
			check(b, err)
		}
	})
	for name, c := range map[string]struct {
		format format
		body   []byte
	}{"protobuf": {protobufFormat, encode(b, request)}, "JSON": {jsonFormat, []byte(lookupJSON)}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f.do(b, "POST /v1/projects/p:lookup", c.body, "Content-Type", string(c.format))
			}
		})
	}
}
