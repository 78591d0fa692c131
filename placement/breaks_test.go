package placement

import (
	"fmt"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
)

func TestNoBreakIsForgottenHoweverManyThereAre(t *testing.T) {
	c, broken := &Catalog{}, map[string]uint64{}
	for i := range 3 * maxBreaks {
		c.Version++
		project := fmt.Sprint("p", i%(2*maxBreaks))
		c.BreakFeeds(project, hlc.Timestamp(c.Version))
		broken[project] = c.Version
		if untouched := c.LastBreak("other"); i < maxBreaks && untouched.Version != 0 {
			t.Fatalf("a reset of %s ended the positions of another project", project)
		}
	}
	for project, version := range broken {
		if got := c.LastBreak(project).Version; got < version {
			t.Errorf("%s was reset at version %d, but its last break is at %d", project, version, got)
		}
	}
	if len(c.Breaks) > maxBreaks {
		t.Errorf("the catalog has %d breaks", len(c.Breaks))
	}
}

func TestFeedsLeaveExportsTheirPins(t *testing.T) {
	c := &Catalog{}
	for i := range maxPinsOfProject + 1 {
		if err := c.AddPin(Pin{At: hlc.Timestamp(i), Project: "p", Feed: true}); (err == nil) != (i < maxPinsOfProject) {
			t.Errorf("the pin of feed %d: %v", i, err)
		}
	}
	if err := c.AddPin(Pin{Project: "p"}); err != nil {
		t.Errorf("an export's pin: %v", err)
	}
}
