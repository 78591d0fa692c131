package server

import (
	"net/http"

	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/server/transport"
)

const (
	// IndexesPath is where composite indexes are listed with GET and declared with POST. DELETE takes an ID below it.
	IndexesPath = "/kindred/v1/indexes"
	// SuggestionsPath lists the indexes that queries have gone without.
	SuggestionsPath = IndexesPath + "/suggestions"
)

func init() {
	features = append(features, func(s *Server, c *transport.Config) {
		keeper := s.Node.Indexes
		c.HTTP = append(c.HTTP,
			transport.JSONRoute(transport.Route{Name: "GetIndexes", Access: transport.Read}, "GET "+IndexesPath,
				func(r *http.Request, _ struct{}) ([]indexer.Status, error) { return keeper.List(r.Context()) }),
			transport.JSONRoute(transport.Route{Name: "SuggestIndexes", Access: transport.Read}, "GET "+SuggestionsPath,
				func(r *http.Request, _ struct{}) ([]index.Definition, error) { return keeper.Suggestions(r.Context()) }),
			transport.JSONRoute(transport.Route{Name: "DeclareIndexes", Access: transport.Admin}, "POST "+IndexesPath,
				func(r *http.Request, wanted []index.Definition) ([]index.Definition, error) {
					return keeper.Declare(r.Context(), wanted...)
				}),
			transport.JSONRoute(transport.Route{Name: "DropIndex", Access: transport.Admin}, "DELETE "+IndexesPath+"/{id}",
				func(r *http.Request, _ struct{}) (index.Definition, error) {
					id, err := indexer.ParseID(r.PathValue("id"))
					if err != nil {
						return index.Definition{}, err
					}
					return keeper.Delete(r.Context(), id)
				}))
	})
}
