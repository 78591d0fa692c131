package txn

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/placement"
)

const (
	// A pin lasts as long as history does. It is made, or renewed, once a third of that has passed.
	renewAfter = historyTime / 3
	maxPins    = 100
)

// Hold keeps every node from collecting the versions that a read at a time needs,
// for at least another half hour. It writes nothing while the time is recent.
func (c *Coordinator) Hold(ctx context.Context, at hlc.Timestamp) error {
	now := c.Clock.Now()
	fresh := func(p placement.Pin) bool { return p.At == at && now < p.Renewed.Add(renewAfter) }
	if now < at.Add(renewAfter) || slices.ContainsFunc(c.Cluster.Catalog().Pins, fresh) {
		return nil
	}
	_, err := c.Cluster.Update(ctx, func(catalog *placement.Catalog) error {
		catalog.Pins = slices.DeleteFunc(catalog.Pins, func(p placement.Pin) bool { return p.At == at || lapsed(p, now) })
		if len(catalog.Pins) == maxPins {
			return dberr.New(dberr.Exhausted, "%d long exports and backups are running already", maxPins)
		}
		catalog.Pins = append(catalog.Pins, placement.Pin{At: at, Renewed: now})
		return nil
	})
	return err
}

func lapsed(p placement.Pin, now hlc.Timestamp) bool { return p.Renewed.Add(historyTime) < now }

// horizon is the earliest time that anyone may still read at.
func (c *Coordinator) horizon() hlc.Timestamp {
	now, catalog := c.Clock.Now(), c.Cluster.Catalog()
	if catalog == nil {
		return 0
	}
	horizon := now.Add(-historyTime - lifetime) // A transaction that began at the limit may still be reading.
	for _, p := range catalog.Pins {
		if !lapsed(p, now) {
			horizon = min(horizon, p.At)
		}
	}
	return horizon
}
