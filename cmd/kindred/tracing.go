package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/kindred-db/kindred/internal/base/lograte"
	"github.com/kindred-db/kindred/internal/base/version"
)

// startTracing returns a nil tracer unless OpenTelemetry's variables ask for spans. stop sends the last of them.
func startTracing(ctx context.Context, service string, log *slog.Logger) (tracer trace.Tracer, stop func(), err error) {
	exporter, err := spanExporter(ctx)
	if exporter == nil || err != nil {
		return nil, func() {}, err
	}
	about, err := resource.New(ctx, resource.WithHost(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version.String())), resource.WithFromEnv())
	if err != nil {
		return nil, nil, usagef("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	failures := lograte.New(log, slog.LevelWarn, "cannot export spans", 1)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		failures.Log(lograte.Event{Attrs: func() []slog.Attr { return []slog.Attr{slog.String("cause", err.Error())} }})
	}))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	return provider.Tracer("kindred"), func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// spanExporter departs from the standard in one way: with no variable set, it sends nothing to localhost.
func spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch kind := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && otlp("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, usagef("OTEL_TRACES_EXPORTER is %q; give otlp or none", kind)
	}
	switch protocol := otlp("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, usagef("OTEL_EXPORTER_OTLP_PROTOCOL is %q; give http/protobuf or grpc", protocol)
	}
}
