package txn

import (
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// These functions tell ABORTED from UNKNOWN. They only look at what groups have answered.
// An error that is not undecided promises that the part, or the transaction, can never be written.

// step is what to do next with a part that is committed in one phase.
type step uint8

const (
	stepDone step = iota
	// stepFail comes with the client's error.
	stepFail
	stepResend
	// stepFence has the group refuse the commit for good, or say that it has applied it.
	stepFence
	// stepGiveWay waits for another's lock, and then resends.
	stepGiveWay
	// stepRenew tries the same mutations as a new commit.
	stepRenew
)

// next reads the latest answer of a part. anyCommitted says that some group has taken its part of the commit.
func (m *commit) next(p *part, anyCommitted bool) (step, error) {
	status := p.result.Status
	noTurn := errors.Is(p.err, raftgroup.ErrOutOfTurns) || errors.Is(p.err, raftgroup.ErrClaimRefused)
	fenced := p.command.Op == replica.OpFence && status == replica.Aborted
	switch {
	case status == replica.Committed:
		return stepDone, nil
	case noTurn && (anyCommitted || m.patient):
		return stepResend, nil // It is too late to abort.
	case noTurn:
		// To say ABORTED now would be a guess:
		//  1. One leader gives the command a turn, appends it, and goes out of reach.
		//  2. The command is resent to the next leader, which has no turn for it.
		//  3. The first copy is applied.
		return stepFence, nil
	case p.err != nil:
		return stepFail, m.unanswered(p, p.err)
	case status == replica.Forgotten:
		return stepFail, m.unanswered(p, errForgotten)
	case status == replica.Blocked:
		return stepGiveWay, nil
	case m.renewable && (status == replica.Collided || (fenced && anyCommitted)):
		return stepRenew, nil
	case fenced && p.lockedOut:
		return stepFail, errLocked(p.group)
	case fenced:
		return stepFail, errCeiling(p.group, m.settings)
	case status.Refused():
		return stepFail, p.refusal()
	}
	return stepResend, nil
}

// unanswered returns the error for a part whose group has recorded no outcome that we know of.
func (m *commit) unanswered(p *part, cause error) error {
	if p.sent {
		return errUndecided(cause, m.recognisable)
	}
	return cause
}

// overall returns the error of a commit in one phase from those of its parts.
func (m *commit) overall(failures []error, anyCommitted bool) error {
	switch {
	case len(failures) == 0:
		return nil
	case len(m.parts) > 1 && (anyCommitted || slices.ContainsFunc(failures, isUndecided)):
		return errPartial(failures[0])
	}
	return failures[0]
}

// afterPrepares reads the answers to a round of prepares, which were sent to the pending ones
// among the parts. It returns the commit time, or an error, or else the parts to send again.
func (m *commit) afterPrepares(parts, pending []*part) (at hlc.Timestamp, blocked []*part, err error) {
	at, refused := verdict(parts)
	// One group can report a commit by recovery while another's results, which the client needs, are still to come.
	if at != 0 && !slices.ContainsFunc(parts, (*part).lacksResults) {
		return at, nil, nil
	}
	if refused != nil {
		return 0, nil, refused.refusal()
	}
	var failure error
	for _, p := range pending {
		switch {
		case p.err != nil && !p.sent:
			return 0, nil, p.err // No copy of this prepare exists, and only we could make one.
		case p.err != nil:
			failure = p.err
		case p.result.Status == replica.Forgotten:
			failure = errForgotten
		case p.result.Status == replica.Blocked:
			blocked = append(blocked, p)
		}
	}
	if failure != nil {
		// A copy of each prepare may yet apply, and recovery would then commit.
		return 0, nil, errUndecided(failure, m.recognisable)
	}
	return 0, blocked, nil
}

// verdict reads the results of all of a transaction's groups. It returns the
// commit time, or a part that refused, or neither if they do not yet decide it.
func verdict(parts []*part) (at hlc.Timestamp, refused *part) {
	whole := true
	for _, p := range parts {
		switch status := p.result.Status; {
		case status == replica.Committed:
			return p.result.At, nil
		case status == replica.Prepared:
			at = max(at, p.result.At)
		case status.Refused() && (refused == nil || status == replica.Failed && refused.result.Status != replica.Failed):
			// A failed mutation explains more than the aborts that it leads to.
			refused, whole = p, false
		default:
			whole = false
		}
	}
	if !whole {
		return 0, refused
	}
	return at, nil
}
