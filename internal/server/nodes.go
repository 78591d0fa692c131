package server

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

func (s *Server) leaveRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		transport.JSONRoute(transport.Route{Name: "Leave", Access: transport.Admin}, "POST "+opsapi.LeavePath, s.leave),
		transport.JSONRoute(transport.Route{Name: "GetLeaveProgress", Access: transport.Read}, "GET "+opsapi.LeavePath, s.leaveProgress),
	}
}

func (s *Server) leave(r *http.Request, req opsapi.LeaveRequest) (placement.Leaving, error) {
	if s.Node.Cluster.Catalog() == nil {
		return placement.Leaving{}, service.ErrNoCluster
	}
	ctx, cancel := context.WithTimeout(r.Context(), 15*time.Second)
	defer cancel()
	return s.Node.Cluster.Leave(ctx, req.Node, req.How, req.DryRun)
}

func (s *Server) leaveProgress(_ *http.Request, req opsapi.LeaveRequest) (opsapi.LeaveProgress, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return opsapi.LeaveProgress{}, service.ErrNoCluster
	}
	n, err := catalog.Find(req.Node)
	if err != nil {
		return opsapi.LeaveProgress{}, err
	}
	return opsapi.LeaveProgress{Leaving: n.Leaving, Seats: catalog.SeatsOf(n.ID)}, nil
}
