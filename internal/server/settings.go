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

func (s *Server) settings(*http.Request, struct{}) (opsapi.Settings, error) {
	catalog := s.Node.Cluster.Catalog()
	if catalog == nil {
		return opsapi.Settings{}, service.ErrNoCluster
	}
	return settingsOf(catalog), nil
}

func (s *Server) changeSettings(r *http.Request, change opsapi.SettingsChange) (opsapi.Settings, error) {
	catalog, err := s.Node.Cluster.Update(r.Context(), func(c *placement.Catalog) error {
		mode := c.Settings.Mode
		assign(&mode, change.Mode)
		settings := c.Settings.InMode(mode, change.Concurrency)
		assign(&settings.CommitRate, change.CommitRate)
		assign(&settings.CommitBurst, change.CommitBurst)
		assign(&settings.RequireIndexes, change.RequireIndexes)
		assign(&settings.History, change.History)
		assign(&c.ReadOnly, change.ReadOnly)
		err := settings.Validate()
		if err == nil && change.History != nil {
			err = change.History.Check(placement.ShortestRetention)
		}
		if err != nil {
			return dberr.Invalidf("%v", err)
		}
		c.ChangeSettings(settings, s.Node.Clock.Now())
		if change.Factor != nil {
			err = c.SetFactor(*change.Factor)
		}
		if err == nil && change.LeaderZone != nil {
			err = c.SetLeaderZone(*change.LeaderZone)
		}
		return err
	})
	if err != nil {
		return opsapi.Settings{}, err
	}
	err = s.Node.Member.Spread(r.Context(), catalog)
	if err == nil && change.ReadOnly != nil && catalog.ReadOnly {
		err = s.Node.Service.AwaitLastWrite(r.Context(), catalog)
	}
	return settingsOf(catalog), err
}

func settingsOf(c *placement.Catalog) opsapi.Settings {
	return opsapi.Settings{Settings: c.Settings, ReadOnly: c.ReadOnly, Factor: c.Factor, SlotsResizing: c.Resizing(), LeaderZone: c.LeaderZone}
}

func assign[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}
