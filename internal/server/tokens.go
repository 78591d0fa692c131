package server

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/server/auth"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// TokensPath is where tokens are made with POST, listed with GET and, by name below it, revoked with DELETE.
const TokensPath = "/kindred/v1/tokens"

// NewToken is the one answer that holds a token.
type NewToken struct{ Name, Token string }

func init() {
	features = append(features, func(s *Server, c *transport.Config) {
		c.HTTP = append(c.HTTP,
			transport.JSONRoute(auth.CreateRoute, "POST "+TokensPath, s.createToken),
			transport.JSONRoute(auth.ListRoute, "GET "+TokensPath, s.listTokens),
			transport.JSONRoute(auth.RevokeRoute, "DELETE "+TokensPath+"/{name}", s.revokeToken))
	})
}

func (s *Server) createToken(r *http.Request, grant auth.Grant) (NewToken, error) {
	if err := grant.Validate(); err != nil {
		return NewToken{}, err
	}
	secret, stored := auth.Mint(grant, time.Now())
	_, err := s.withTokens(r.Context(), func(c *placement.Catalog) error { return auth.Add(c, stored) })
	return NewToken{Name: grant.Name, Token: secret}, err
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
	return catalog, s.Node.Cluster.Spread(ctx, catalog)
}
