package placement

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup"
)

// Reset asks every node to erase one project's data or, if Project is empty, all data.
type Reset struct {
	Version uint64 `json:"Version"`
	Project string `json:"Project,omitempty"`
}

// Erase orders a reset under a new epoch. The catalog keeps only the latest one,
// so every node must have adopted the one before. That limits it to clusters in one process.
func (c *Catalog) Erase(project string, now hlc.Timestamp) {
	c.BreakFeeds(project, now)
	c.Reset = &Reset{c.Version, project}
	if project == "" {
		c.Restoring = ""
	}
	for i := range c.Slots {
		if i != raftgroup.SystemSlot {
			c.Slots[i].Epoch = c.Version
		}
	}
}
