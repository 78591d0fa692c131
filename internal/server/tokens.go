package server

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/auth"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

func (s *Server) tokenRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		transport.JSONRoute(auth.CreateRoute, "POST "+opsapi.TokensPath, s.createToken),
		transport.JSONRoute(auth.ListRoute, "GET "+opsapi.TokensPath, s.listTokens),
		transport.JSONRoute(auth.RevokeRoute, "DELETE "+opsapi.TokensPath+"/{name}", s.revokeToken),
	}
}

func (s *Server) createToken(r *http.Request, grant opsapi.Grant) (opsapi.NewToken, error) {
	if err := auth.Validate(grant); err != nil {
		return opsapi.NewToken{}, err
	}
	secret, stored := auth.Mint(grant, time.Now())
	_, err := s.withTokens(r.Context(), func(c *placement.Catalog) error { return auth.Add(c, stored) })
	return opsapi.NewToken{Name: grant.Name, Token: secret}, err
}

func (s *Server) listTokens(r *http.Request, _ struct{}) ([]placement.Token, error) {
	catalog, err := s.withTokens(r.Context(), func(*placement.Catalog) error { return placement.ErrUnchanged })
	if err != nil {
		return nil, err
	}
	tokens := append([]placement.Token{}, catalog.Tokens...)
	for i := range tokens {
		tokens[i].Hash = nil
	}
	return tokens, nil
}

func (s *Server) revokeToken(r *http.Request, _ struct{}) (struct{}, error) {
	_, err := s.withTokens(r.Context(), func(c *placement.Catalog) error { return auth.Revoke(c, r.PathValue("name")) })
	return struct{}{}, err
}

// withTokens changes the catalog, and returns it once every live node holds its callers to it.
func (s *Server) withTokens(ctx context.Context, change func(*placement.Catalog) error) (*placement.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	defer cancel()
	catalog, err := s.Node.Cluster.Update(ctx, change)
	if err != nil {
		return nil, err
	}
	return catalog, s.Node.Member.Spread(ctx, catalog)
}
