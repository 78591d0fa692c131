//go:build !cgo

package server

// Without cgo, Pebble keeps its cache and buffers in Go's heap.
const storeInHeap = true
