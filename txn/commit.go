package txn

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// Committer takes a commit from admission to its outcome.
type Committer struct {
	env
	admission *admission
	pacer     pacer
	claims    *claims
	ids       *IDAllocator
	proposer  *proposer
	onePhase  *onePhase
	twoPhase  *twoPhase
}

// CommitNonTransactional applies mutations outside a transaction: whole within each group, and
// to each group independently. It completes their keys in place.
func (c *Committer) CommitNonTransactional(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	if err := c.awaitClock(ctx); err != nil {
		return Outcome{}, err
	}
	return c.commitPerGroup(ctx, c.proposer.newPlainCommit(ctx, mutations))
}

// CommitImport is CommitNonTransactional for imports, which pace themselves. It has no ceiling, and outwaits any lock.
func (c *Committer) CommitImport(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	if err := c.awaitClock(ctx); err != nil {
		return Outcome{}, err
	}
	m := c.proposer.newPlainCommit(ctx, mutations)
	m.settings.CommitRate, m.patient = 0, true
	return c.commitPerGroup(ctx, m)
}

func (c *Committer) commitPerGroup(ctx context.Context, m *commit) (Outcome, error) {
	defer m.end()
	if err := c.admit(ctx, m); err != nil {
		return Outcome{}, err
	}
	m.divide(m.owner.Age)
	if err := c.onePhase.commit(ctx, m, c.renew); err != nil {
		return Outcome{}, err
	}
	return m.outcome(0)
}

// admit returns once a commit may be sent, with its keys complete. The caller must end it either way.
func (c *Committer) admit(ctx context.Context, m *commit) (err error) {
	if m.admitted, err = c.admission.admit(ctx, m.mutations); err != nil {
		return err
	}
	if err := c.ids.allocate(ctx, m.mutations); err != nil {
		return err
	}
	if m.admitted.bytes == byteLimit.Size { // Only one that has taken the whole budget can be huge.
		c.pacer.await(ctx, hugeGroups(m.mutations))
	}
	return nil
}

// renew makes a refused part into a new commit, with new IDs if it had collided.
func (c *Committer) renew(ctx context.Context, m *commit, p *part) error {
	mutations := make([]entity.Mutation, len(p.indexes))
	for i, at := range p.indexes {
		if p.result.Status == replica.Collided && m.mutations[at].Allocated() {
			var err error
			if m.mutations[at], err = c.ids.withNewID(ctx, m.mutations[at], m.mutations[at].Key == p.group); err != nil {
				return err
			}
		}
		mutations[i] = m.mutations[at]
	}
	*p = part{group: mutations[0].Key.Root(), indexes: p.indexes, begun: c.clock.Now(), command: replica.Command{
		Op: replica.OpCommit, Owner: replica.Owner{ID: c.proposer.newOwner(ctx).ID}, Mutations: mutations, RequestTime: m.owner.Age, Rate: rateOf(m.settings),
		PerEntity: m.rules.PerEntity,
	}}
	return nil
}

// CommitSingleUse commits mutations atomically, as a transaction with no reads and no handle.
func (c *Committer) CommitSingleUse(ctx context.Context, mutations []entity.Mutation) (Outcome, error) {
	if err := c.awaitClock(ctx); err != nil {
		return Outcome{}, err
	}
	if len(mutations) == 0 {
		return Outcome{At: c.clock.Now()}, nil
	}
	return c.commitReads(ctx, c.proposer.newPlainCommit(ctx, mutations), 0, readSet{})
}

// commitReads commits if what was read at a time has not changed since.
func (c *Committer) commitReads(ctx context.Context, m *commit, at hlc.Timestamp, read readSet) (Outcome, error) {
	defer m.end()
	if err := c.admit(ctx, m); err != nil {
		return Outcome{}, err
	}
	m.divide(c.clock.Now())
	// With no time, no read has returned anything.
	for _, group := range read.groups {
		m.part(group).command.ReadAt = at
	}
	for _, seen := range read.entities {
		p := m.part(seen.Key.Root())
		p.command.Reads = append(p.command.Reads, seen)
	}
	m.queries = read.queries
	if m.rules.MaxGroups > 0 && len(m.parts) > m.rules.MaxGroups {
		return Outcome{}, errTooManyGroups
	}
	if m.consent != "" {
		m.part(m.consent)
	}
	if m.recognisable {
		m.parts[0].command.Note = noteOf(m.mutations)
	}
	return c.commitAtomically(ctx, m)
}

// commitAtomically commits all the parts or none. The first is the anchor.
func (c *Committer) commitAtomically(ctx context.Context, m *commit) (Outcome, error) {
	if len(m.queries.rechecks) > 0 {
		m.part(m.decisionGroup(c.proposer.host.Layout()))
	}
	if len(m.parts) == 1 {
		if err := c.onePhase.commit(ctx, m, nil); err != nil {
			return Outcome{}, err
		}
		return m.outcome(m.parts[0].result.At)
	}
	if m.rules.Locks && m.claimant == nil {
		m.claimant = c.claims.open(m.owner, writePatience)
		m.claimant.beginCall(c.sched.Now())
		defer c.claims.release(m.claimant)
		defer c.claims.close(m.claimant)
	}
	return c.twoPhase.commit(ctx, m)
}
