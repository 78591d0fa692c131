package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/query/gql"
)

func (s *Server) monitorRoutes() []transport.HTTPRoute {
	m := s.Node.Monitor
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	return []transport.HTTPRoute{
		answer("Cluster", transport.AnyToken, "GET "+opsapi.ClusterPath, s.cluster),
		answer("Layout", transport.AnyToken, "GET "+opsapi.LayoutPath, s.layout),
		answer("Status", transport.Monitor, "GET "+opsapi.StatusPath, m.Status),
		answer("CaughtUp", transport.Public, "GET "+opsapi.CaughtUpPath, func(ctx context.Context) (struct{}, error) { return struct{}{}, m.CaughtUp(ctx) }),
		answer("Databases", transport.Read, "GET "+opsapi.DatabasesPath, m.Databases),
		transport.JSONRoute(transport.Route{Name: "DatabasesOfProject", Access: transport.Read}, "GET "+opsapi.ProjectDatabasesPath("{project}"), s.databasesOfProject),
		answer("Check", transport.Admin, "POST "+opsapi.CheckPath, m.Check),
		transport.JSONRoute(transport.Route{Name: "Group", Access: transport.Read}, "GET "+opsapi.GroupPath, s.group),
		transport.JSONRoute(transport.Route{Name: "Top", Access: transport.Read}, "GET "+opsapi.TopPath, limited(m.Top)),
		transport.JSONRoute(transport.Route{Name: "Waits", Access: transport.Read}, "GET "+opsapi.WaitsPath, limited(m.Waits)),
		transport.HandlerRoute(transport.Route{Name: "Metrics", Access: transport.Monitor}, "GET /metrics", metrics),
	}
}

// answer makes a route of a question that has no parameters.
func answer[Reply any](name string, access transport.Access, pattern string, ask func(context.Context) (Reply, error)) transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: name, Access: access}, pattern, func(r *http.Request, _ struct{}) (Reply, error) { return ask(r.Context()) })
}

func (s *Server) countRequest(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if !call.Counted() {
		return next(ctx)
	}
	began := time.Now()
	err := next(ctx)
	s.Node.Monitor.Traffic.Count(call.Name, status.Code(err), time.Since(began))
	return err
}

func (s *Server) cluster(context.Context) (opsapi.Cluster, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return opsapi.Cluster{}, service.ErrNoCluster
	}
	cluster := opsapi.Cluster{ID: catalog.Cluster.String(), Self: s.Node.Endpoint.ID().String(), Version: catalog.Version}
	for _, node := range catalog.Nodes {
		cluster.Nodes = append(cluster.Nodes, opsapi.NodeName{ID: node.ID.String(), Addr: node.ClientAddr})
	}
	return cluster, nil
}

func (s *Server) layout(context.Context) (opsapi.Layout, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return opsapi.Layout{}, service.ErrNoCluster
	}
	slots := make([][]string, len(catalog.Slots))
	for i, slot := range catalog.Slots {
		for _, node := range slot.FromHome() {
			slots[i] = append(slots[i], node.String())
		}
	}
	return opsapi.Layout{Slots: slots, SlotsPerNamespace: catalog.Slots.PerNamespace()}, nil
}

func (s *Server) group(r *http.Request, _ struct{}) (opsapi.Group, error) {
	named, err := gql.ParseKey(r.URL.Query().Get("key"), new(pb.PartitionId))
	if err != nil {
		return opsapi.Group{}, err
	}
	id := named.GetPartitionId()
	partition, err := entity.NewPartition(id.GetProjectId(), id.GetDatabaseId(), id)
	if err != nil {
		return opsapi.Group{}, err
	}
	key, err := partition.ReadKey(named)
	if err != nil {
		return opsapi.Group{}, err
	}
	return s.Node.Monitor.Group(r.Context(), key)
}

func (s *Server) databasesOfProject(r *http.Request, _ struct{}) ([]opsapi.Database, error) {
	all, err := s.Node.Monitor.Databases(r.Context())
	return slices.DeleteFunc(all, func(d opsapi.Database) bool { return d.Project != r.PathValue("project") }), err
}

// limited makes a handler of a question whose one parameter is how many to list.
func limited[Reply any](ask func(context.Context, int) (Reply, error)) func(*http.Request, struct{}) (Reply, error) {
	return func(r *http.Request, _ struct{}) (none Reply, _ error) {
		limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), "10"))
		if err != nil || limit < 1 || limit > opsapi.MaxTop {
			return none, dberr.Invalidf("the limit must be a number from 1 to %d", opsapi.MaxTop)
		}
		return ask(r.Context(), limit)
	}
}
