package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
)

const (
	maxRunningDeletions = 16
	// endedDeletions is how many are remembered, for whoever was watching.
	endedDeletions = 16
	// MaxDeletionQuery bounds the bytes of a deletion's query, which every node keeps in its catalog.
	MaxDeletionQuery = 16 << 10
)

// DeletionState says whether a bulk deletion has ended, and how.
type DeletionState string

// The states. A deletion fails only if its query is refused as invalid, as a later version might do.
const (
	DeletionRunning   DeletionState = "RUNNING"
	DeletionDone      DeletionState = "DONE"
	DeletionCancelled DeletionState = "CANCELLED"
	DeletionFailed    DeletionState = "FAILED"
)

// Deletion is a bulk deletion: of the entities that a query finds, those not written since a time.
type Deletion struct {
	// ID is the version of the catalog that began it.
	ID    uint64        `json:"ID"`
	State DeletionState `json:"State"`
	At    hlc.Timestamp `json:"At"`
	// Expected is how many entities the query found at that time.
	Expected int64 `json:"Expected"`
	// Deleted may miss the last moments' work of a node that died.
	Deleted int64 `json:"Deleted"`
	// Query is a RunQueryRequest in wire form, and Cursor is where it goes on.
	// Both name data that is to go, so they are dropped at the end.
	Query  []byte `json:"Query,omitempty"`
	Cursor []byte `json:"Cursor,omitempty"`
}

// Running reports whether the deletion has yet to end.
func (d Deletion) Running() bool { return d.State == DeletionRunning }

// End puts the deletion in a final state.
func (d *Deletion) End(state DeletionState) { d.State, d.Query, d.Cursor = state, nil, nil }

// Deletion returns the deletion that has an ID, or nil.
func (c *Catalog) Deletion(id uint64) *Deletion {
	if i := slices.IndexFunc(c.Deletions, func(d Deletion) bool { return d.ID == id }); i >= 0 {
		return &c.Deletions[i]
	}
	return nil
}

// BeginDeletion adds a deletion under the catalog's version, and forgets the oldest of those that have ended.
func (c *Catalog) BeginDeletion(d Deletion) error {
	ended := len(slices.DeleteFunc(slices.Clone(c.Deletions), Deletion.Running))
	if len(c.Deletions)-ended >= maxRunningDeletions {
		return dberr.New(dberr.Exhausted, "%d bulk deletions are running already", maxRunningDeletions)
	}
	c.Deletions = slices.DeleteFunc(c.Deletions, func(d Deletion) bool {
		if d.Running() || ended <= endedDeletions {
			return false
		}
		ended--
		return true
	})
	d.ID, d.State = c.Version, DeletionRunning
	c.Deletions = append(c.Deletions, d)
	return nil
}
