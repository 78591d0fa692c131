package observe

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// serversFaults are the outcomes that OpenTelemetry counts against a server.
var serversFaults = []codes.Code{codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss}

// Spans returns an interceptor that takes callers' trace context. Given a tracer, it also makes a span of each RPC, and of its waits.
func Spans(tracer trace.Tracer) transport.Interceptor {
	return func(ctx context.Context, call transport.Call, next func(context.Context) error) error {
		if call.Access == transport.Public || call.Refused {
			return next(ctx) // A stranger must not decide what is exported.
		}
		if parent := call.Header(ctx, "traceparent"); parent != "" {
			ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent, "tracestate": call.Header(ctx, "tracestate")})
		}
		if tracer == nil || call.Request == nil {
			return next(ctx)
		}
		ctx, span := tracer.Start(ctx, call.Name, trace.WithSpanKind(trace.SpanKindServer))
		if !span.IsRecording() {
			return next(ctx)
		}
		defer span.End()
		traced, waits := calltrace.Start(ctx)
		waits.OnWait = func(stage calltrace.Stage, from, to time.Time) {
			_, wait := tracer.Start(ctx, stage.String(), trace.WithTimestamp(from))
			wait.End(trace.WithTimestamp(to))
		}
		err := next(traced)
		code := outcome(err)
		span.SetAttributes(attribute.String("rpc.method", call.Name), attribute.Int("rpc.grpc.status_code", int(code)), attribute.String("kindred.project", harmless(call.Project)))
		for _, a := range workOf(call, waits) {
			span.SetAttributes(attributeOf(a))
		}
		if slices.Contains(serversFaults, code) {
			span.SetStatus(otelcodes.Error, code.String())
		}
		return err
	}
}

func attributeOf(a slog.Attr) attribute.KeyValue {
	if a.Value.Kind() == slog.KindInt64 {
		return attribute.Int64("kindred."+a.Key, a.Value.Int64())
	}
	return attribute.String("kindred."+a.Key, a.Value.String())
}

// Onward returns a context whose gRPC calls carry its trace context, if it has any.
func Onward(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	for name, value := range headers {
		ctx = metadata.AppendToOutgoingContext(ctx, name, value)
	}
	return ctx
}
