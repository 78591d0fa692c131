package server

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// LeavePath is where a node is drained or removed with POST, and its progress read with GET.
const LeavePath = "/kindred/v1/leave"

// LeaveRequest names a node, by an address or the start of its ID, and how it is to leave.
type LeaveRequest struct {
	Node   string
	How    placement.Departure `json:",omitempty"`
	DryRun bool                `json:",omitempty"`
}

// LeaveProgress is how far a node has come in leaving.
type LeaveProgress struct {
	// Leaving is false if that was called off. Seats counts those that have yet to move.
	Leaving bool
	Seats   int
}

func init() {
	features = append(features, func(s *Server, c *transport.Config) {
		c.HTTP = append(c.HTTP,
			transport.JSONRoute(transport.Route{Name: "Leave", Access: transport.Admin}, "POST "+LeavePath, s.leave),
			transport.JSONRoute(transport.Route{Name: "GetLeaveProgress", Access: transport.Read}, "GET "+LeavePath, s.leaveProgress))
	})
}

func (s *Server) leave(r *http.Request, req LeaveRequest) (placement.Leaving, error) {
	if s.Node.Cluster.Catalog() == nil {
		return placement.Leaving{}, service.ErrNoCluster
	}
	ctx, cancel := context.WithTimeout(r.Context(), 15*time.Second)
	defer cancel()
	return s.Node.Cluster.Leave(ctx, req.Node, req.How, req.DryRun)
}

func (s *Server) leaveProgress(_ *http.Request, req LeaveRequest) (LeaveProgress, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return LeaveProgress{}, service.ErrNoCluster
	}
	n, err := catalog.Find(req.Node)
	if err != nil {
		return LeaveProgress{}, err
	}
	return LeaveProgress{n.Leaving, catalog.SeatsOf(n.ID)}, nil
}
