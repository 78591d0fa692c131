package backup

import (
	"context"
	"fmt"
	"io"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// Restore loads a backup into a cluster that holds no data, or finishes an earlier
// restore of it. Damage is found only when it is reached, so Verify should come first.
func Restore(ctx context.Context, cluster *bulk.Remote, name string, in io.Reader, progress *Progress) (Summary, error) {
	r, err := newReader(name, in)
	if err != nil {
		return Summary{}, err
	}
	progress.Expected.Store(r.header.Entities)
	to, err := cluster.BeginRestore(ctx, r.header)
	if err != nil {
		return Summary{}, err
	}
	loader := bulk.StartLoader(ctx, to, &progress.Done)
	err = loader.Finish(r.pages(func(t frameType, rows []opsapi.Row) error {
		if t == reservationsFrame {
			return reserve(ctx, to, rows)
		}
		for _, row := range rows {
			e := &pb.Entity{Key: row.Key.Proto()}
			e.ProtoReflect().SetUnknown(row.Properties) // The node decodes and checks them.
			if err := loader.Add(e); err != nil {
				return err
			}
		}
		return nil
	}))
	if err == nil {
		err = to.Finish(ctx)
	}
	if err != nil {
		return Summary{}, fmt.Errorf("%w\nThe restore is incomplete, and the cluster refuses data calls. Run it again with the same backup, or with --abandon", err)
	}
	return r.summary, nil
}

func reserve(ctx context.Context, to *bulk.Restore, rows []opsapi.Row) error {
	const atOnce = 500
	for len(rows) > 0 {
		first := rows[0].Key.Partition()
		req := &pb.ReserveIdsRequest{ProjectId: first.Project, DatabaseId: first.Database}
		for ; len(rows) > 0 && len(req.Keys) < atOnce && rows[0].Key.Partition() == first; rows = rows[1:] {
			req.Keys = append(req.Keys, rows[0].Key.Proto())
		}
		if err := to.Reserve(ctx, req); err != nil {
			return err
		}
	}
	return nil
}
