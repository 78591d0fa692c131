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

	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// store finds every key that it is asked for, and fails commits as their project says.
type store struct {
	datastorepb.UnimplementedDatastoreServer
}

func (store) Lookup(_ context.Context, r *datastorepb.LookupRequest) (*datastorepb.LookupResponse, error) {
	stored, err := proto.Marshal(&datastorepb.Entity{Properties: map[string]*datastorepb.Value{
		"Project": {ValueType: &datastorepb.Value_StringValue{StringValue: r.GetProjectId()}},
	}})
	response := &datastorepb.LookupResponse{}
	for _, key := range r.GetKeys() {
		entity := &datastorepb.Entity{Key: key}
		entity.ProtoReflect().SetUnknown(stored)
		response.Found = append(response.Found, &datastorepb.EntityResult{Entity: entity})
	}
	return response, err
}

func (store) Commit(_ context.Context, r *datastorepb.CommitRequest) (*datastorepb.CommitResponse, error) {
	switch r.GetProjectId() {
	case "contended":
		return nil, fmt.Errorf("commit: %w", &dberr.Error{Kind: dberr.Aborted, Message: "contention", Reason: "RATE"})
	case "slow":
		return nil, context.DeadlineExceeded
	case "garbled":
		return nil, errors.New("\xff" + strings.Repeat("é", 1<<20))
	case "panic":
		panic("a secret")
	}
	return &datastorepb.CommitResponse{}, nil
}

type fixture struct {
	*Server
	addr   string
	client *http.Client
	conn   *grpc.ClientConn
}

func serve(t testing.TB, config Config) *fixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	if config.Datastore == nil {
		config.Datastore = store{}
	}
	f := &fixture{Server: Serve(listener, config), addr: listener.Addr().String(), client: &http.Client{Transport: &http.Transport{}}}
	f.conn, err = grpc.NewClient("passthrough:///"+f.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	check(t, err)
	t.Cleanup(func() {
		f.conn.Close()
		f.client.CloseIdleConnections()
		check(t, f.Close())
	})
	return f
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type reply struct {
	code   int
	header http.Header
	body   string
}

// try sends "METHOD /path", with headers given as names and values in turn.
func (f *fixture) try(line string, body []byte, headers ...string) (reply, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://"+f.addr+path, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := f.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(got)}, err
}

func (f *fixture) do(t testing.TB, line string, body []byte, headers ...string) reply {
	t.Helper()
	r, err := f.try(line, body, headers...)
	check(t, err)
	return r
}

func (r reply) expect(t *testing.T, code int, text string) {
	t.Helper()
	if r.code != code || !strings.Contains(r.body, text) {
		t.Errorf("got %d %.300q, want %d with %q", r.code, r.body, code, text)
	}
}

func encode(t testing.TB, m proto.Message) []byte {
	t.Helper()
	b, err := proto.Marshal(m)
	check(t, err)
	return b
}
