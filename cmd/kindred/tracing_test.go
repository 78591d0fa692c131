//go:build unix

package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spanpb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func TestSpansAreExportedOnlyWhenAskedFor(t *testing.T) {
	for settings, want := range map[string]string{
		"": "<nil> <nil>", "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1": "*otlptrace.Exporter <nil>",
		"EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1 EXPORTER_OTLP_PROTOCOL=grpc": "*otlptrace.Exporter <nil>",
		"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 SDK_DISABLED=true":                  "<nil> <nil>",
		"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 TRACES_EXPORTER=none":               "<nil> <nil>",
		"TRACES_EXPORTER=zipkin":                                "give otlp or none",
		"TRACES_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=http/json": "give http/protobuf or grpc",
	} {
		t.Run("", func(t *testing.T) {
			clearTracingVariables(t)
			for setting := range strings.FieldsSeq(settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv("OTEL_"+name, value)
			}
			exporter, err := spanExporter(t.Context())
			if got := fmt.Sprintf("%T %v", exporter, err); !strings.Contains(got, want) {
				t.Errorf("%s gave %s", settings, got)
			}
			if exporter != nil {
				noError(t, exporter.Shutdown(t.Context()))
			}
		})
	}
}

func clearTracingVariables(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

func TestACallersTraceGoesThroughTheProxyToTheNode(t *testing.T) {
	var mu sync.Mutex
	spans, arrived := map[string]*spanpb.Span{}, make(chan struct{}, 1)
	otlp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var export collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil || strings.Contains(string(body), "private") {
			t.Errorf("the collector got %q: %v", body, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, of := range export.GetResourceSpans() {
			for _, a := range of.GetResource().GetAttributes() {
				for _, span := range of.GetScopeSpans()[0].GetSpans() {
					if a.GetKey() == "service.name" {
						spans[a.GetValue().GetStringValue()+" "+span.GetName()] = span
					}
				}
			}
		}
		if len(arrived) == 0 && spans["kindred Datastore.Commit"] != nil && spans["kindred-proxy Datastore.Commit"] != nil {
			arrived <- struct{}{}
		}
	}))
	t.Cleanup(otlp.Close)
	clearTracingVariables(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	binary, err := procs.Build(t.Context(), t.TempDir())
	noError(t, err)
	cluster, err := procs.Start(t.Context(), procs.Config{Binary: binary, Dir: t.TempDir(), Nodes: 1, Flags: []string{"--slow-call", "1ns", "--log-format", "json", "--mode", "firestore"}})
	noError(t, err)
	t.Cleanup(cluster.Close)
	conn, err := dial.Conn((&securedCluster{Cluster: cluster}).startProxy(t, "", ""))
	noError(t, err)
	defer conn.Close()

	const traceID, caller = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+traceID+"-"+caller+"-01")
	remove := &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: qt.Key("shop", "Note", "private")}}
	_, err = pb.NewDatastoreClient(conn).Commit(ctx, &pb.CommitRequest{ProjectId: "shop", Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{remove}})
	noError(t, err)
	select {
	case <-arrived:
	case <-time.After(time.Minute): // What is missing is named below.
	}
	mu.Lock()
	defer mu.Unlock()
	parent := caller
	for _, name := range []string{"kindred-proxy Datastore.Commit", "kindred Datastore.Commit", "kindred replication"} {
		span := spans[name]
		if hex.EncodeToString(span.GetTraceId()) != traceID || hex.EncodeToString(span.GetParentSpanId()) != parent {
			t.Errorf("the span %s is %v, and should be a child of %s", name, span, parent)
		}
		parent = hex.EncodeToString(span.GetSpanId())
	}
	if log, err := os.ReadFile(cluster.Node(0).LogPath); strings.Count(string(log), `"trace_id":"`+traceID) != 2 || !strings.Contains(string(log), `"cluster":"`) {
		t.Errorf("the audit's line and the slow call's should name the trace, and IDs be text: %v\n%s", err, log)
	}
}
