package opsapi

import (
	"time"

	"github.com/kindred-db/kindred/placement"
)

// Cluster says which cluster a node belongs to, and where clients find its nodes.
type Cluster struct {
	ID    string     `json:"ID"`
	Nodes []NodeName `json:"Nodes"`
	// Self is the ID of the node that answers. Version rises whenever the nodes or the Layout may have changed.
	Self    string `json:"Self"`
	Version uint64 `json:"Version"`
}

// Layout says which nodes hold each slot.
type Layout struct {
	// Slots has the IDs of each one's nodes, its home first. The first slot is the cluster's own.
	Slots [][]string `json:"Slots"`
	// SlotsPerNamespace is zero unless namespaces are confined.
	SlotsPerNamespace int `json:"SlotsPerNamespace,omitzero"`
}

// Settings are those that a backup carries, and those of this cluster alone.
type Settings struct {
	placement.Settings
	ReadOnly bool `json:"ReadOnly"`
	// Factor is the replication factor, which SlotsResizing slots have yet to reach.
	Factor        int    `json:"Factor"`
	SlotsResizing int    `json:"SlotsResizing"`
	LeaderZone    string `json:"LeaderZone"`
}

// SettingsChange names the settings to change, and leaves the rest.
type SettingsChange struct {
	Mode           *placement.Mode        `json:"Mode,omitempty"`
	Concurrency    *placement.Concurrency `json:"Concurrency,omitempty"`
	CommitRate     *float64               `json:"CommitRate,omitempty"`
	CommitBurst    *int                   `json:"CommitBurst,omitempty"`
	RequireIndexes *bool                  `json:"RequireIndexes,omitempty"`
	History        *placement.Retention   `json:"History,omitempty"`
	ReadOnly       *bool                  `json:"ReadOnly,omitempty"`
	Factor         *int                   `json:"Factor,omitempty"`
	LeaderZone     *string                `json:"LeaderZone,omitempty"`
}

// LeaveRequest names a node, by an address or the start of its ID, and how it is to leave.
type LeaveRequest struct {
	Node   string              `json:"Node"`
	How    placement.Departure `json:"How,omitempty"`
	DryRun bool                `json:"DryRun,omitempty"`
}

// LeaveProgress is how far a node has come in leaving.
type LeaveProgress struct {
	// Leaving is false if that was called off. Seats counts those that have yet to move.
	Leaving bool `json:"Leaving"`
	Seats   int  `json:"Seats"`
}

// NewToken is the one answer that holds a token.
type NewToken struct {
	Name  string `json:"Name"`
	Token string `json:"Token"`
}

// Grant says what a new token is called, and what it may do.
type Grant struct {
	Name       string   `json:"Name"`
	Role       string   `json:"Role"`
	Projects   []string `json:"Projects,omitempty"`
	Namespaces []string `json:"Namespaces,omitempty"`
	// Expires is zero for a token that never does.
	Expires time.Time `json:"Expires,omitzero"`
}

// Rotation asks for a token's next secret.
type Rotation struct {
	// OverlapSeconds is how long the older secrets stay good, at most.
	OverlapSeconds uint32 `json:"OverlapSeconds"`
	// Expires is zero for a secret that lasts as long as the last was to.
	Expires time.Time `json:"Expires,omitzero"`
}
