//go:build !cgo

package server

// outsideHeap is the memory that Go does not see. Without cgo, Pebble uses Go's heap.
const outsideHeap = 0
