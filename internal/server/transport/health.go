package transport

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

const healthPoll = 250 * time.Millisecond

var errStopping = dberr.New(dberr.Unavailable, "the node is stopping")

func (s *Server) ready() error {
	if s.closing.Err() != nil {
		return errStopping
	}
	return s.config.Ready()
}

func (s *Server) healthRoutes() []HTTPRoute {
	alive := func(w http.ResponseWriter, _ *http.Request) error { return writeText(w, http.StatusOK, "Ok") }
	ready := func(w http.ResponseWriter, r *http.Request) error {
		if err := s.ready(); err != nil {
			return writeText(w, http.StatusServiceUnavailable, fmt.Sprintf("Not ready: %v", err))
		}
		return alive(w, r)
	}
	return []HTTPRoute{
		// Launchers of Google's emulator start work as soon as this answers 200.
		{Route: Route{"root", Public}, Pattern: "GET /{$}", Handle: ready},
		{Route: Route{"healthz", Public}, Pattern: "GET /healthz", Handle: alive},
		{Route: Route{"readyz", Public}, Pattern: "GET /readyz", Handle: ready},
	}
}

func writeText(w http.ResponseWriter, code int, line string) error {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, err := io.WriteString(w, line+"\n")
	return err
}

// health is readiness, for the whole server or for Datastore by name.
func (s *Server) health(service string) *healthpb.HealthCheckResponse {
	status := healthpb.HealthCheckResponse_SERVING
	if service != "" && service != datastorepb.Datastore_ServiceDesc.ServiceName {
		status = healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	} else if s.ready() != nil {
		status = healthpb.HealthCheckResponse_NOT_SERVING
	}
	return &healthpb.HealthCheckResponse{Status: status}
}

func (s *Server) checkHealth(_ context.Context, r *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	health := s.health(r.GetService())
	if health.GetStatus() == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, dberr.New(dberr.NotFound, "unknown service %q", r.GetService())
	}
	return health, nil
}

func (s *Server) listHealth(context.Context, *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	health := s.health("")
	return &healthpb.HealthListResponse{Statuses: map[string]*healthpb.HealthCheckResponse{
		"": health, datastorepb.Datastore_ServiceDesc.ServiceName: health,
	}}, nil
}

// watchHealth ends when the server begins to close, which would otherwise wait for it.
func (s *Server) watchHealth(_ any, stream grpc.ServerStream) error {
	var request healthpb.HealthCheckRequest
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	poll := time.NewTicker(healthPoll)
	defer poll.Stop()
	last := healthpb.HealthCheckResponse_UNKNOWN
	for {
		if health := s.health(request.GetService()); health.GetStatus() != last {
			last = health.GetStatus()
			if err := stream.SendMsg(health); err != nil {
				return err
			}
		}
		select {
		case <-poll.C:
		case <-s.closing.Done():
			return errStopping
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}
