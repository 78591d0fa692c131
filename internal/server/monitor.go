package server

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/monitor"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/query/gql"
)

// The operator's questions. Check is a POST, since it is heavy; the rest are GETs.
const (
	StatusPath = "/kindred/v1/status"
	// CaughtUpPath answers 200 if this node's replicas are fit for eventual reads, and otherwise 503.
	CaughtUpPath = "/kindred/v1/caught-up"
	// GroupPath takes the parameter key, a GQL literal that names its project.
	GroupPath = "/kindred/v1/group"
	// TopPath takes the parameter limit.
	TopPath = "/kindred/v1/top"
	// DatabasesPath lists the projects and databases that hold entities.
	DatabasesPath = "/kindred/v1/databases"
	CheckPath     = "/kindred/v1/check"
)

// MaxTop is the most groups that TopPath lists.
const MaxTop = 100

func init() {
	features = append(features, func(s *Server, c *transport.Config) {
		m := s.Node.Monitor
		registry := prometheus.NewRegistry()
		registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

		// Outermost, so that it also counts what the other interceptors refuse.
		c.Interceptors = append([]transport.Interceptor{s.countRequest}, c.Interceptors...)
		c.HTTP = append(c.HTTP,
			answer("Status", transport.Read, "GET "+StatusPath, m.Status),
			answer("CaughtUp", transport.Public, "GET "+CaughtUpPath, func(ctx context.Context) (struct{}, error) { return struct{}{}, m.CaughtUp(ctx) }),
			answer("Databases", transport.Read, "GET "+DatabasesPath, m.Databases),
			answer("Check", transport.Admin, "POST "+CheckPath, m.Check),
			transport.JSONRoute(transport.Route{Name: "Group", Access: transport.Read}, "GET "+GroupPath, s.group),
			transport.JSONRoute(transport.Route{Name: "Top", Access: transport.Read}, "GET "+TopPath, s.top),
			transport.HTTPRoute{Route: transport.Route{Name: "Metrics", Access: transport.Read}, Pattern: "GET /metrics", Handle: func(w http.ResponseWriter, r *http.Request) error {
				metrics.ServeHTTP(w, r)
				return nil
			}})
	})
}

// answer makes a route of a question that has no parameters.
func answer[Reply any](name string, access transport.Access, pattern string, ask func(context.Context) (Reply, error)) transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: name, Access: access}, pattern, func(r *http.Request, _ struct{}) (Reply, error) { return ask(r.Context()) })
}

func (s *Server) countRequest(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if (call.Request == nil && !call.Refused) || call.Access == transport.Public {
		return next(ctx)
	}
	began := time.Now()
	err := next(ctx)
	s.Node.Monitor.Traffic.Count(call.Name, status.Code(err), time.Since(began))
	return err
}

func (s *Server) group(r *http.Request, _ struct{}) (monitor.Group, error) {
	named, err := gql.ParseKey(r.URL.Query().Get("key"), new(pb.PartitionId))
	if err != nil {
		return monitor.Group{}, err
	}
	id := named.GetPartitionId()
	partition, err := entity.NewPartition(id.GetProjectId(), id.GetDatabaseId(), id)
	if err != nil {
		return monitor.Group{}, err
	}
	key, err := partition.ReadKey(named)
	if err != nil {
		return monitor.Group{}, err
	}
	return s.Node.Monitor.Group(r.Context(), key)
}

func (s *Server) top(r *http.Request, _ struct{}) ([]monitor.HotGroup, error) {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), "10"))
	if err != nil || limit < 1 || limit > MaxTop {
		return nil, dberr.Invalidf("the limit must be a number from 1 to %d", MaxTop)
	}
	return s.Node.Monitor.Top(r.Context(), limit)
}
