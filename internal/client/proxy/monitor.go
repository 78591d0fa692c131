package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/lograte"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// failureLines is how many different failures are logged in a period.
const failureLines = 30

// applicationsOwn are the answers that say nothing of the proxy or the cluster. They are counted, and not logged.
var applicationsOwn = []dberr.Kind{dberr.Invalid, dberr.NotFound, dberr.Exists, dberr.Aborted, dberr.Canceled}

// monitor counts the proxy's calls, and logs why they fail.
type monitor struct {
	metrics  http.Handler
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	resends  prometheus.Counter
	failures *lograte.Limiter
}

func newMonitor(p *Proxy) *monitor {
	m := &monitor{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "kindred_proxy_requests_total", Help: "RPCs answered, over gRPC or HTTP."}, []string{"method", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kindred_proxy_request_duration_seconds", Help: "Time to answer an RPC, with all its attempts.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 17),
		}, []string{"method"}),
		resends:  prometheus.NewCounter(prometheus.CounterOpts{Name: "kindred_proxy_resends_total", Help: "Attempts that followed a failed one."}),
		failures: lograte.New(p.log, slog.LevelWarn, "a call failed", failureLines),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.seconds, m.resends, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(readiness{p})
	m.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

// readiness collects the gauges of a proxy, whose nodes come and go.
type readiness struct{ p *Proxy }

var (
	proxyReady = prometheus.NewDesc("kindred_proxy_ready", "1 if the proxy has a node to use.", nil, nil)
	nodeReady  = prometheus.NewDesc("kindred_proxy_node_ready", "1 if the proxy can use the node.", []string{"node"}, nil)
)

// Describe implements prometheus.Collector.
func (r readiness) Describe(out chan<- *prometheus.Desc) {
	out <- proxyReady
	out <- nodeReady
}

// Collect implements prometheus.Collector.
func (r readiness) Collect(out chan<- prometheus.Metric) {
	flag := func(desc *prometheus.Desc, failure error, labels ...string) {
		value := 1.0
		if failure != nil {
			value = 0
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag(proxyReady, r.p.Ready())
	for u := range r.p.upstreams {
		flag(nodeReady, r.p.choice.Load().unfit(u, u.state.Load()), u.target.Addr)
	}
}

func (m *monitor) route() transport.HTTPRoute {
	return transport.HandlerRoute(transport.Route{Name: "Metrics", Access: transport.Monitor}, "GET /metrics", m.metrics)
}

func (m *monitor) intercept(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if !call.Counted() {
		return next(ctx)
	}
	began := time.Now()
	err := next(ctx)
	code := codes.OK
	if err != nil {
		kind := dberr.From(err).Kind
		code = codes.Code(kind)
		if !slices.Contains(applicationsOwn, kind) {
			m.failures.Log(lograte.Event{Key: call.Name + code.String(), Attrs: func() []slog.Attr {
				return []slog.Attr{slog.String("method", call.Name), slog.String("code", code.String()), slog.String("cause", err.Error())}
			}})
		}
	}
	m.requests.WithLabelValues(call.Name, code.String()).Inc()
	m.seconds.WithLabelValues(call.Name).Observe(time.Since(began).Seconds())
	return err
}

// Monitoring serves /metrics and /readyz alone. Unlike the proxy's own port, it lends nobody the token.
func (p *Proxy) Monitoring() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", p.monitor.metrics)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.Ready(); err != nil {
			http.Error(w, "Not ready: "+err.Error(), http.StatusServiceUnavailable)
		}
	})
	return mux
}
