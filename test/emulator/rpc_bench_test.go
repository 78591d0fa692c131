package emulator_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/client/dial"
)

type caller func(method string, req, resp proto.Message) error

func overHTTP(addr, contentType string, encode func(proto.Message) ([]byte, error), decode func([]byte, proto.Message) error) caller {
	return func(method string, req, resp proto.Message) error {
		body, err := encode(req)
		if err != nil {
			return err
		}
		answer, err := http.Post("http://"+addr+"/v1/projects/p:"+strings.ToLower(method[:1])+method[1:], contentType, bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if body, err = io.ReadAll(answer.Body); err != nil || answer.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %q, %w", answer.Status, body, err)
		}
		return decode(body, resp)
	}
}

// BenchmarkRPC times each RPC on each transport, one call at a time. Rollback is timed with the BeginTransaction that it needs.
func BenchmarkRPC(b *testing.B) {
	p := newUser(b).emulator("--no-store-on-disk")
	must(b, put(b, p.client("p"), strings.Fields("a b c d e f g h i j")...))
	conn, err := dial.Conn(p.addr)
	must(b, err)
	defer conn.Close()
	transports := []struct {
		name string
		call caller
	}{
		{"grpc", func(method string, req, resp proto.Message) error {
			return conn.Invoke(b.Context(), "/google.datastore.v1.Datastore/"+method, req, resp)
		}},
		{"protobuf", overHTTP(p.addr, "application/x-protobuf", proto.Marshal, proto.Unmarshal)},
		{"json", overHTTP(p.addr, "application/json", protojson.Marshal, protojson.Unmarshal)},
	}
	const key, query = `{"path": [{"kind": "Note", "name": "a"}]}`, `{"kind": [{"name": "Note"}]}`
	for _, rpc := range []struct {
		method, fields string
		req, resp      proto.Message
	}{
		{"Lookup", `"keys": [` + key + `]`, &pb.LookupRequest{}, &pb.LookupResponse{}},
		{"RunQuery", `"query": ` + query, &pb.RunQueryRequest{}, &pb.RunQueryResponse{}},
		{"RunAggregationQuery", `"aggregationQuery": {"aggregations": [{"count": {}}], "nestedQuery": ` + query + `}`, &pb.RunAggregationQueryRequest{}, &pb.RunAggregationQueryResponse{}},
		{"Commit", `"mode": "NON_TRANSACTIONAL", "mutations": [{"upsert": {"key": ` + key + `}}]`, &pb.CommitRequest{}, &pb.CommitResponse{}},
		{"AllocateIds", `"keys": [{"path": [{"kind": "Note"}]}]`, &pb.AllocateIdsRequest{}, &pb.AllocateIdsResponse{}},
		{"ReserveIds", `"keys": [{"path": [{"kind": "Note", "id": 4503599627370497}]}]`, &pb.ReserveIdsRequest{}, &pb.ReserveIdsResponse{}},
		{"BeginTransaction", `"databaseId": ""`, &pb.BeginTransactionRequest{}, &pb.BeginTransactionResponse{}},
	} {
		must(b, protojson.Unmarshal([]byte(`{"projectId": "p", `+rpc.fields+`}`), rpc.req))
		begun, begins := rpc.resp.(*pb.BeginTransactionResponse)
		for _, transport := range transports {
			b.Run(rpc.method+"/"+transport.name, func(b *testing.B) {
				for b.Loop() {
					must(b, transport.call(rpc.method, rpc.req, rpc.resp))
					if begins {
						must(b, transport.call("Rollback", &pb.RollbackRequest{ProjectId: "p", Transaction: begun.GetTransaction()}, &pb.RollbackResponse{}))
					}
				}
			})
		}
	}
}
