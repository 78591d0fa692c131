package txn

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// A transaction over several groups is committed exactly when every group has
// applied its prepare, at the highest of their times. So one round answers the
// client, and the resolves that follow only spread what is already so.

// twoPhase commits such transactions.
type twoPhase struct {
	proposer *proposer
	resolver *resolver
	host     *raftgroup.Host
	tasks    *sched.Tasks
	// working has the IDs of the commits whose locks this node will resolve itself.
	working sync.Map
	times   openTimes
}

// commit commits all the parts or none. The first is the anchor.
func (tp *twoPhase) commit(ctx context.Context, m *commit) (Outcome, error) {
	if err := tp.takeWriteClaims(ctx, m); err != nil {
		return Outcome{}, err
	}
	turns, err := tp.takeTurns(ctx, m)
	if err != nil {
		tp.returnTurns(turns)
		return Outcome{}, err
	}
	anchor := m.parts[0]
	m.owner.Anchor = anchor.group
	for _, p := range m.parts {
		p.command.Op = replica.OpPrepare
		p.command.Owner = m.owner
		if p != anchor {
			anchor.command.Keys = append(anchor.command.Keys, p.group)
		}
	}

	tp.working.Store(m.owner.ID, nil)
	at, err := tp.prepare(ctx, m)
	inDoubt := isUndecided(err)
	if err != nil && !inDoubt {
		tp.returnTurns(turns)
	}
	var resolves []*part
	if !inDoubt && slices.ContainsFunc(m.parts, func(p *part) bool { return p.sent }) {
		for _, p := range m.parts {
			resolves = append(resolves, resolveOf(m.owner.ID, at, p.group))
			resolves[len(resolves)-1].claim = m.releaseWith(p)
		}
	}
	tp.tasks.Go(func(ctx context.Context) {
		// If this fails, whoever finds the locks will do it.
		defer tp.working.Delete(m.owner.ID)
		if inDoubt {
			_ = tp.resolver.finishFor(ctx, m.owner, anchor.command.Keys)
		} else {
			tp.proposer.propose(ctx, resolves)
		}
	})
	if err != nil {
		return Outcome{}, err
	}
	return m.outcome(at)
}

// prepare returns the commit time once every part is prepared. Any error but an
// undecided one means that the transaction can never commit.
func (tp *twoPhase) prepare(ctx context.Context, m *commit) (hlc.Timestamp, error) {
	if len(m.queries.rechecks) == 0 {
		return tp.prepareParts(ctx, m, m.parts)
	}
	tp.times.open(m.owner.ID)
	defer tp.times.close(m.owner.ID)
	last := len(m.parts) - 1
	_, err := tp.prepareParts(ctx, m, m.parts[:last])
	if doubt, inDoubt := errors.AsType[undecided](err); inDoubt {
		// The decision has not been proposed, so there is no doubt.
		return 0, dberr.New(doubt.cause.Kind, "the commit failed with nothing written: its entity groups did not answer")
	}
	if err != nil {
		return 0, err
	}
	for decision := &m.parts[last].command; ; {
		tp.times.open(m.owner.ID)
		if decision.At, err = m.queries.check(ctx, m.owner); err != nil {
			return 0, err
		}
		if tp.times.fix(m.owner.ID, decision.At) {
			break
		}
	}
	return tp.prepareParts(ctx, m, m.parts[last:])
}

func (tp *twoPhase) prepareParts(ctx context.Context, m *commit, parts []*part) (hlc.Timestamp, error) {
	for attempt, pending := 0, parts; ; attempt++ {
		tp.proposer.propose(ctx, pending)
		at, blocked, err := m.afterPrepares(parts, pending)
		if at != 0 || err != nil {
			return at, err
		}
		for _, p := range blocked {
			if err := tp.resolver.giveWay(ctx, m.owner, p, attempt); err != nil {
				return 0, errUndecided(err, m.recognisable) // An earlier copy of the prepare may yet apply.
			}
		}
		pending = blocked
	}
}

// takeTurns waits for the ceiling in each group that is written, before any lock is taken.
func (tp *twoPhase) takeTurns(ctx context.Context, m *commit) (taken []*raftgroup.Proposal, err error) {
	for _, p := range m.parts {
		if p.command.Rate.Interval > 0 {
			taken = append(taken, &raftgroup.Proposal{Group: raftgroup.ID(p.group), Turn: raftgroup.TurnOnly, Unborn: p.unborn()})
		}
	}
	tp.host.Propose(ctx, taken...)
	return slices.DeleteFunc(taken, func(turn *raftgroup.Proposal) bool {
		if errors.Is(turn.Err, raftgroup.ErrOutOfTurns) {
			err = errCeiling(entity.Key(turn.Group), m.settings)
		} else if err == nil {
			err = turn.Err
		}
		return turn.Err != nil
	}), err
}

// returnTurns makes a failed commit free.
func (tp *twoPhase) returnTurns(taken []*raftgroup.Proposal) {
	if len(taken) == 0 {
		return
	}
	for i, turn := range taken {
		taken[i] = &raftgroup.Proposal{Group: turn.Group, Turn: raftgroup.ReturnTurn}
	}
	tp.tasks.Go(func(ctx context.Context) { tp.host.Propose(ctx, taken...) })
}

var workingCall = peer.Method[replica.CommitID, bool]{Name: "txn.working", Lane: peer.Calls}

func (tp *twoPhase) serveWorking(_ context.Context, _ peer.NodeID, id replica.CommitID) (bool, error) {
	_, working := tp.working.Load(id)
	return working, nil
}
