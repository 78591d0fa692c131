package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Commit applies mutations outside a transaction: whole within each group, and
// to each group independently. It completes their keys in place.
func (c *Coordinator) Commit(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	if err := c.awaitClock(ctx); err != nil {
		return Outcome{}, err
	}
	held, err := c.admit(ctx, mutations)
	if err != nil {
		return Outcome{}, err
	}
	defer c.writing.Give(held)
	return c.commitApart(ctx, c.newCommit(c.newOwner(ctx), mutations))
}

// CommitFreely is Commit with no ceiling, for imports, which pace themselves.
func (c *Coordinator) CommitFreely(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	held, err := c.admit(ctx, mutations)
	if err != nil {
		return Outcome{}, err
	}
	defer c.writing.Give(held)
	return c.commitOwn(ctx, mutations)
}

// commitOwn is for the cluster's own writes. A short disk does not stop them, since they may be the cure.
func (c *Coordinator) commitOwn(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	if err := c.awaitClock(ctx); err != nil {
		return Outcome{}, err
	}
	m := c.newCommit(c.newOwner(ctx), mutations)
	m.settings.CommitRate = 0
	return c.commitApart(ctx, m)
}

func (c *Coordinator) commitApart(ctx context.Context, m *commit) (Outcome, error) {
	if err := c.allocate(ctx, m.mutations); err != nil {
		return Outcome{}, err
	}
	m.divide(m.owner.Age)
	if err := c.commitEach(ctx, m, true); err != nil {
		return Outcome{}, err
	}
	return m.outcome(0)
}

// commitEach commits every part as one entry. With renew, a part that was
// refused for no fault of its own is tried again under a new ID.
func (c *Coordinator) commitEach(ctx context.Context, m *commit, renew bool) error {
	for _, p := range m.parts {
		p.command.Op, p.command.ID = replica.OpCommit, m.owner.ID
	}
	var failure error
	committed, inDoubt := false, false
	for attempt, pending := 0, m.parts; len(pending) > 0; attempt++ {
		c.propose(ctx, pending)
		committed = committed || slices.ContainsFunc(pending, func(p *part) bool { return p.result.Status == replica.Committed })
		var again []*part
		for _, p := range pending {
			fenced := p.command.Op == replica.OpFence
			var err error
			switch status := p.result.Status; {
			case status == replica.Committed:
				continue
			case errors.Is(p.err, raftgroup.ErrNoTurn):
				// Once one group is written it is too late to abort, so the others wait on.
				if !committed {
					p.command = replica.Command{Op: replica.OpFence, Owner: p.command.Owner}
				}
			case status == replica.Blocked:
				p.err = c.giveWay(ctx, m.owner, p, attempt)
			case renew && (status == replica.Collided || (fenced && committed && status == replica.Aborted)):
				err = c.renew(ctx, m, p)
			case fenced && status == replica.Aborted:
				err = errCeiling(p.group, m.settings)
			case status == replica.Forgotten:
				p.err = errForgotten
			default:
				err = p.refusal()
			}
			if p.err != nil && !errors.Is(p.err, raftgroup.ErrNoTurn) {
				if err = p.err; p.sent {
					err, inDoubt = errUndecided(p.err, m.recognisable), true
				}
			}
			if err == nil {
				again = append(again, p)
			} else if failure == nil {
				failure = err
			}
		}
		pending = again
	}
	if failure != nil && len(m.parts) > 1 && (committed || inDoubt) {
		return errPartial(failure)
	}
	return failure
}

// renew makes a refused part into a new commit, with new IDs if it had collided.
func (c *Coordinator) renew(ctx context.Context, m *commit, p *part) error {
	mutations := make([]entity.Mutation, len(p.indexes))
	for i, at := range p.indexes {
		if p.result.Status == replica.Collided && m.mutations[at].Allocated() {
			var err error
			if m.mutations[at], err = c.withNewID(ctx, m.mutations[at], m.mutations[at].Key == p.group); err != nil {
				return err
			}
		}
		mutations[i] = m.mutations[at]
	}
	*p = part{group: mutations[0].Key.Root(), indexes: p.indexes, command: replica.Command{
		Op: replica.OpCommit, Owner: replica.Owner{ID: c.newOwner(ctx).ID}, Mutations: mutations, RequestTime: m.owner.Age, Rate: rateOf(m.settings),
		PerEntity: m.rules.PerEntity,
	}}
	return nil
}
