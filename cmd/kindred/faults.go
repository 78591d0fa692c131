//go:build faults

package main

import (
	"os"

	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/testkit/faultport"
)

// admitFaults hands the node's links and clock over to scripts/jepsen.
func admitFaults(config *node.Config) (err error) {
	config.Sched, config.Network, err = faultport.Wrap(os.Getenv(faultport.AddrVariable), config.Sched, config.Network)
	return err
}
