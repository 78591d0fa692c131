package raftgroup

import (
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hotspot"
)

// Counters say what a host has done since it started.
type Counters struct {
	// Awake is the number of groups in memory now.
	Awake atomic.Int64
	// Wakes counts the times that a group was given a raft node.
	Wakes atomic.Int64
	// Campaigns counts the times that a seat stood for election.
	Campaigns atomic.Int64
	Syncs     atomic.Int64
	// Hot says which groups commits wait for, and lose in.
	Hot hotspot.Tally
	// Installs counts the state transfers received.
	Installs atomic.Int64
	// Copied counts the groups received for seats that this node was to fill.
	Copied atomic.Int64
}
