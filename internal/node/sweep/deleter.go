package sweep

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// stintTime is how long one deletion is worked on before its progress is stored, and the next has a turn.
const stintTime = time.Second

// Deleter runs the bulk deletions while this node is the first live member.
//
// It reads the query's results as they are, and not as they were, so it needs no
// history: an entity that has not been written since the start is as it was then.
type Deleter struct {
	config  Config
	permits *permits
}

func hasDeletions(c *placement.Catalog) bool {
	return slices.ContainsFunc(c.Deletions, placement.Deletion.Running)
}

// errOvertaken means that a deletion was cancelled, or that another node has stored progress in it.
var errOvertaken = errors.New("the deletion is no longer as this node left it")

func (d *Deleter) work(ctx context.Context) error {
	c := d.config
	for catalog := c.Member.Catalog(); hasDeletions(catalog); catalog = c.Member.Catalog() {
		if !c.firstLive(catalog) {
			return nil
		}
		var errs []error
		for _, deletion := range catalog.Deletions {
			if deletion.Running() {
				errs = append(errs, d.stint(ctx, deletion))
			}
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

// stint takes a deletion on for a while, and stores how far it came.
func (d *Deleter) stint(ctx context.Context, from placement.Deletion) (err error) {
	c, to := d.config, from
	for start := c.Sched.Now(); err == nil && to.Running() && c.Sched.Now()-start < stintTime; {
		began := c.Sched.Now()
		if err = d.deletePage(ctx, &to); err == nil && to.Running() {
			err = c.rest(ctx, began, 1)
		}
	}
	if to.Running() && to.Deleted == from.Deleted && bytes.Equal(to.Cursor, from.Cursor) {
		return err
	}
	_, stored := c.Member.Update(ctx, func(catalog *placement.Catalog) error {
		current := catalog.Deletion(from.ID)
		if current == nil {
			return errOvertaken
		}
		// Each entity is deleted once, so the counts of two nodes add up.
		deleted := current.Deleted + to.Deleted - from.Deleted
		if current.Running() && bytes.Equal(current.Cursor, from.Cursor) {
			*current = to
		}
		current.Deleted = deleted
		return nil
	})
	return errors.Join(err, stored)
}

// deletePage moves the cursor only once every entity before it has been deleted or spared.
func (d *Deleter) deletePage(ctx context.Context, deletion *placement.Deletion) error {
	batch, err := d.readPage(ctx, deletion)
	if dberr.Is(err, dberr.Invalid) {
		d.config.Log.Error("a bulk deletion has failed, since its query is refused", "deletion", deletion.ID, "error", err)
		deletion.End(placement.DeletionFailed)
	}
	if err != nil {
		return err
	}
	var versions []replica.Read
	for _, result := range batch.GetEntityResults() {
		if result.GetVersion() <= int64(deletion.At) {
			versions = append(versions, replica.Read{Key: entity.EncodeKey(result.GetEntity().GetKey()), Version: result.GetVersion()})
		}
	}
	under, err := d.permits.take(ctx)
	if err != nil {
		return err
	}
	if current := under.catalog.Deletion(deletion.ID); current == nil || !current.Running() {
		return errOvertaken
	}
	swept, err := d.permits.delete(ctx, under, versions)
	for _, result := range swept {
		if result == txn.SweepDeleted {
			deletion.Deleted++
		}
	}
	switch {
	case err != nil:
		return err
	case slices.Contains(swept, txn.SweepAgain):
		return errors.New("some entities are locked, or out of reach")
	case batch.GetMoreResults() == pb.QueryResultBatch_NO_MORE_RESULTS || (len(batch.GetEntityResults()) == 0 && batch.GetMoreResults() != pb.QueryResultBatch_NOT_FINISHED):
		deletion.End(placement.DeletionDone)
	default:
		deletion.Cursor = batch.GetEndCursor()
	}
	return nil
}

// readPage reads at a snapshot, since a replica that lags might lack some entities.
func (d *Deleter) readPage(ctx context.Context, deletion *placement.Deletion) (*pb.QueryResultBatch, error) {
	req := new(pb.RunQueryRequest)
	if err := proto.Unmarshal(deletion.Query, req); err != nil {
		return nil, dberr.Invalidf("the deletion's query: %v", err)
	}
	ctx, cancel := d.config.Sched.WithTimeout(ctx, time.Minute)
	defer cancel()
	snapshot, err := d.config.Coordinator.GlobalReader.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	req.ReadOptions = readAt(snapshot.At)
	req.GetQuery().StartCursor, req.GetQuery().Limit = deletion.Cursor, wrapperspb.Int32(batchSize)
	resp, err := d.config.Service.RunQuery(ctx, req)
	return resp.GetBatch(), err
}
