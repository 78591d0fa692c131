package txn

import (
	"errors"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Applications match these texts, so they are Google's.
const (
	contention = "too much contention on these datastore entities. please try again."
	expired    = "The referenced transaction has expired or is no longer valid."
)

var (
	errExpired       = dberr.New(dberr.Invalid, expired)
	errBadHandle     = dberr.New(dberr.Invalid, "Invalid transaction.")
	errTooManyGroups = placement.ClassicRefusal("operating on too many entity groups in a single transaction.")
	errReadOnly      = dberr.New(dberr.Invalid, "Cannot modify entities in a read-only transaction.")
	errSnapshotLost  = dberr.New(dberr.Aborted, "the transaction's snapshot was lost to a purge, or as its data moved between nodes; try the transaction again")
	errForgotten     = dberr.New(dberr.Unknown, "the commit is too old for its outcome to be known")
	errNoRollback    = dberr.New(dberr.Unknown, "the transaction cannot be rolled back: it has committed, or may have; if a Commit was sent, resend it to learn the outcome")

	// ErrResultChanged is the answer to a read or a commit in a transaction, once one of its queries would give something else.
	ErrResultChanged = dberr.New(dberr.Aborted, contention)

	// ErrCoordinatorGone is the answer to a read in a transaction whose node has stopped, or is out of reach.
	ErrCoordinatorGone = dberr.Sentinel(dberr.Aborted, "txn.coordinator_gone", expired+" The node that began it has stopped, or is out of reach.")
)

func errConflict(group entity.Key) error {
	return &dberr.Error{Kind: dberr.Aborted, Message: contention, Reason: "CONFLICT", Details: map[string]string{"group": group.String()}}
}

// ErrChanged is the answer to a read in a transaction, once an entity that it read before has changed.
func ErrChanged(key entity.Key) error { return errConflict(key.Root()) }

func errLocked(group entity.Key) error {
	return &dberr.Error{Kind: dberr.Aborted, Message: contention, Reason: "LOCK_WAIT", Details: map[string]string{"group": group.String()}}
}

func errCeiling(group entity.Key, s placement.Settings) error {
	return &dberr.Error{Kind: dberr.Aborted, Message: contention, Reason: "GROUP_COMMIT_RATE", Details: map[string]string{
		"group": group.String(), "commits_per_second": fmt.Sprint(s.CommitRate), "burst": fmt.Sprint(s.CommitBurst), "hint": placement.ClassicHint,
	}}
}

// undecided is an error after which the commit may still apply.
type undecided struct{ cause *dberr.Error }

func (u undecided) Error() string { return u.cause.Message }
func (u undecided) Unwrap() error { return u.cause }

func isUndecided(err error) bool {
	_, is := errors.AsType[undecided](err)
	return is
}

var errBusy = dberr.New(dberr.Unavailable, "the replicas are in reach, but too busy to answer in time; try again after a pause")

// whyStalled explains work on some slots that has not finished in time.
func whyStalled(slots raftgroup.Layout, up func(peer.NodeID) bool) error {
	if slots.HasMajorities(up) {
		return errBusy
	}
	return raftgroup.ErrUnreachable
}

// errUndecided explains a commit that was proposed and not answered. Clients
// resend on Unavailable, which is safe only if the resend can be recognised.
func errUndecided(cause error, recognisable bool) error {
	kind := dberr.From(cause).Kind
	if kind != dberr.Deadline && kind != dberr.Canceled && (kind != dberr.Unavailable || !recognisable) {
		kind = dberr.Unknown
	}
	if errors.Is(cause, raftgroup.ErrUnreachable) || errors.Is(cause, raftgroup.ErrStopped) {
		cause = errors.New("its replicas went out of reach")
	}
	return undecided{dberr.New(kind, "the commit may or may not have been applied: %v", cause)}
}

// errPartial explains a non-transactional commit that failed in one group and may have written another.
func errPartial(cause error) error {
	kind := dberr.From(cause).Kind
	if kind == dberr.Aborted || kind == dberr.Unavailable {
		kind = dberr.Unknown
	}
	return dberr.New(kind, "%v (this commit is not transactional, and may have been applied in part)", cause)
}
