// Package observe is what a client port tells of its calls beyond their counts: the
// audit log, the log of slow calls, and OpenTelemetry's spans. Each is an interceptor.
package observe

import (
	"context"
	"log/slog"
	"strings"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// describe returns what every line says of a call. An error's text is left out, since it may quote users' values.
func describe(ctx context.Context, call transport.Call, err error) []slog.Attr {
	attrs := []slog.Attr{slog.String("call", call.Name), slog.String("outcome", outcome(err).String())}
	if call.Caller != nil {
		name, role := call.Caller.Identity()
		attrs = append(attrs, slog.String("token", name), slog.String("role", role))
	}
	attrs = append(attrs, slog.String("peer", call.Peer(ctx)))
	if call.Project != "" {
		attrs = append(attrs, slog.String("project", harmless(call.Project)))
	}
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		attrs = append(attrs, slog.String("trace_id", span.TraceID().String()))
	}
	return attrs
}

func outcome(err error) codes.Code {
	if err == nil {
		return codes.OK
	}
	return codes.Code(dberr.From(err).Kind)
}

// isData reports whether a call is one of Datastore's own RPCs, and will run.
func isData(call transport.Call) bool {
	return call.Request != nil && strings.HasPrefix(call.Name, "Datastore.")
}
