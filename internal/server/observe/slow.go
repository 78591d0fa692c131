package observe

import (
	"context"
	"log/slog"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/lograte"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// slowLines is how many slow calls are logged in a period.
const slowLines = 60

// Slow logs the data calls that take longer than a threshold.
type Slow struct {
	threshold time.Duration
	*lograte.Limiter
}

// NewSlow returns a log of slow calls.
func NewSlow(log *slog.Logger, threshold time.Duration) *Slow {
	return &Slow{threshold, lograte.New(log, slog.LevelWarn, "slow call", slowLines)}
}

// Intercept is a transport.Interceptor.
func (s *Slow) Intercept(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if !isData(call) {
		return next(ctx)
	}
	traced, trace := calltrace.Start(ctx)
	began := time.Now()
	err := next(traced)
	if took := time.Since(began); took >= s.threshold {
		s.Log(lograte.Event{Attrs: func() []slog.Attr {
			attrs := append(describe(ctx, call, err), slog.Float64("ms", milliseconds(took)))
			var waits []slog.Attr
			for stage, waited := range trace.Waits {
				waits = append(waits, slog.Float64(stage.String(), milliseconds(waited)))
			}
			return append(append(attrs, slog.GroupAttrs("waited_ms", waits...)), workOf(call, trace)...)
		}})
	}
	return err
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// workOf says how much a call had to do.
func workOf(call transport.Call, trace *calltrace.Trace) []slog.Attr {
	switch request := call.Request.(type) {
	case *pb.CommitRequest:
		return []slog.Attr{slog.Int("mutations", len(request.GetMutations()))}
	case interface{ GetKeys() []*pb.Key }:
		return []slog.Attr{slog.Int("keys", len(request.GetKeys()))}
	}
	plan, planned := trace.Plan()
	if !planned {
		return nil
	}
	return []slog.Attr{
		slog.String("plan", harmless(strings.Join(plan.Indexes, "; "))),
		slog.Int64("index_entries", plan.IndexEntries), slog.Int64("entities", plan.Entities), slog.Int64("results", plan.Results),
	}
}
