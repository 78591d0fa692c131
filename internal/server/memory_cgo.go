//go:build cgo

package server

// With cgo, Pebble allocates its cache and buffers from C, where Go does not see them.
const storeInHeap = false
