package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// onePhase commits each part of a commit as one entry in its group's log.
type onePhase struct {
	proposer *proposer
	resolver *resolver
}

// commit returns once every part is done or has failed. renew, if given, makes a refused part into a new commit.
func (o *onePhase) commit(ctx context.Context, m *commit, renew func(context.Context, *commit, *part) error) error {
	m.renewable = renew != nil
	for _, p := range m.parts {
		p.command.Op, p.command.ID = replica.OpCommit, m.owner.ID
		p.claim, p.watcher = o.proposer.passFor(ctx, m, p), m
	}
	var failures []error
	anyCommitted := false
	for attempt, pending := 0, m.parts; len(pending) > 0; attempt++ {
		o.proposer.propose(ctx, pending)
		anyCommitted = anyCommitted || slices.ContainsFunc(pending, func(p *part) bool { return p.result.Status == replica.Committed })
		m.patient = m.patient || anyCommitted // It is too late to abort.
		var again []*part
		for _, p := range pending {
			next, err := m.next(p, anyCommitted)
			switch next {
			case stepDone:
				if m.claimant != nil && p.claim != nil {
					m.claimant.forget(p.group)
				}
				continue
			case stepFence:
				p.command = replica.Command{Op: replica.OpFence, Owner: p.command.Owner}
				p.claim, p.lockedOut = nil, errors.Is(p.err, raftgroup.ErrClaimRefused)
			case stepResend:
				if p.claim != nil {
					p.claim.Patience = writePatience // It may have been cut short for an abort that is no longer possible.
				}
			case stepGiveWay:
				if cause := o.resolver.giveWay(ctx, m.owner, p, attempt); cause != nil {
					err = m.unanswered(p, cause)
				}
			case stepRenew:
				err = renew(ctx, m, p)
				p.claim, p.watcher = o.proposer.passFor(ctx, m, p), m
			}
			if err == nil {
				again = append(again, p)
			} else {
				failures = append(failures, err)
			}
		}
		pending = again
	}
	return m.overall(failures, anyCommitted)
}
