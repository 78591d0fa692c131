package raftgroup

import "sync/atomic"

// Counters say what a host has done since it started.
type Counters struct {
	// Awake is the number of groups in memory now.
	Awake atomic.Int64
	// Wakes counts the times that a group was given a raft node.
	Wakes atomic.Int64
	// Campaigns counts the times that a seat stood for election.
	Campaigns atomic.Int64
	Syncs     atomic.Int64
	// Throttled counts the proposals that found no turn.
	Throttled atomic.Int64
	// Installs counts the snapshots received.
	Installs atomic.Int64
}
