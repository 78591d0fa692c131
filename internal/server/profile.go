package server

import (
	"net/http"
	"net/http/pprof"

	"github.com/kindred-db/kindred/internal/server/transport"
)

// profileRoutes serves Go's profiles, for go tool pprof. The command line is left out, since it may hold secrets.
func profileRoutes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		{
			Route: transport.Route{Name: "Profile", Access: transport.Admin}, Pattern: "GET /debug/pprof/{profile}",
			Handle: func(w http.ResponseWriter, r *http.Request) error {
				if name := r.PathValue("profile"); name == "profile" {
					pprof.Profile(w, r)
				} else {
					pprof.Handler(name).ServeHTTP(w, r)
				}
				return nil
			},
		},
	}
}
