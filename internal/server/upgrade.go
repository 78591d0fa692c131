package server

import (
	"context"

	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

func (s *Server) upgradeRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{withinCallTime(answer("FinishUpgrade", transport.Admin, "POST "+opsapi.FinishUpgradePath, s.finishUpgrade))}
}

func (s *Server) finishUpgrade(ctx context.Context) (change opsapi.LevelChange, err error) {
	member, err := s.Node.Cluster.Member()
	if err == nil {
		change.From, change.To, err = member.RaiseLevel(ctx)
	}
	return change, err
}
