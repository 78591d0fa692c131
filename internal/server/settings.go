package server

import (
	"net/http"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

func (s *Server) settingsRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		transport.JSONRoute(transport.Route{Name: "GetSettings", Access: transport.Read}, "GET "+opsapi.SettingsPath, s.settings),
		transport.JSONRoute(transport.Route{Name: "ChangeSettings", Access: transport.Admin}, "PATCH "+opsapi.SettingsPath, s.changeSettings),
	}
}

func (s *Server) settings(*http.Request, struct{}) (placement.Settings, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return placement.Settings{}, service.ErrNoCluster
	}
	return catalog.Settings, nil
}

func (s *Server) changeSettings(r *http.Request, change opsapi.SettingsChange) (placement.Settings, error) {
	catalog, err := s.Node.Cluster.Update(r.Context(), func(c *placement.Catalog) error {
		assign(&c.Settings.Mode, change.Mode)
		assign(&c.Settings.CommitRate, change.CommitRate)
		assign(&c.Settings.CommitBurst, change.CommitBurst)
		assign(&c.Settings.RequireIndexes, change.RequireIndexes)
		if err := c.Settings.Validate(); err != nil {
			return dberr.Invalidf("%v", err)
		}
		return nil
	})
	if err != nil {
		return placement.Settings{}, err
	}
	return catalog.Settings, s.Node.Member.Spread(r.Context(), catalog)
}

func assign[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}
