package txn

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

const (
	// A pin lasts as long as history does. It is made, or renewed, once a third of that has passed.
	renewAfter = historyTime / 3

	// Pins of the whole cluster are counted apart, so that no project's exports can stop a backup.
	maxClusterPins   = 100
	maxPinsOfProject = 10
	maxProjectPins   = 1000
)

// Hold keeps every node from collecting the versions that a read at a time needs, in one
// project or, for "", in all, for at least another half hour. It writes nothing while the time is recent.
func (c *Coordinator) Hold(ctx context.Context, project string, at hlc.Timestamp) error {
	now := c.Clock.Now()
	same := func(p placement.Pin) bool { return p.At == at && p.Project == project }
	fresh := func(p placement.Pin) bool { return same(p) && now < p.Renewed.Add(renewAfter) }
	if at > now.Add(-renewAfter) || slices.ContainsFunc(c.Cluster.Catalog().Pins, fresh) {
		return nil
	}
	_, err := c.Cluster.Update(ctx, func(catalog *placement.Catalog) error {
		if horizon := horizonOf(catalog.Pins, now); at < horizon.Of(entity.ProjectPrefix(project)) {
			return replica.ErrNoHistory
		}
		catalog.Pins = slices.DeleteFunc(catalog.Pins, func(p placement.Pin) bool { return same(p) || lapsed(p, now) })
		if err := checkRoomForPin(catalog.Pins, project); err != nil {
			return err
		}
		catalog.Pins = append(catalog.Pins, placement.Pin{At: at, Renewed: now, Project: project})
		return nil
	})
	return err
}

func checkRoomForPin(pins []placement.Pin, project string) error {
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

func lapsed(p placement.Pin, now hlc.Timestamp) bool { return p.Renewed.Add(historyTime) < now }

// horizon is the earliest time that anyone may still read at.
func (c *Coordinator) horizon() replica.Horizon {
	catalog := c.Cluster.Catalog()
	if catalog == nil {
		return replica.Horizon{}
	}
	return horizonOf(catalog.Pins, c.Clock.Now())
}

func horizonOf(pins []placement.Pin, now hlc.Timestamp) replica.Horizon {
	// A transaction that began at the limit may still be reading.
	h := replica.Horizon{All: now.Add(-historyTime - lifetime), Spared: map[string]hlc.Timestamp{}}
	for _, p := range pins {
		if p.Project == "" && !lapsed(p, now) {
			h.All = min(h.All, p.At)
		}
	}
	for _, p := range pins {
		if prefix := entity.ProjectPrefix(p.Project); !lapsed(p, now) && p.At < h.Of(prefix) {
			h.Spared[prefix] = p.At
		}
	}
	return h
}
