//go:build faults

package main

import (
	"os"

	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/sabotage"
)

// admitFaults hands the node's links and clock over to scripts/jepsen.
func admitFaults(config *node.Config) (err error) {
	config.Sched, config.Network, err = sabotage.Wrap(os.Getenv(sabotage.AddrVariable), config.Sched, config.Network)
	return err
}
