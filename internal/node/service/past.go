package service

import (
	"context"
	"errors"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

// checkPast refuses, in an operator's words, a time at which a project or, for "", the cluster cannot be read whole.
func (s *Service) checkPast(ctx context.Context, project string, at hlc.Timestamp) error {
	catalog, err := s.Cluster.Latest(ctx)
	if err != nil {
		return err
	}
	switch err := s.txn.Reader.CheckReadTime(ctx, at); {
	case dberr.Is(err, dberr.Invalid):
		return dberr.Invalidf("%s is in the future", at.RFC3339())
	case !errors.Is(err, replica.ErrNoHistory):
		if err != nil {
			return err
		}
	case at < catalog.Purge.At:
		return dberr.New(dberr.Precondition, "%s is too old: a purge gave up all history before %s", at.RFC3339(), catalog.Purge.At.RFC3339())
	case !catalog.Pinned(project, at, s.Clock.Now()): // Work that was interrupted has a pin, and may be run again.
		return dberr.New(dberr.Precondition, "%s is too old: with --history %v, the earliest time that can be read is %s",
			at.RFC3339(), catalog.Settings.History, catalog.EarliestRead(s.Clock.Now()).RFC3339())
	}
	return checkNotReplaced(catalog, project, at)
}

// checkNotReplaced refuses a time before a reset or a restore, at which there would seem to have been nothing.
func checkNotReplaced(catalog *placement.Catalog, project string, at hlc.Timestamp) error {
	if replaced := catalog.LastBreak(project).At; at < replaced {
		return dberr.New(dberr.Precondition, "%s is too old: the data was reset or restored at %s", at.RFC3339(), replaced.RFC3339())
	}
	return nil
}
