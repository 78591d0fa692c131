package server

import (
	"github.com/kindred-db/kindred/internal/server/console"
	"github.com/kindred-db/kindred/internal/server/transport"
)

func init() {
	features = append(features, func(_ *Server, c *transport.Config) { c.HTTP = append(c.HTTP, console.Routes()...) })
}
