package bulk

import (
	"context"
	"net/url"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/opsapi"
)

// Restore is a restore that has begun. Until it finishes, the cluster takes no data calls but its own.
type Restore struct {
	to *Remote
	of opsapi.Snapshot
}

// BeginRestore starts to restore a backup into a cluster that holds no data, or takes up its unfinished restore.
func (r *Remote) BeginRestore(ctx context.Context, of opsapi.Snapshot) (*Restore, error) {
	if _, err := postJSON(ctx, r, opsapi.Base+opsapi.BeginRestorePath, of); err != nil {
		return nil, err
	}
	return &Restore{r, of}, nil
}

func (r *Restore) path(route string) string {
	return opsapi.Base + route + "?backup=" + url.QueryEscape(r.of.Name())
}

// Load implements Destination. A backup's keys are complete, so a batch is safe to send again.
func (r *Restore) Load(ctx context.Context, batch *pb.CommitRequest) error {
	return r.to.postProto(ctx, r.path(opsapi.RestoreLoadPath), batch, passing)
}

// Reserve does what the RPC ReserveIds does.
func (r *Restore) Reserve(ctx context.Context, req *pb.ReserveIdsRequest) error {
	return r.to.postProto(ctx, r.path(opsapi.RestoreReservePath), req, passing)
}

// Finish gives the cluster the backup's settings and indexes, and opens it.
func (r *Restore) Finish(ctx context.Context) error {
	_, err := postJSON(ctx, r.to, opsapi.Base+opsapi.FinishRestorePath, r.of)
	return err
}
