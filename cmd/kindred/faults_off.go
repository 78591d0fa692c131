//go:build !faults

package main

import (
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/placement"
)

const shortestHistory = placement.ShortestRetention

// admitFaults does nothing: only a build with the faults tag has fault controls.
func admitFaults(*node.Config) error { return nil }
