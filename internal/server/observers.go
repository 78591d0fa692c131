package server

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/kindred-db/kindred/internal/server/observe"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// Observers says what a server tells of its calls. Each part is off when zero.
type Observers struct {
	Audit *slog.Logger
	// SlowCall is the time from which a call is written to the node's log.
	SlowCall time.Duration
	Tracer   trace.Tracer
}

// start returns the interceptors, and what writes their last lines.
func (o Observers) start(log *slog.Logger) (chain []transport.Interceptor, flush []func()) {
	if o == (Observers{}) {
		return nil, nil
	}
	chain = append(chain, observe.Spans(o.Tracer))
	if o.Audit != nil {
		audit := observe.NewAudit(o.Audit)
		chain, flush = append(chain, audit.Intercept), append(flush, audit.Flush)
	}
	if o.SlowCall > 0 {
		slow := observe.NewSlow(log, o.SlowCall)
		chain, flush = append(chain, slow.Intercept), append(flush, slow.Flush)
	}
	return chain, flush
}
