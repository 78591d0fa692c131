package txn

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// Swept is what came of one delete in a sweep.
type Swept uint8

// The results.
const (
	// SweepAgain means that the entity was locked, or that its group did not answer.
	SweepAgain Swept = iota
	SweepDeleted
	// SweepSpared means that the entity was no longer at the version given.
	SweepSpared
)

// Sweep tries once to delete some entities, each only if it is still at a version. It has
// no ceiling and waits for no lock. A delete that is stamped after the deadline does nothing.
func (c *Committer) Sweep(ctx context.Context, versions []replica.Read, deadline hlc.Timestamp) (_ []Swept, err error) {
	mutations := make([]entity.Mutation, len(versions))
	for i, v := range versions {
		mutations[i] = entity.NewDelete(v.Key, v.Version)
	}
	now := c.clock.Now()
	m := c.proposer.newCommit(replica.Owner{ID: replica.CommitID{Expires: deadline, Nonce: c.sched.Random()}, Age: now}, mutations)
	m.settings.CommitRate, m.begun = 0, now
	if m.admitted, err = c.admission.admit(ctx, mutations); err != nil {
		return nil, err
	}
	defer m.end()
	m.divide(now)
	for _, p := range m.parts {
		p.command.Op, p.command.ID = replica.OpCommit, m.owner.ID
		p.claim, p.watcher = c.passFor(ctx, m, p), m
		if p.claim != nil {
			p.claim.Patience = 0
		}
	}
	// Nobody is promised that a delete failed, so none needs a fence.
	c.proposer.propose(ctx, m.parts)
	swept := make([]Swept, len(versions))
	for _, p := range m.parts {
		if p.result.Status != replica.Committed {
			continue
		}
		for i, result := range p.result.Mutations {
			swept[p.indexes[i]] = SweepDeleted
			if result.Conflict {
				swept[p.indexes[i]] = SweepSpared
			}
		}
	}
	return swept, nil
}
