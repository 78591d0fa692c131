//go:build !faults

package main

import (
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

// shortestHistory is placement.ShortestRetention, except in the benchmark's build.
const shortestHistory = placement.Retention(6 * replica.Period)

// admitFaults does nothing: only a build with the faults tag has fault controls.
func admitFaults(*node.Config) error { return nil }
