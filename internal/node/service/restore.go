package service

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// From BeginRestore until FinishRestore or AbandonRestore, the cluster has only part of its data
// and none of its settings. So it refuses every data call but those of that restore.

// ErrRestoring is that refusal.
var ErrRestoring = &dberr.Error{Kind: dberr.Precondition, Reason: "RESTORE_UNFINISHED", Message: "a restore into this cluster has not finished, so data calls are refused; " +
	"if it has stopped, run `kindred restore` again with the same backup, or `kindred restore --abandon` to use the cluster as it is"}

type restoreKey struct{}

// WithinRestore returns a context for the calls that restore the named backup, if that restore is under way.
func (s *Service) WithinRestore(ctx context.Context, backup string) (context.Context, error) {
	ctx = asRestore(ctx)
	if err := s.opened(ctx); err != nil {
		return nil, err
	}
	if backup == "" || s.member.Catalog().Restoring != backup {
		return nil, dberr.New(dberr.Precondition, "this restore was abandoned, or another has taken its place")
	}
	return ctx, nil
}

func asRestore(ctx context.Context) context.Context {
	return context.WithValue(ctx, restoreKey{}, true)
}

func (s *Service) checkRestore(ctx context.Context) error {
	if s.member.Catalog().Restoring != "" && ctx.Value(restoreKey{}) == nil {
		return ErrRestoring
	}
	return nil
}

// BeginRestore readies the cluster for a backup's entities. It refuses one that
// has any, unless they come from an unfinished restore of the same backup.
func (s *Service) BeginRestore(ctx context.Context, of opsapi.Snapshot) error {
	if err := declareAll(new(placement.Catalog), of); err != nil {
		return err
	}
	if err := of.Settings.Validate(); err != nil || of.UnusedIDs >= entity.MaxCounter {
		return dberr.Invalidf("the backup's settings or ID state are out of range")
	}
	ctx = asRestore(ctx)
	now, err := s.Snapshot(ctx, opsapi.Selection{})
	if err != nil {
		return err
	}
	if s.member.Catalog().Restoring != of.Name() {
		if err := s.requireEmpty(ctx, opsapi.Scan{At: now.At}); err != nil {
			return err
		}
	}
	if err := s.changeEverywhere(ctx, func(c *placement.Catalog) error {
		if c.ReadOnly {
			return ErrReadOnly
		}
		c.Restoring = of.Name()
		c.BreakFeeds("", s.Clock.Now())
		return nil
	}); err != nil {
		return err
	}
	return s.member.RaiseIDFloor(ctx, of.UnusedIDs)
}

func (s *Service) requireEmpty(ctx context.Context, scan opsapi.Scan) error {
	for {
		page, err := s.Scan(ctx, scan)
		if err == nil && len(page.Rows) > 0 {
			err = dberr.New(dberr.Precondition, "the cluster already holds data, such as %s; restore into a new cluster", page.Rows[0].Key)
		}
		scan.From = page.Next
		if err != nil || len(page.Next) == 0 {
			return err
		}
	}
}

// FinishRestore gives the cluster a backup's settings and indexes. They come after
// the entities, so that one which was too large for an index is still restored.
func (s *Service) FinishRestore(ctx context.Context, of opsapi.Snapshot) error {
	if err := of.Settings.Validate(); err != nil {
		return dberr.Invalidf("%v", err)
	}
	return s.changeEverywhere(ctx, func(c *placement.Catalog) error {
		if c.Restoring != "" && c.Restoring != of.Name() {
			return dberr.New(dberr.Precondition, "another backup was restored into the cluster at the same time; start again with a new cluster")
		}
		c.Restoring = ""
		c.ChangeSettings(of.Settings, s.Clock.Now())
		return declareAll(c, of)
	})
}

// declareAll gives a catalog a backup's indexes and TTL policies.
func declareAll(c *placement.Catalog, of opsapi.Snapshot) error {
	for _, policy := range of.TTL {
		if err := c.SetTTL(policy); err != nil {
			return err
		}
	}
	return c.Indexes.Declare(of.Indexes...)
}

// AbandonRestore opens the cluster as an unfinished restore has left it. It deletes nothing: a cluster
// that was used despite such a restore, as format 1 allowed, may have the only copy of later writes.
func (s *Service) AbandonRestore(ctx context.Context) error {
	return s.changeEverywhere(ctx, func(c *placement.Catalog) error {
		if c.Restoring == "" {
			return dberr.New(dberr.Precondition, "the cluster has no unfinished restore")
		}
		c.Restoring = ""
		return nil
	})
}

// changeEverywhere returns once every live node acts on a change to the catalog.
func (s *Service) changeEverywhere(ctx context.Context, change func(*placement.Catalog) error) error {
	catalog, err := s.member.Update(ctx, change)
	if err != nil {
		return err
	}
	return s.member.Spread(ctx, catalog)
}
