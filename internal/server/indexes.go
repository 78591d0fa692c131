package server

import (
	"net/http"

	"github.com/kindred-db/kindred/internal/api"
	"github.com/kindred-db/kindred/internal/index"
	"github.com/kindred-db/kindred/internal/indexes"
)

const (
	// IndexesPath is where composite indexes are listed with GET and declared with POST. DELETE takes an ID below it.
	IndexesPath = "/kindred/v1/indexes"
	// SuggestionsPath lists the indexes that queries have gone without.
	SuggestionsPath = IndexesPath + "/suggestions"
)

func init() {
	features = append(features, func(s *Server, c *api.Config) {
		keeper := s.Node.Indexes
		c.HTTP = append(c.HTTP,
			api.JSONRoute(api.Route{Name: "GetIndexes", Access: api.Read}, "GET "+IndexesPath,
				func(r *http.Request, _ struct{}) ([]indexes.Status, error) { return keeper.List(r.Context()) }),
			api.JSONRoute(api.Route{Name: "SuggestIndexes", Access: api.Read}, "GET "+SuggestionsPath,
				func(r *http.Request, _ struct{}) ([]index.Definition, error) { return keeper.Suggestions(r.Context()) }),
			api.JSONRoute(api.Route{Name: "DeclareIndexes", Access: api.Admin}, "POST "+IndexesPath,
				func(r *http.Request, wanted []index.Definition) ([]index.Definition, error) {
					return keeper.Declare(r.Context(), wanted...)
				}),
			api.JSONRoute(api.Route{Name: "DropIndex", Access: api.Admin}, "DELETE "+IndexesPath+"/{id}",
				func(r *http.Request, _ struct{}) (index.Definition, error) {
					id, err := indexes.ParseID(r.PathValue("id"))
					if err != nil {
						return index.Definition{}, err
					}
					return keeper.Delete(r.Context(), id)
				}))
	})
}
