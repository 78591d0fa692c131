package server

import (
	"net/http"

	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

func (s *Server) indexRoutes() []transport.HTTPRoute {
	keeper := s.Node.Indexes
	return []transport.HTTPRoute{
		transport.JSONRoute(transport.Route{Name: "GetIndexes", Access: transport.Read}, "GET "+opsapi.IndexesPath,
			func(r *http.Request, _ struct{}) ([]opsapi.IndexStatus, error) { return keeper.List(r.Context()) }),
		transport.JSONRoute(transport.Route{Name: "SuggestIndexes", Access: transport.Read}, "GET "+opsapi.SuggestionsPath,
			func(r *http.Request, _ struct{}) ([]index.Definition, error) { return keeper.Suggestions(r.Context()) }),
		transport.JSONRoute(transport.Route{Name: "DeclareIndexes", Access: transport.Admin}, "POST "+opsapi.IndexesPath,
			func(r *http.Request, wanted []index.Definition) ([]index.Definition, error) {
				return keeper.Declare(r.Context(), wanted...)
			}),
		transport.JSONRoute(transport.Route{Name: "DropIndex", Access: transport.Admin}, "DELETE "+opsapi.IndexesPath+"/{id}",
			func(r *http.Request, _ struct{}) (index.Definition, error) {
				id, err := indexer.ParseID(r.PathValue("id"))
				if err != nil {
					return index.Definition{}, err
				}
				return keeper.Delete(r.Context(), id)
			}),
	}
}
