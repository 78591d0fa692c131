package txn

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

// Rollback succeeds only for a transaction that has written nothing and never can.
// It is for the node that began it or, if that is out of reach, for any other.
func (ts *Transactions) Rollback(ctx context.Context, h Handle) error {
	if t := ts.open.find(h.name()); t != nil {
		found, err := t.leaveOpen(ctx, ts.sched, phaseAborted)
		if found == phaseOpen {
			t.releaseClaims()
		}
		if err != nil || found != phaseGone {
			return err
		}
	}
	if h.ReadOnly || (h.tag == escort.Attested && ts.refuseConsent(ctx, h)) {
		return nil
	}
	// Another node may have forced the abort, for a Commit that was resent to it, or have been told of it.
	for _, member := range ts.endpoint.Members() {
		if aborted, _ := abortedCall.Call(ctx, ts.endpoint, member.ID, h.name()); aborted {
			return nil
		}
	}
	return errNoRollback
}

// refuseConsent reports whether it has made sure that no Commit with a tagged handle succeeds.
func (ts *Transactions) refuseConsent(ctx context.Context, h Handle) bool {
	// The group keeps the refusal for as long as the handle says, and a reader's token can forge one.
	if h.begunAt() > ts.clock.Now().Add(time.Minute) {
		return false
	}
	m := ts.proposer.newCommitOf(h, nil)
	ts.resolver.fence(ctx, m, h.consentGroup())
	return m.parts[0].result.Status.Refused()
}

var abortedCall = peer.Method[name, bool]{Name: "txn.aborted", Lane: peer.Calls}

func (ts *Transactions) serveAborted(_ context.Context, _ peer.NodeID, id name) (bool, error) {
	t := ts.open.find(id)
	if t == nil {
		return false, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.phase == phaseAborted, nil
}

var noteAbortsCall = peer.Method[[]name, struct{}]{Name: "txn.note_aborts", Lane: peer.Calls}

// handOverAborts aborts the open transactions of a node that is stopping. It tells its peers
// of every abort that it knows, so that they can answer the Rollbacks that are to come.
func (ts *Transactions) handOverAborts() {
	const patience = 500 * time.Millisecond
	aborted := ts.open.close(ts.sched.Now())
	if len(aborted) == 0 {
		return
	}
	ctx, cancel := ts.sched.WithTimeout(context.Background(), patience+2*ts.endpoint.RoundTrip())
	defer cancel()
	members := ts.endpoint.Members()
	// If no peer hears, those Rollbacks fail, which is safe.
	_ = sched.Parallel(ts.sched, len(members), func(i int) (err error) {
		if members[i].ID != ts.endpoint.ID() {
			_, err = noteAbortsCall.Call(ctx, ts.endpoint, members[i].ID, aborted)
		}
		return err
	})
}

func (ts *Transactions) serveNoteAborts(_ context.Context, _ peer.NodeID, aborted []name) (struct{}, error) {
	for _, id := range aborted {
		ts.open.noteAbort(Handle{ID: id.ID, project: id.Project}, ErrCoordinatorGone, ts.sched.Now())
	}
	return struct{}{}, nil
}
