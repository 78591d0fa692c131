package server

import "github.com/kindred-db/kindred/internal/server/transport"

// features add to a client port what goes beyond Datastore's RPCs. Each file adds its own.
var features []func(*Server, *transport.Config)
