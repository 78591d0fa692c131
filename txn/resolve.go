package txn

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// resolver forces the outcome of any commit, whoever began it, and clears its locks away.
type resolver struct {
	env
	proposer *proposer
	replica  *replica.Replica
}

// fence asks groups, through their logs, what came of a commit. One that has
// not seen it refuses it for good. Groups that have answered are not asked again.
func (r *resolver) fence(ctx context.Context, m *commit, groups ...entity.Key) {
	for _, group := range groups {
		m.part(group)
	}
	var unasked []*part
	for _, p := range m.parts {
		if p.result.Status == 0 {
			p.command = replica.Command{Op: replica.OpFence, Owner: replica.Owner{ID: m.owner.ID}}
			unasked = append(unasked, p)
		}
	}
	r.proposer.propose(ctx, unasked)
}

// decide forces the outcome of a commit whose first part is its anchor. It
// returns the commit time, or zero for an abort, in which case refused is nil
// if the commit was too old for anyone to remember how it ended.
func (r *resolver) decide(ctx context.Context, m *commit) (at hlc.Timestamp, refused *part, err error) {
	r.fence(ctx, m)
	anchor := m.parts[0]
	if anchor.result.Status == replica.Prepared {
		r.fence(ctx, m, anchor.result.Others...)
	}
	if at, refused = verdict(m.parts); at != 0 || refused != nil {
		return at, refused, nil
	}
	// A commit is remembered while any of its locks stands. So if one group has
	// forgotten this one, it either never committed or has no lock left to resolve.
	for _, p := range m.parts {
		if p.result.Status == replica.Forgotten {
			return 0, nil, nil
		}
		if p.err != nil {
			err = p.err
		}
	}
	return 0, nil, err
}

func (m *commit) locked() (groups []entity.Key) {
	for _, p := range m.parts {
		if p.result.Status == replica.Prepared {
			groups = append(groups, p.group)
		}
	}
	return groups
}

// finishFor decides another's transaction, and resolves its locks: all of them
// if its anchor is still prepared, and at least those in the groups given.
func (r *resolver) finishFor(ctx context.Context, owner replica.Owner, groups []entity.Key) error {
	m := r.proposer.newCommit(owner, nil)
	for _, group := range append([]entity.Key{owner.Anchor}, groups...) {
		m.part(group)
	}
	at, _, err := r.decide(ctx, m)
	if err != nil {
		return err
	}
	var resolves []*part
	for _, group := range m.locked() {
		resolves = append(resolves, resolveOf(owner.ID, at, group))
	}
	r.proposer.propose(ctx, resolves)
	return firstError(resolves)
}

// resolveOf ends a transaction's prepare in a group: it commits it at a time, or aborts it at zero.
func resolveOf(id replica.CommitID, at hlc.Timestamp, group entity.Key) *part {
	return &part{group: group, command: replica.Command{Op: replica.OpResolve, Owner: replica.Owner{ID: id}, At: at}}
}

// giveWay waits for the lock that blocked a part. If it is slow to go and we are
// the older, we decide its transaction, which aborts it unless it is fully prepared.
// Only the younger ever just waits, so waits cannot form a cycle.
func (r *resolver) giveWay(ctx context.Context, self replica.Owner, p *part, attempt int) error {
	rival := p.result.Holder
	pause := time.Millisecond<<min(attempt, 7) + r.endpoint.RoundTrip()
	if attempt > 0 && self.OlderThan(rival) {
		if r.finishFor(ctx, rival, []entity.Key{p.group}) == nil {
			return nil
		}
	}
	for _, l := range r.replica.LocksOf(p.group) {
		if l.ID == rival.ID {
			_ = r.replica.AwaitRelease(ctx, l, 4*pause) // Released or not, the next step is to try again.
			return ctx.Err()
		}
	}
	defer calltrace.Begin(ctx).End(calltrace.Lock)
	return sched.Sleep(ctx, r.sched, pause)
}
