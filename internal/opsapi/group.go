package opsapi

import (
	"time"

	"github.com/kindred-db/kindred/raftgroup"
)

// Group is one entity group, as its replicas describe it.
type Group struct {
	// Key is the root's, in GQL.
	Key  string `json:"Key"`
	Slot int    `json:"Slot"`
	// Term is the highest that any replica is in. Leader is nil if none knows who leads it.
	Term   uint64    `json:"Term"`
	Leader *NodeName `json:"Leader"`
	// Written is the time of the last commit that changed an entity.
	Written time.Time `json:"Written,omitzero"`
	// Allowance is nil if the cluster has no ceiling.
	Allowance *Allowance     `json:"Allowance"`
	Replicas  []GroupReplica `json:"Replicas"`
}

// Allowance says how many Commits the group would take at once, of a Burst that refills at PerSecond.
type Allowance struct {
	Commits   float64 `json:"Commits"`
	Burst     int     `json:"Burst"`
	PerSecond float64 `json:"PerSecond"`
}

// GroupReplica is one seat's part of a Group. If its node did not answer, only the name and seat are set.
type GroupReplica struct {
	NodeName
	Seat    raftgroup.Seat     `json:"Seat"`
	Up      bool               `json:"Up"`
	Awake   bool               `json:"Awake"`
	Term    uint64             `json:"Term"`
	Last    raftgroup.Position `json:"Last"`
	Applied raftgroup.Position `json:"Applied"`
}

// HotGroup is a group's trouble over the last hotspot.Minutes. The counts are never too high.
type HotGroup struct {
	Key string `json:"Key"`
	// Delayed commits waited for the ceiling, and Refused ones waited in vain.
	Delayed   int64      `json:"Delayed"`
	Refused   int64      `json:"Refused"`
	Conflicts int64      `json:"Conflicts"`
	Allowance *Allowance `json:"Allowance"`
}

// MaxTop is the most groups that TopPath lists, and the most waits that WaitsPath does.
const MaxTop = 100
