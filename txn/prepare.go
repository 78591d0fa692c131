package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// A transaction over several groups is committed exactly when every group has
// applied its prepare, at the highest of their stamps. So one round answers the
// client, and the resolves that follow only spread what is already so.

// commitAtomically commits all the parts or none. The first is the anchor.
func (c *Coordinator) commitAtomically(ctx context.Context, m *commit) (Outcome, error) {
	if len(m.queries) > 0 {
		m.part(m.decisionGroup())
	}
	if len(m.parts) == 1 {
		if err := c.commitEach(ctx, m, false); err != nil {
			return Outcome{}, err
		}
		return m.outcome(m.parts[0].result.At)
	}

	turns, err := c.takeTurns(ctx, m)
	if err != nil {
		c.returnTurns(turns)
		return Outcome{}, err
	}
	anchor := m.parts[0]
	m.owner.Anchor = anchor.group
	for _, p := range m.parts {
		if p.command.Op, p.command.Owner = replica.OpPrepare, m.owner; p != anchor {
			anchor.command.Keys = append(anchor.command.Keys, p.group)
		}
	}

	c.open.setCommitting(m.owner.ID, true)
	at, err := c.prepare(ctx, m)
	_, inDoubt := errors.AsType[undecided](err)
	if err != nil && !inDoubt {
		c.returnTurns(turns)
	}
	groups := append([]entity.Key{anchor.group}, anchor.command.Keys...)
	c.tasks.Go(func(ctx context.Context) {
		// If this fails, whoever finds the locks will do it.
		defer c.open.setCommitting(m.owner.ID, false)
		if inDoubt {
			_ = c.finishFor(ctx, m.owner, groups)
		} else if slices.ContainsFunc(m.parts, func(p *part) bool { return p.sent }) {
			_ = c.resolve(ctx, m.owner.ID, at, groups)
		}
	})
	if err != nil {
		return Outcome{}, err
	}
	return m.outcome(at)
}

// prepare returns the commit time once every part is prepared. Any error but an
// undecided one means that the transaction can never commit.
func (c *Coordinator) prepare(ctx context.Context, m *commit) (hlc.Timestamp, error) {
	if len(m.queries) == 0 {
		return c.prepareParts(ctx, m, m.parts)
	}
	last := len(m.parts) - 1
	at, err := c.prepareParts(ctx, m, m.parts[:last])
	if doubt, inDoubt := errors.AsType[undecided](err); inDoubt {
		// The decision has not been proposed, so there is no doubt.
		return 0, dberr.New(doubt.cause.Kind, "the commit failed with nothing written: its entity groups did not answer")
	}
	if err != nil {
		return 0, err
	}
	for _, recheck := range m.queries {
		if same, err := recheck(ctx, Consistency{At: at, Committer: m.owner}); err != nil {
			return 0, dberr.New(dberr.Aborted, "%s (the transaction's queries could not be checked: %v)", contention, err)
		} else if !same {
			return 0, dberr.New(dberr.Aborted, contention)
		}
	}
	m.parts[last].command.At = at
	return c.prepareParts(ctx, m, m.parts[last:])
}

func (c *Coordinator) prepareParts(ctx context.Context, m *commit, parts []*part) (hlc.Timestamp, error) {
	for attempt, pending := 0, parts; ; attempt++ {
		c.propose(ctx, pending)
		at, refused := verdict(parts)
		// One group can report a commit by recovery while another's results, which the client needs, are still to come.
		if at != 0 && !slices.ContainsFunc(parts, (*part).lacksResults) {
			return at, nil
		}
		if refused != nil {
			return 0, refused.refusal()
		}
		var failure error
		var blocked []*part
		for _, p := range pending {
			switch {
			case p.err != nil && !p.sent:
				return 0, p.err // No copy of this prepare exists, and only we could make one.
			case p.err != nil:
				failure = p.err
			case p.result.Status == replica.Forgotten:
				failure = errForgotten
			case p.result.Status == replica.Blocked:
				blocked = append(blocked, p)
			}
		}
		for _, p := range blocked {
			if failure == nil {
				failure = c.giveWay(ctx, m.owner, p, attempt)
			}
		}
		if failure != nil {
			// A copy of each prepare may yet apply, and recovery would then commit.
			return 0, errUndecided(failure, m.recognisable)
		}
		pending = blocked
	}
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

// takeTurns waits for the ceiling in each group that is written, before any lock is held.
func (c *Coordinator) takeTurns(ctx context.Context, m *commit) (taken []*raftgroup.Proposal, err error) {
	for _, p := range m.parts {
		if p.command.Rate.Interval > 0 {
			taken = append(taken, &raftgroup.Proposal{Group: raftgroup.ID(p.group), Turn: raftgroup.TurnOnly, Unborn: p.unborn()})
		}
	}
	c.Host.Propose(ctx, taken...)
	return slices.DeleteFunc(taken, func(turn *raftgroup.Proposal) bool {
		if errors.Is(turn.Err, raftgroup.ErrNoTurn) {
			err = errCeiling(entity.Key(turn.Group), m.settings)
		} else if err == nil {
			err = turn.Err
		}
		return turn.Err != nil
	}), err
}

// returnTurns makes a failed commit free.
func (c *Coordinator) returnTurns(taken []*raftgroup.Proposal) {
	if len(taken) == 0 {
		return
	}
	for i, turn := range taken {
		taken[i] = &raftgroup.Proposal{Group: turn.Group, Turn: raftgroup.ReturnTurn}
	}
	c.tasks.Go(func(ctx context.Context) { c.Host.Propose(ctx, taken...) })
}

// resolve ends a transaction's prepares: it commits them at a time, or aborts them at zero.
func (c *Coordinator) resolve(ctx context.Context, id replica.CommitID, at hlc.Timestamp, groups []entity.Key) error {
	parts := make([]*part, len(groups))
	for i, group := range groups {
		parts[i] = &part{group: group, command: replica.Command{Op: replica.OpResolve, Owner: replica.Owner{ID: id}, At: at}}
	}
	c.propose(ctx, parts)
	return firstError(parts)
}
