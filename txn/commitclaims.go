package txn

import (
	"cmp"
	"context"
	"time"

	"github.com/kindred-db/kindred/raftgroup"
)

// MayWait implements raftgroup.Watcher. A commit that waits gives back its share of the budgets, which the holder's commit may need.
func (m *commit) MayWait() bool {
	m.admitted.release()
	return m.waiting.MayWait() || m.patient
}

// end lets go of what the commit has of its node.
func (m *commit) end() {
	m.admitted.release()
	m.waiting.end()
}

// passFor returns the claim with which a part is committed in one phase, or nil.
func (e env) passFor(ctx context.Context, m *commit, p *part) *raftgroup.Claim {
	if !m.rules.Locks {
		return nil
	}
	owner, patience, keys := raftgroup.ClaimOwner{Node: m.owner.Coordinator, Age: m.owner.Age}, writePatience, p.writtenKeys()
	if c := m.claimant; c != nil {
		owner, patience = c.owner, c.patience
	} else if len(keys) == 0 {
		return nil
	}
	return &raftgroup.Claim{Kind: raftgroup.ClaimPass, Owner: owner, Patience: e.within(ctx, patience), Keys: keys}
}

// within cuts a wait short enough for its caller to be told ABORTED, and not only that time ran out.
func (e env) within(ctx context.Context, patience time.Duration) time.Duration {
	return max(min(patience, e.sched.Remaining(ctx)/5*4), 0)
}

// takeWriteClaims returns once a transaction has to itself all the keys that it writes. That must come before
// any prepare: one that waited for a claim would leave the others locked, and hold up strong reads of their groups.
func (tp *twoPhase) takeWriteClaims(ctx context.Context, m *commit) error {
	for c := m.claimant; c != nil; {
		unsure, try := c.askToWrite(m.parts)
		if len(unsure) == 0 {
			break
		}
		all := make([]*raftgroup.Proposal, len(unsure))
		for i, p := range unsure {
			all[i] = claimProposal(p.group, &raftgroup.Claim{Kind: raftgroup.ClaimWrite, Owner: c.owner, Try: try, Patience: tp.proposer.within(ctx, c.patience), Keys: p.writtenKeys()}, m)
		}
		tp.host.Propose(ctx, all...)
		var err error
		for _, p := range all {
			err = cmp.Or(err, p.Err)
		}
		if err != nil || c.pin(try) {
			return claimFailure(all, err)
		}
	}
	return nil
}

// releaseWith returns the claim with which a part's resolve lets go of its group, or nil.
func (m *commit) releaseWith(p *part) *raftgroup.Claim {
	c := m.claimant
	if c == nil || !c.holdsIn(p.group) {
		return nil
	}
	c.forget(p.group)
	return &raftgroup.Claim{Kind: raftgroup.ClaimRelease, Owner: c.owner, Keys: p.writtenKeys()}
}
