package server

import (
	"github.com/kindred-db/kindred/internal/api"
	"github.com/kindred-db/kindred/internal/console"
)

func init() {
	features = append(features, func(_ *Server, c *api.Config) { c.HTTP = append(c.HTTP, console.Routes()...) })
}
