package bulk

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync/atomic"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
)

// Batches go out on several lanes at once. An entity group keeps to one lane, so
// that of two entities with the same key, the later one stands.
const lanes, batchEntities, batchBytes = 8, 250, 1 << 20

// Loader commits entities in batches. One goroutine feeds it.
type Loader struct {
	ctx     context.Context
	workers *errgroup.Group
	lanes   [lanes]lane
	seed    maphash.Seed
	added   uint64
}

type lane struct {
	batch *pb.CommitRequest
	bytes int
	full  chan *pb.CommitRequest
}

// StartLoader returns a loader that adds to written as it commits. The caller must call Finish.
func StartLoader(ctx context.Context, to Destination, written *atomic.Int64) *Loader {
	l := &Loader{seed: maphash.MakeSeed()}
	l.workers, l.ctx = errgroup.WithContext(ctx)
	for i := range l.lanes {
		full := make(chan *pb.CommitRequest, 1)
		l.lanes[i].full = full
		l.workers.Go(func() error {
			for batch := range full {
				if err := to.Load(l.ctx, batch); err != nil {
					return err
				}
				written.Add(int64(len(batch.GetMutations())))
			}
			return nil
		})
	}
	return l
}

func (l *Loader) laneOf(key *pb.Key) *lane {
	l.added++
	switch id := key.GetPath()[0].GetIdType().(type) {
	case *pb.Key_PathElement_Id:
		return &l.lanes[maphash.Comparable(l.seed, id.Id)%lanes]
	case *pb.Key_PathElement_Name:
		return &l.lanes[maphash.String(l.seed, id.Name)%lanes]
	}
	return &l.lanes[l.added%lanes]
}

// Add takes an entity whose key has a project and a path.
func (l *Loader) Add(e *pb.Entity) error {
	to, p := l.laneOf(e.GetKey()), e.GetKey().GetPartitionId()
	if b := to.batch; b != nil &&
		(len(b.GetMutations()) == batchEntities || to.bytes >= batchBytes || b.GetProjectId() != p.GetProjectId() || b.GetDatabaseId() != p.GetDatabaseId()) {
		if err := l.send(to); err != nil {
			return err
		}
	}
	if to.batch == nil {
		to.batch = &pb.CommitRequest{ProjectId: p.GetProjectId(), DatabaseId: p.GetDatabaseId()}
	}
	to.batch.Mutations = append(to.batch.Mutations, &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}})
	to.bytes += proto.Size(e)
	return nil
}

func (l *Loader) send(to *lane) error {
	select {
	case to.full <- to.batch:
		to.batch, to.bytes = nil, 0
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
}

// Finish sends what is left, unless the reader failed, and waits for every batch that was sent.
func (l *Loader) Finish(failure error) error {
	for i := range l.lanes {
		if failure == nil && l.lanes[i].batch != nil {
			failure = l.send(&l.lanes[i])
		}
		close(l.lanes[i].full)
	}
	return cmp.Or(l.workers.Wait(), failure)
}
