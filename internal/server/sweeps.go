package server

import (
	"context"
	"net/http"
	"strconv"

	"github.com/kindred-db/kindred/internal/node/sweep"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// sweepRoute is a route that needs the node to have a cluster.
func sweepRoute[Request, Reply any](s *Server, name string, access transport.Access, pattern string, handle func(*sweep.Sweeps, *http.Request, Request) (Reply, error)) transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: name, Access: access}, pattern, func(r *http.Request, req Request) (reply Reply, err error) {
		if _, err := s.Node.Cluster.Member(); err != nil {
			return reply, err
		}
		return handle(s.Node.Sweeps, r, req)
	})
}

func (s *Server) sweepRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		answer("GetTTL", transport.Read, "GET "+opsapi.TTLPath, func(ctx context.Context) ([]opsapi.TTLStatus, error) { return s.Node.Indexes.ListTTL(ctx) }),
		sweepRoute(s, "CountExpired", transport.Admin, "POST "+opsapi.TTLDuePath, func(in *sweep.Sweeps, r *http.Request, policy placement.TTLPolicy) (opsapi.TTLDue, error) {
			due, err := in.TTL.Due(r.Context(), policy)
			return opsapi.TTLDue{Due: due}, err
		}),
		sweepRoute(s, "SetTTL", transport.Admin, "POST "+opsapi.TTLPath, func(in *sweep.Sweeps, r *http.Request, policy placement.TTLPolicy) (struct{}, error) {
			return struct{}{}, in.TTL.Set(r.Context(), policy)
		}),
		sweepRoute(s, "RemoveTTL", transport.Admin, "DELETE "+opsapi.TTLPath, func(in *sweep.Sweeps, r *http.Request, _ struct{}) (placement.TTLPolicy, error) {
			return in.TTL.Remove(r.Context(), r.URL.Query().Get("kind"))
		}),
		sweepRoute(s, "Purge", transport.Admin, "POST "+opsapi.PurgePath, func(in *sweep.Sweeps, r *http.Request, _ struct{}) (opsapi.PurgeStatus, error) {
			err := in.Purges.Begin(r.Context())
			return in.Purges.Status(r.Context()), err
		}),
		sweepRoute(s, "GetPurge", transport.Admin, "GET "+opsapi.PurgePath, func(in *sweep.Sweeps, r *http.Request, _ struct{}) (opsapi.PurgeStatus, error) {
			return in.Purges.Status(r.Context()), nil
		}),
		sweepRoute(s, "GetDeletions", transport.Admin, "GET "+opsapi.DeletionsPath, func(*sweep.Sweeps, *http.Request, struct{}) ([]placement.Deletion, error) {
			all := []placement.Deletion{}
			for _, d := range s.Node.Member.Catalog().Deletions {
				all = append(all, progressOf(d))
			}
			return all, nil
		}),
		sweepRoute(s, "CountDeletion", transport.Admin, "POST "+opsapi.DeletionCountPath, func(in *sweep.Sweeps, r *http.Request, order opsapi.DeletionOrder) (opsapi.DeletionCount, error) {
			return in.Deletions.Count(r.Context(), order)
		}),
		sweepRoute(s, "BeginDeletion", transport.Admin, "POST "+opsapi.DeletionsPath, func(in *sweep.Sweeps, r *http.Request, order opsapi.DeletionOrder) (placement.Deletion, error) {
			d, err := in.Deletions.Begin(r.Context(), order)
			return progressOf(d), err
		}),
		sweepRoute(s, "CancelDeletion", transport.Admin, "DELETE "+opsapi.DeletionsPath+"/{id}", func(in *sweep.Sweeps, r *http.Request, _ struct{}) (placement.Deletion, error) {
			id, err := strconv.ParseUint(r.PathValue("id"), 10, 64)
			if err != nil {
				return placement.Deletion{}, sweep.ErrNoDeletion
			}
			return in.Deletions.Cancel(r.Context(), id)
		}),
	}
}

// progressOf leaves out what only the nodes can read.
func progressOf(d placement.Deletion) placement.Deletion {
	d.Query, d.Cursor = nil, nil
	return d
}
