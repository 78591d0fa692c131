package service

import (
	"context"
	"fmt"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// Load commits a batch of an import or a restore: outside a transaction, free of
// the ceiling, and with the IDs in its keys reserved. A key may come more than once.
func (s *Service) Load(ctx context.Context, batch *pb.CommitRequest) error {
	partition, err := s.accept(ctx, batch.GetProjectId(), batch.GetDatabaseId(), nil)
	if err != nil {
		return err
	}
	mutations, err := s.checkMutations(partition, batch.GetMutations(), true)
	if err != nil {
		// Among millions, the reader needs to be told which.
		for _, m := range batch.GetMutations() {
			if _, err := s.checkMutations(partition, []*pb.Mutation{m}, true); err != nil {
				return fmt.Errorf("%.300s: %w", entity.EncodeKey(m.GetUpsert().GetKey()), err)
			}
		}
		return err
	}
	keys := make([]entity.Key, len(mutations))
	for i := range mutations {
		keys[i] = mutations[i].Key
	}
	if err := s.txn.ReserveImported(ctx, keys); err != nil {
		return err
	}
	_, err = s.txn.CommitFreely(ctx, mutations)
	return err
}

func restoreName(s opsapi.Snapshot) string { return fmt.Sprintf("%s@%d", s.Cluster, s.At) }

// BeginRestore readies the cluster for a backup's entities. It refuses one that
// holds any, unless they come from an unfinished restore of the same backup.
func (s *Service) BeginRestore(ctx context.Context, of opsapi.Snapshot) error {
	var indexes placement.Indexes
	if err := indexes.Declare(of.Indexes...); err != nil {
		return err
	}
	if err := of.Settings.Validate(); err != nil || of.UnusedIDs >= entity.MaxCounter {
		return dberr.Invalidf("the backup's settings or ID state are out of range")
	}
	now, err := s.Snapshot(ctx, opsapi.Selection{})
	if err != nil {
		return err
	}
	if s.Cluster.Catalog().Restoring != restoreName(of) {
		if err := s.requireEmpty(ctx, opsapi.Scan{At: now.At}); err != nil {
			return err
		}
	}
	if _, err := s.Cluster.Update(ctx, func(c *placement.Catalog) error {
		c.Restoring = restoreName(of)
		return nil
	}); err != nil {
		return err
	}
	return s.txn.RaiseIDFloor(ctx, of.UnusedIDs)
}

func (s *Service) requireEmpty(ctx context.Context, scan opsapi.Scan) error {
	for {
		page, err := s.Scan(ctx, scan)
		if err == nil && len(page.Rows) > 0 {
			err = dberr.New(dberr.Precondition, "the cluster already holds data, such as %s; restore into a new cluster", page.Rows[0].Key)
		}
		if scan.From = page.Next; err != nil || len(page.Next) == 0 {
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
	catalog, err := s.Cluster.Update(ctx, func(c *placement.Catalog) error {
		if c.Restoring != "" && c.Restoring != restoreName(of) {
			return dberr.New(dberr.Precondition, "another backup was restored into the cluster at the same time; start again with a new cluster")
		}
		c.Restoring, c.Settings = "", of.Settings
		return c.Indexes.Declare(of.Indexes...)
	})
	if err != nil {
		return err
	}
	return s.Cluster.Spread(ctx, catalog)
}
