package server

import (
	"slices"

	"github.com/kindred-db/kindred/internal/server/console"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// routes lists what a client port serves beyond Google's RPCs.
func (s *Server) routes() []transport.HTTPRoute {
	return slices.Concat(
		s.bulkRoutes(),
		[]transport.HTTPRoute{s.changesRoute()},
		console.Routes(),
		s.indexRoutes(),
		s.monitorRoutes(),
		s.leaveRoutes(),
		profileRoutes(),
		s.settingsRoutes(),
		s.sweepRoutes(),
		s.tokenRoutes(),
		s.upgradeRoutes(),
	)
}
