package service

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// RecordBackup notes a whole backup of this cluster, unless a later one is known.
func (s *Service) RecordBackup(ctx context.Context, whole opsapi.WholeBackup) error {
	if err := s.opened(ctx); err != nil {
		return err
	}
	at := hlc.FromTime(whole.At)
	return s.changeEverywhere(ctx, func(c *placement.Catalog) error {
		switch {
		case whole.Cluster != c.Cluster.String():
			return dberr.Invalidf("the backup is of the cluster %.100s, and this is %s", whole.Cluster, c.Cluster)
		case at > s.Clock.Now().Add(time.Minute): // It would silence the alert until then.
			return dberr.Invalidf("the backup's time, %s, is in the future", whole.At.Format(time.RFC3339))
		case at <= c.BackedUp:
			return placement.ErrUnchanged
		}
		c.BackedUp = at
		return nil
	})
}
