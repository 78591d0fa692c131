package server

import (
	"net/http"

	"github.com/kindred-db/kindred/internal/api"
	"github.com/kindred-db/kindred/internal/fault"
	"github.com/kindred-db/kindred/internal/service"
	"github.com/kindred-db/kindred/placement"
)

// SettingsPath is where the cluster's settings are read with GET and changed with PATCH.
const SettingsPath = "/kindred/v1/settings"

// SettingsChange names the settings to change, and leaves the rest.
type SettingsChange struct {
	Mode           *placement.Mode `json:",omitempty"`
	CommitRate     *float64        `json:",omitempty"`
	CommitBurst    *int            `json:",omitempty"`
	RequireIndexes *bool           `json:",omitempty"`
}

func init() {
	features = append(features, func(s *Server, c *api.Config) {
		c.HTTP = append(c.HTTP,
			api.JSONRoute(api.Route{Name: "GetSettings", Access: api.Read}, "GET "+SettingsPath, s.settings),
			api.JSONRoute(api.Route{Name: "ChangeSettings", Access: api.Admin}, "PATCH "+SettingsPath, s.changeSettings))
	})
}

func (s *Server) settings(*http.Request, struct{}) (placement.Settings, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return placement.Settings{}, service.ErrNoCluster
	}
	return catalog.Settings, nil
}

func (s *Server) changeSettings(r *http.Request, change SettingsChange) (placement.Settings, error) {
	catalog, err := s.Node.Cluster.Update(r.Context(), func(c *placement.Catalog) error {
		assign(&c.Settings.Mode, change.Mode)
		assign(&c.Settings.CommitRate, change.CommitRate)
		assign(&c.Settings.CommitBurst, change.CommitBurst)
		assign(&c.Settings.RequireIndexes, change.RequireIndexes)
		if err := c.Settings.Validate(); err != nil {
			return fault.Invalidf("%v", err)
		}
		return nil
	})
	if err != nil {
		return placement.Settings{}, err
	}
	return catalog.Settings, s.Node.Cluster.Spread(r.Context(), catalog)
}

func assign[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}
