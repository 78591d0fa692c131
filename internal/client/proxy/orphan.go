package proxy

import (
	"context"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// A read that begins a transaction takes locks. To cancel it could leave an orphan:
//
//  1. The node begins the transaction, and stalls before its reply has left.
//  2. The proxy gives up on the node, and another begins the transaction again.
//  3. That one's commit waits for the first one's locks, until they expire.
//
// So the proxy leaves such a read to finish, and rolls back what it has begun.

// orphanTime is the longest that it waits for that, within the client's deadline. An idle transaction has expired by then.
const orphanTime = time.Minute

// attemptBeginning is attempt for such a read.
func (p *Proxy) attemptBeginning(ctx context.Context, u *upstream, s *state, c rpc, read reading) outcome {
	detached, cancel := sched.Real{}.WithTimeout(context.WithoutCancel(ctx), sched.Real{}.Remaining(ctx))
	ended, left := make(chan outcome), make(chan struct{})
	if !p.tasks.Go(func(context.Context) {
		defer cancel()
		o := u.invoke(detached, c)
		select {
		case ended <- o:
		case <-left:
			if begun, ok := o.response.(interface{ GetTransaction() []byte }); ok {
				rollback := &pb.RollbackRequest{ProjectId: read.GetProjectId(), DatabaseId: read.GetDatabaseId(), Transaction: begun.GetTransaction()}
				patient, stop := context.WithTimeout(context.WithoutCancel(ctx), patience)
				defer stop()
				u.invoke(patient, rpcOf[pb.RollbackResponse](data+"Rollback", rollback)) // If this fails, it expires.
			}
		}
	}) {
		cancel()
		return outcome{got: unsent, err: dberr.New(dberr.Unavailable, "the proxy is stopping")}
	}
	select {
	case o := <-ended:
		return o
	case <-ctx.Done():
		cancel()
	case <-s.ready.Done():
		time.AfterFunc(orphanTime, cancel)
	}
	close(left)
	return outcome{got: lost, err: dberr.New(dberr.Unavailable, "%s did not answer", u.target.Addr)}
}
