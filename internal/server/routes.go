package server

import "github.com/kindred-db/kindred/internal/api"

// features add to a client port what goes beyond Datastore's RPCs. Each file adds its own.
var features []func(*Server, *api.Config)
