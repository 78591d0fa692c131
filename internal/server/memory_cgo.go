//go:build cgo

package server

import "github.com/kindred-db/kindred/internal/kv"

// outsideHeap is the memory that Go does not see. With cgo, Pebble allocates from C.
const outsideHeap = kv.DefaultMemory
