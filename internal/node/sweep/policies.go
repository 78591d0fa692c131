package sweep

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/placement"
)

// Due counts the entities that a policy, if it were set, would delete at once.
func (e *Expirer) Due(ctx context.Context, policy placement.TTLPolicy) (int64, error) {
	if err := policy.Validate(); err != nil {
		return 0, err
	}
	under, err := e.permits.take(ctx)
	if err != nil {
		return 0, err
	}
	now, agreed := agreedTime(under.walls, len(under.catalog.Nodes))
	if !agreed {
		return 0, errClocksDisagree
	}
	return e.config.Service.CountDated(ctx, policy.Kind, policy.Property, now.Add(wallMargin+e.config.Ahead("")-policy.Offset()))
}

// Set returns once a policy is in force, and any other that its kind had can delete nothing more.
func (e *Expirer) Set(ctx context.Context, policy placement.TTLPolicy) error {
	replaced := false
	catalog, err := e.config.Member.Update(ctx, func(c *placement.Catalog) error {
		_, replaced = c.TTLOf(policy.Kind)
		return c.SetTTL(policy)
	})
	switch {
	case err != nil:
		return err
	case replaced:
		return e.permits.outlast(ctx, catalog)
	}
	return e.config.Member.Spread(ctx, catalog)
}

// Remove returns a kind's policy once that can delete nothing more.
func (e *Expirer) Remove(ctx context.Context, kind string) (removed placement.TTLPolicy, err error) {
	found := false
	catalog, err := e.config.Member.Update(ctx, func(c *placement.Catalog) error {
		if removed, found = c.TTLOf(kind); !found {
			return placement.ErrUnchanged
		}
		c.RemoveTTL(kind)
		return nil
	})
	// It waits even if there is none, since a removal that was interrupted has not.
	if err == nil {
		err = e.permits.outlast(ctx, catalog)
	}
	if err == nil && !found {
		err = dberr.New(dberr.NotFound, "the kind %.100q has no TTL policy; `kindred ttl list` shows those that do", kind)
	}
	return removed, err
}
