package placement

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
)

const (
	// PinTime is how long a pin lasts after it was last renewed.
	PinTime = time.Hour
	// A pin is made, or renewed, once a third of that has passed.
	renewAfter = PinTime / 3

	// Pins of the whole cluster are counted apart, so that no project's exports can stop a backup.
	maxClusterPins   = 100
	maxPinsOfProject = 10
	maxProjectPins   = 1000
)

// Pin keeps the versions that a long read at a time needs, until a while after it was last renewed.
type Pin struct {
	At      hlc.Timestamp `json:"At"`
	Renewed hlc.Timestamp `json:"Renewed"`
	// Project is the only one whose versions are kept, or empty for all.
	Project string `json:"Project,omitempty"`
	// Feed says that a change feed made it. Such pins are counted apart.
	Feed bool `json:"Feed,omitzero"`
}

// Lapsed reports whether the pin keeps nothing any more.
func (p Pin) Lapsed(now hlc.Timestamp) bool { return p.Renewed.Add(PinTime) < now }

func (p Pin) sameAs(other Pin) bool {
	return p.At == other.At && p.Project == other.Project && p.Feed == other.Feed
}

// NeedsPin reports whether a pin is worth a change of the catalog: its read time is not recent, nor lately pinned.
func (c *Catalog) NeedsPin(pin Pin) bool {
	now := pin.Renewed
	fresh := func(p Pin) bool { return p.sameAs(pin) && now < p.Renewed.Add(renewAfter) }
	return pin.At <= now.Add(-min(renewAfter, c.Settings.History.Duration()/3)) && !slices.ContainsFunc(c.Pins, fresh)
}

// Pinned reports whether a pin keeps just that time of a project or, for "", of all.
func (c *Catalog) Pinned(project string, at, now hlc.Timestamp) bool {
	return slices.ContainsFunc(c.Pins, func(p Pin) bool { return p.sameAs(Pin{At: at, Project: project}) && !p.Lapsed(now) })
}

// AddPin makes or renews a pin, and forgets those that have lapsed.
func (c *Catalog) AddPin(pin Pin) error {
	c.Pins = slices.DeleteFunc(c.Pins, func(p Pin) bool { return p.sameAs(pin) || p.Lapsed(pin.Renewed) })
	alike := slices.DeleteFunc(slices.Clone(c.Pins), func(p Pin) bool { return p.Feed != pin.Feed })
	if err := checkRoomForPin(alike, pin.Project); err != nil {
		return err
	}
	c.Pins = append(c.Pins, pin)
	return nil
}

func checkRoomForPin(pins []Pin, project string) error {
	count := map[string]int{}
	for _, p := range pins {
		count[p.Project]++
	}
	switch {
	case project == "" && count[""] >= maxClusterPins:
		return dberr.New(dberr.Exhausted, "%d long backups are running already", maxClusterPins)
	case project != "" && count[project] >= maxPinsOfProject:
		return dberr.New(dberr.Exhausted, "%d long exports of this project are running already", maxPinsOfProject)
	case project != "" && len(pins)-count[""] >= maxProjectPins:
		return dberr.New(dberr.Exhausted, "%d long exports are running already", maxProjectPins)
	}
	return nil
}
