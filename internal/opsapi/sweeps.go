package opsapi

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/placement"
)

const (
	// TTLPath is where TTL policies are listed with GET, set with POST and, by the parameter kind, removed with DELETE.
	TTLPath = "/kindred/v1/ttl"
	// TTLDuePath counts, with POST, what a policy would delete at once.
	TTLDuePath = TTLPath + "/due"
	// DeletionsPath is where bulk deletions are listed with GET, begun with POST and, by ID below it, cancelled with DELETE.
	DeletionsPath = "/kindred/v1/deletions"
	// DeletionCountPath counts, with POST, what a bulk deletion would delete.
	DeletionCountPath = DeletionsPath + "/count"
	// PurgePath is where a purge is begun with POST, and the latest one followed with GET.
	PurgePath = "/kindred/v1/purge"
)

// TTLStatus describes a policy. It is IndexCreating while some node has yet to list the entities from before it.
type TTLStatus struct {
	placement.TTLPolicy
	State IndexState `json:"State"`
}

// TTLDue is how many entities a policy finds expired.
type TTLDue struct {
	Due int64 `json:"Due"`
}

// DeletionOrder names the entities of a bulk deletion, all in one namespace: a kind's, a query's, or all.
type DeletionOrder struct {
	Project        string `json:"Project"`
	Database       string `json:"Database"`
	Namespace      string `json:"Namespace"`
	Kind           string `json:"Kind,omitempty"`
	GQL            string `json:"GQL,omitempty"`
	WholeNamespace bool   `json:"WholeNamespace,omitempty"`
	// Counted, if set, is the count that the operator has confirmed. What was written after it is spared.
	Counted DeletionCount `json:"Counted,omitzero"`
}

// DeletionCount is how many entities an order named at an instant.
type DeletionCount struct {
	At       hlc.Timestamp `json:"At"`
	Entities int64         `json:"Entities"`
}

// PurgeStatus is how far the latest purge is. Its At is zero if there has been none.
type PurgeStatus struct {
	placement.Purge
	// Remains says what the purge last waited for.
	Remains string `json:"Remains,omitempty"`
	// Absent has the peer addresses of the members that it must wait for.
	Absent []string `json:"Absent,omitempty"`
}
