package server

import (
	"net/http"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// Abandon ends the transactions, imports and exports that this node runs in a project or, for "", in any.
func (s *Server) Abandon(project string) {
	s.Node.Coordinator.Transactions.Abandon(project)
	s.admin.Interrupt(project)
}

// refuseControls is the Controls of a node that keeps real data. It explains what a bare 404 would not.
func refuseControls(_ *Server, c *transport.Config) {
	for _, pattern := range []string{"POST /reset", "POST /shutdown", "POST /_ah/admin/quit", opsapi.ControlsPath} {
		c.HTTP = append(c.HTTP, transport.HTTPRoute{
			Route: transport.Route{Name: "RefuseControl", Access: transport.Admin}, Pattern: pattern,
			Handle: func(http.ResponseWriter, *http.Request) error {
				return dberr.New(dberr.Denied, "kindred serve has no reset, shutdown or test controls; run kindred emulator or kindred dev for those")
			},
		})
	}
}
