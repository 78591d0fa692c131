package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
)

// Break notes that a reset or a restore replaced data, so that no change feed may go on across it.
type Break struct {
	// Version is the catalog's, and At is about when it was made.
	Version uint64        `json:"Version"`
	At      hlc.Timestamp `json:"At"`
	// Project is empty for all.
	Project string `json:"Project,omitempty"`
}

// maxBreaks keeps the catalog small, however many projects a suite of tests resets.
const maxBreaks = 256

// BreakFeeds ends every position of a project or, for "", of all.
func (c *Catalog) BreakFeeds(project string, now hlc.Timestamp) {
	c.Breaks = slices.DeleteFunc(c.Breaks, func(b Break) bool { return project == "" || b.Project == project })
	c.Breaks = append(c.Breaks, Break{c.Version, now, project})
	if len(c.Breaks) > maxBreaks {
		// The two oldest become one of all projects. An open feed has passed both, since its positions are renewed.
		c.Breaks = c.Breaks[1:]
		c.Breaks[0].Project = ""
	}
}

// LastBreak returns the latest break in a project's changes or, for "", in any's, which is zero if there is none.
func (c *Catalog) LastBreak(project string) Break {
	for _, b := range slices.Backward(c.Breaks) {
		if project == "" || b.Project == "" || b.Project == project {
			return b
		}
	}
	return Break{}
}
