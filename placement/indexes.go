package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
)

// Indexes are the cluster's composite indexes. Each node builds them from its own data.
type Indexes struct {
	// Declared is in order of ID.
	Declared []index.Definition `json:"Declared,omitempty"`
	LastID   uint64             `json:"LastID,omitempty"`
	// Files has a digest of the index file that each node last started with.
	// Of the forgotten nodes that had the same file, only one need stay.
	Files map[peer.NodeID]string `json:"Files,omitempty"`
}

// Find returns the declared index that is the same as d, whatever d's ID.
func (x *Indexes) Find(d index.Definition) (index.Definition, bool) {
	if i := slices.IndexFunc(x.Declared, d.Equal); i >= 0 {
		return x.Declared[i], true
	}
	return index.Definition{}, false
}

// Declare adds those of the indexes that are neither declared nor built in, each under a new ID.
func (x *Indexes) Declare(wanted ...index.Definition) error {
	for _, d := range wanted {
		if d.HasVector() {
			d = d.WithVector(d.Vector)
		}
		if err := d.Validate(); err != nil {
			return err
		}
		if _, declared := x.Find(d); !declared && !d.BuiltIn() {
			x.LastID++
			d.ID = x.LastID
			x.Declared = append(x.Declared, d)
		}
	}
	size := 0
	for _, d := range x.Declared {
		size += d.Size()
	}
	if len(x.Declared) > index.MaxDefinitions || size > index.MaxDefinitionBytes {
		return dberr.New(dberr.Precondition, "a cluster may have %d composite indexes, whose names come to at most %d bytes; delete some first",
			index.MaxDefinitions, index.MaxDefinitionBytes)
	}
	return nil
}
