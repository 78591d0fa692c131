package txn

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

// History keeps old versions for long reads.
type History struct {
	clock    *hlc.Clock
	member   *placement.Member
	proposer *proposer
}

// Pin keeps every node from collecting the versions that a read time needs, in one project
// or, for "", in all, for at least another half hour. It writes nothing while the time is recent.
func (h *History) Pin(ctx context.Context, project string, at hlc.Timestamp) error {
	return h.pin(ctx, placement.Pin{At: at, Renewed: h.clock.Now(), Project: project})
}

// PinForFeed is Pin for a change feed, which any reader may open, and so must not use up the pins of exports.
func (h *History) PinForFeed(ctx context.Context, project string, at hlc.Timestamp) error {
	return h.pin(ctx, placement.Pin{At: at, Renewed: h.clock.Now(), Project: project, Feed: true})
}

func (h *History) pin(ctx context.Context, pin placement.Pin) error {
	if !h.member.Catalog().NeedsPin(pin) {
		return nil
	}
	_, err := h.member.Update(ctx, func(catalog *placement.Catalog) error {
		if horizon := horizonOf(catalog, pin.Renewed); pin.At < horizon.Of(entity.ProjectPrefix(pin.Project)) {
			return replica.ErrNoHistory
		}
		return catalog.AddPin(pin)
	})
	return err
}

// horizon is the earliest time that anyone may still read at.
func (h *History) horizon() replica.Horizon { return horizonOf(h.member.Catalog(), h.clock.Now()) }

func horizonOf(c *placement.Catalog, now hlc.Timestamp) replica.Horizon {
	// A transaction that began at the limit may still be reading.
	began := now.Add(-min(lifetime, c.Settings.History.Duration()))
	h := replica.Horizon{All: c.EarliestRead(began), Spared: map[string]hlc.Timestamp{}}
	for _, p := range c.Pins {
		if p.Project == "" && !p.Lapsed(now) {
			h.All = min(h.All, p.At)
		}
	}
	for _, p := range c.Pins {
		if prefix := entity.ProjectPrefix(p.Project); !p.Lapsed(now) && p.At < h.Of(prefix) {
			h.Spared[prefix] = p.At
		}
	}
	return h
}
