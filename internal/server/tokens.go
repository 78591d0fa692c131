package server

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/auth"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

func (s *Server) tokenRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		transport.JSONRoute(auth.CreateRoute, "POST "+opsapi.TokensPath, s.createToken),
		transport.JSONRoute(auth.ListRoute, "GET "+opsapi.TokensPath, s.listTokens),
		transport.JSONRoute(auth.RotateRoute, "POST "+opsapi.TokensPath+"/{name}"+opsapi.RotatePath, s.rotateToken),
		transport.JSONRoute(auth.RevokeRoute, "DELETE "+opsapi.TokensPath+"/{name}", s.revokeToken),
	}
}

func (s *Server) createToken(r *http.Request, grant opsapi.Grant) (opsapi.NewToken, error) {
	if err := auth.Validate(grant); err != nil {
		return opsapi.NewToken{}, err
	}
	now := time.Now()
	text, secret, err := auth.NewSecret(grant.Expires, now)
	if err == nil {
		_, err = s.withTokens(r.Context(), func(c *placement.Catalog) error { return auth.Add(c, auth.NewToken(grant, secret, now)) })
	}
	return opsapi.NewToken{Name: grant.Name, Token: text}, err
}

func (s *Server) rotateToken(r *http.Request, rotation opsapi.Rotation) (opsapi.NewToken, error) {
	name, overlap, now := r.PathValue("name"), time.Duration(rotation.OverlapSeconds)*time.Second, time.Now()
	text, secret, err := auth.NewSecret(rotation.Expires, now)
	if err == nil {
		_, err = s.withTokens(r.Context(), func(c *placement.Catalog) error { return auth.Rotate(c, name, secret, overlap, now) })
	}
	return opsapi.NewToken{Name: name, Token: text}, err
}

func (s *Server) listTokens(r *http.Request, _ struct{}) ([]placement.Token, error) {
	catalog, err := s.withTokens(r.Context(), func(*placement.Catalog) error { return placement.ErrUnchanged })
	if err != nil {
		return nil, err
	}
	tokens := append([]placement.Token{}, catalog.Tokens...)
	for i := range tokens {
		tokens[i].Hash, tokens[i].Retiring = nil, nil
		for _, secret := range catalog.Tokens[i].Retiring {
			if !secret.Expired(time.Now()) {
				tokens[i].Retiring = append(tokens[i].Retiring, placement.Secret{Expires: secret.Expires})
			}
		}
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

// keepReadersFromLocking stops a token that may not write from holding up those that may.
func keepReadersFromLocking(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if auth.OnlyReads(call.Caller) {
		ctx = service.WithoutLocks(ctx)
	}
	return next(ctx)
}
