package transport

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

func TestEveryHTTPRouteBuildsItsRequest(t *testing.T) {
	calls := make(chan Call, 1)
	f := serve(t, Config{Interceptors: []Interceptor{func(_ context.Context, call Call, _ func(context.Context) error) error {
		calls <- call
		return dberr.New(dberr.Unauthenticated, "who?")
	}}})
	const p, operation = "example.com:app", "projects/example.com:app/operations/7"
	for _, c := range []struct {
		method, path, body string
		want               proto.Message
	}{
		{"POST", ":lookup", `{"projectId": "other", "database_id": "d"}`, &datastorepb.LookupRequest{ProjectId: p, DatabaseId: "d"}},
		{"POST", ":runQuery?$alt=json;enum-encoding=int", "", &datastorepb.RunQueryRequest{ProjectId: p}},
		{"POST", ":runAggregationQuery", "\ufeff{}\r\n", &datastorepb.RunAggregationQueryRequest{ProjectId: p}},
		{"POST", ":beginTransaction", "\n", &datastorepb.BeginTransactionRequest{ProjectId: p}},
		{"POST", ":commit", `{"mode": 2}`, &datastorepb.CommitRequest{ProjectId: p, Mode: datastorepb.CommitRequest_NON_TRANSACTIONAL}},
		{"POST", "%3Arollback", "", &datastorepb.RollbackRequest{ProjectId: p}},
		{"POST", ":allocateIds", "", &datastorepb.AllocateIdsRequest{ProjectId: p}},
		{"POST", ":reserveIds", "", &datastorepb.ReserveIdsRequest{ProjectId: p}},
		{"POST", ":export", `{"output_url_prefix": "x"}`, &adminpb.ExportEntitiesRequest{ProjectId: p, OutputUrlPrefix: "x"}},
		{"POST", ":import", `{"inputUrl": "x"}`, &adminpb.ImportEntitiesRequest{ProjectId: p, InputUrl: "x"}},
		{"POST", "/indexes", `{"kind": "K"}`, &adminpb.CreateIndexRequest{ProjectId: p, Index: &adminpb.Index{Kind: "K"}}},
		{"GET", "/indexes/7", "", &adminpb.GetIndexRequest{ProjectId: p, IndexId: "7"}},
		{"DELETE", "/indexes/7", "", &adminpb.DeleteIndexRequest{ProjectId: p, IndexId: "7"}},
		{"GET", "/indexes?$alt=json;enum-encoding=int&pageSize=5&page_token=t", "", &adminpb.ListIndexesRequest{ProjectId: p, PageSize: 5, PageToken: "t"}},
		{"GET", "/operations?filter=f", "", &longrunningpb.ListOperationsRequest{Name: "projects/" + p, Filter: "f"}},
		{"GET", "/operations/7", "", &longrunningpb.GetOperationRequest{Name: operation}},
		{"DELETE", "/operations/7", "", &longrunningpb.DeleteOperationRequest{Name: operation}},
		{"POST", "/operations/7:cancel", "", &longrunningpb.CancelOperationRequest{Name: operation}},
	} {
		for _, version := range []string{"v1", "v1beta3"} {
			got := f.do(t, c.method+" /"+version+"/projects/"+p+c.path, []byte(c.body))
			if got.code != http.StatusUnauthorized {
				t.Fatalf("%s %s gave %v", c.method, c.path, got)
			}
			if call := <-calls; !proto.Equal(call.Request, c.want) || call.Project != p {
				t.Errorf("%s %s became %T %v in project %q", c.method, c.path, call.Request, call.Request, call.Project)
			}
		}
	}
}

func compressed(t testing.TB, b []byte) []byte {
	var buffer bytes.Buffer
	w, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	_, err := w.Write(b)
	check(t, errors.Join(err, w.Close()))
	return buffer.Bytes()
}

const lookupJSON = `{"keys": [{"path": [{"kind": "K", "id": "1"}]}]}`

func TestStoredPropertiesReachBothFormats(t *testing.T) {
	f := serve(t, Config{})
	f.do(t, "POST /v1/projects/p:lookup", compressed(t, []byte(lookupJSON)), "Content-Encoding", "gzip").expect(t, 200, `"stringValue"`)

	request := encode(t, &datastorepb.LookupRequest{Keys: []*datastorepb.Key{{}}})
	got := f.do(t, "POST /v1/projects/p:lookup", request, "Content-Type", "Application/X-Protobuf; charset=binary")
	var response datastorepb.LookupResponse
	check(t, proto.Unmarshal([]byte(got.body), &response))
	if response.GetFound()[0].GetEntity().GetProperties()["Project"].GetStringValue() != "p" {
		t.Errorf("got %v", &response)
	}
}

func TestBadHTTPRequests(t *testing.T) {
	f := serve(t, Config{})
	const commit = "POST /v1/projects/p:commit"
	f.do(t, commit, []byte(`{"nonsense": 1}`)).expect(t, 400, "nonsense")
	f.do(t, commit, []byte(`{`)).expect(t, 400, "Payload isn't valid")
	f.do(t, commit, []byte(`{"mutations":[{"upsert":`+strings.Repeat(`{"properties":{"a":{"entityValue":`, 1000))).expect(t, 400, "depth")
	f.do(t, commit, []byte("plain"), "Content-Encoding", "gzip").expect(t, 400, "cannot read")
	f.do(t, commit, nil, "Content-Encoding", "br").expect(t, 400, "use gzip")
	f.do(t, commit, compressed(t, make([]byte, maxBody+1)), "Content-Encoding", "gzip").expect(t, 400, "10 MiB")
	f.do(t, commit, make([]byte, MaxRequest+1), "Content-Type", string(protobufFormat)).expect(t, 400, "10 MiB")
	f.do(t, commit, []byte(`{"transaction":"`+base64.StdEncoding.EncodeToString(make([]byte, MaxRequest))+`"}`)).expect(t, 400, "10 MiB")
	f.do(t, "POST /v1/projects/%ff:commit", nil).expect(t, 400, "UTF-8")
	f.do(t, "GET /v1/projects/p/indexes?pageSize=many", nil).expect(t, 400, "pageSize")
	f.do(t, "GET /v1/projects/p/indexes", nil).expect(t, 501, "UNIMPLEMENTED")
	for _, line := range []string{"POST /v1/projects/p:frobnicate", "POST /v1/projects/p", "GET /v1/projects/p:lookup", "POST /reset"} {
		f.do(t, line, nil).expect(t, 404, "Not Found")
	}
}

func TestExtraRoutes(t *testing.T) {
	f := serve(t, Config{HTTP: []HTTPRoute{{Route: Route{"dump", Admin}, Pattern: "GET /dump/{project}", Handle: func(w http.ResponseWriter, r *http.Request) error {
		if r.PathValue("project") == "torn" {
			_, _ = w.Write(make([]byte, 1<<16))
		}
		return dberr.New(dberr.Precondition, "no")
	}}}})
	f.do(t, "GET /dump/p", nil).expect(t, 400, "FAILED_PRECONDITION")
	if got, err := f.try("GET /dump/torn", nil); err == nil {
		t.Errorf("a failed response of %d bytes looked whole", len(got.body))
	}
}

func TestClosedToWebPages(t *testing.T) {
	strict := serve(t, Config{AllowHosts: []string{"DB.example.com"}, AllowOrigins: []string{"https://app.example.com/"}})
	dev := serve(t, Config{AllowLoopbackOrigins: true})
	for _, c := range []struct{ host, origin, strict, dev string }{
		{host: "localhost:8081"},
		{host: "datastore"},
		{host: "192.0.2.1:8081"},
		{host: "[::1]:8081"},
		{host: "host.docker.internal:8081"},
		{host: "db.default.svc.cluster.local.:1"},
		{host: "db.default.svc"},
		{host: "db.example.com:8081", dev: "--allow-host"},
		{"rebound.example", "http://rebound.example", "--allow-host", "--allow-host"},
		{"x.local.example", "", "--allow-host", "--allow-host"},
		{"127.0.0.1.example", "", "--allow-host", "--allow-host"},
		{host: "localhost:8081", origin: "http://localhost:8081"},
		{host: "localhost:8081", origin: "https://app.example.com", dev: "--allow-origin"},
		{host: "localhost:8081", origin: "http://localhost:3000", strict: "--allow-origin"},
		{host: "datastore:8081", origin: "http://[::1]:3000", strict: "--allow-origin"},
		{"localhost:8081", "http://localhost.example", "--allow-origin", "--allow-origin"},
		{"localhost:8081", "null", "--allow-origin", "--allow-origin"},
	} {
		for f, flag := range map[*fixture]string{strict: c.strict, dev: c.dev} {
			headers := []string{"Host", c.host}
			if c.origin != "" {
				headers = append(headers, "Origin", c.origin)
			}
			for _, line := range []string{"POST /v1/projects/p:commit", "OPTIONS /anything"} {
				wantCode, wantOrigin := 200, c.origin
				if flag != "" {
					wantCode, wantOrigin = 403, ""
				}
				got := f.do(t, line, nil, headers...)
				if got.code != wantCode || !strings.Contains(got.body, flag) || got.header.Get("Access-Control-Allow-Origin") != wantOrigin {
					t.Errorf("%+v, %s gave %v", c, line, got)
				}
			}
		}
	}
}

// FuzzHTTP requires an answer that its client can read, and never a server's fault.
func FuzzHTTP(f *testing.F) {
	f.Add("POST", "/v1/projects/p:lookup", "application/json", "", "", []byte(lookupJSON))
	f.Add("POST", "/v1beta3/projects/a:b:lookup", "", "gzip", "http://localhost", compressed(f, []byte(lookupJSON)))
	f.Add("POST", "/v1/projects/p:runQuery", string(protobufFormat), "", "", []byte("\x42\x01p"))
	f.Add("GET", "/v1/projects/p/operations?pageSize=1", "", "", "null", []byte{})
	server := serve(f, Config{})
	f.Fuzz(func(t *testing.T, method, target, kind, encoding, origin string, body []byte) {
		u, err := url.ParseRequestURI(target)
		if err != nil || strings.HasSuffix(u.Path, ":commit") { // the fixture fails commits on purpose
			t.Skip()
		}
		r := httptest.NewRequest(http.MethodPost, "http://localhost/", bytes.NewReader(body))
		r.Method, r.URL = method, u
		r.Header = http.Header{"Content-Type": {kind}, "Content-Encoding": {encoding}}
		if origin != "" {
			r.Header.Set("Origin", origin)
		}
		w := httptest.NewRecorder()
		server.http.Handler.ServeHTTP(w, r)
		if w.Code == http.StatusInternalServerError {
			t.Fatalf("internal error: %s", w.Body)
		}
		if w.Header().Get("Content-Type") == string(jsonFormat) && !json.Valid(w.Body.Bytes()) {
			t.Fatalf("bad JSON: %s", w.Body)
		}
		if w.Code >= 400 && w.Header().Get("Content-Type") != string(formatOf(r)) {
			t.Fatalf("error %d came as %q", w.Code, w.Header().Get("Content-Type"))
		}
	})
}
