//go:build faults

package main

import (
	"os"
	"time"

	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/testkit/faultport"
	"github.com/kindred-db/kindred/placement"
)

// shortestHistory lets a test cut history short.
const shortestHistory = placement.Retention(time.Second)

// admitFaults hands the node's links and clock over to scripts/jepsen.
func admitFaults(config *node.Config) (err error) {
	config.Sched, config.Network, err = faultport.Wrap(os.Getenv(faultport.AddrVariable), config.Sched, config.Network)
	return err
}
