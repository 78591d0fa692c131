package txn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// maxCommand is below the largest frame. Keys grow when stored, so a request within its limit can pass it.
const maxCommand = 48 << 20

// proposer makes commits, and carries their parts' commands to the groups.
type proposer struct {
	env
	host     *raftgroup.Host
	settings func() placement.Settings
	// settled is the cluster's latest known replica.Command.ResolvedBelow.
	settled atomic.Int64
}

func (pr *proposer) newCommit(owner replica.Owner, mutations []entity.Mutation) *commit {
	owner.Coordinator = pr.endpoint.ID()
	settings := pr.settings()
	return &commit{
		settings: settings, rules: settings.Rules(), owner: owner, mutations: mutations, byGroup: make(map[entity.Key]*part, min(len(mutations), 128)),
		waiting: waitingCall{count: pr.waitingCalls},
	}
}

// newPlainCommit is newCommit for one that has no handle.
func (pr *proposer) newPlainCommit(ctx context.Context, mutations []entity.Mutation) *commit {
	m := pr.newCommit(pr.newOwner(ctx), mutations)
	m.begun = m.owner.Age
	return m
}

// newCommitOf is newCommit for a transaction's.
func (pr *proposer) newCommitOf(h Handle, mutations []entity.Mutation) *commit {
	m := pr.newCommit(h.owner(), mutations)
	m.begun = max(h.begunAt(), 1)
	return m
}

// newOwner names a commit that has no handle.
func (pr *proposer) newOwner(ctx context.Context) replica.Owner {
	// Only our own retries can repeat it, and they end with the call.
	remembered := 2 * time.Minute
	if left := pr.sched.Remaining(ctx); left != sched.Forever {
		remembered = min(max(remembered, left+time.Minute), time.Hour)
	}
	now := pr.clock.Now()
	return replica.Owner{ID: replica.CommitID{Expires: now.Add(remembered), Nonce: pr.sched.Random()}, Age: now}
}

// propose sends each part's command to its group, all at once.
func (pr *proposer) propose(ctx context.Context, parts []*part) {
	proposals := make([]raftgroup.Proposal, len(parts))
	all := make([]*raftgroup.Proposal, len(parts))
	for i, p := range parts {
		p.command.ResolvedBelow = hlc.Timestamp(pr.settled.Load())
		proposals[i] = raftgroup.Proposal{Group: raftgroup.ID(p.group), Command: p.command.Encode(), Unborn: p.unborn(), Begun: p.begun, Claim: p.claim, Watcher: p.watcher}
		all[i] = &proposals[i]
		if p.command.ReadAt != 0 {
			all[i].Begun = min(p.begun, p.command.ReadAt) // A reclaimed group no longer knows when it was last written.
		}
		if p.command.Op == replica.OpCommit && p.command.Rate.Interval > 0 {
			all[i].Turn = raftgroup.WaitTurn
		}
		if len(all[i].Command) > maxCommand {
			for _, p := range parts {
				p.err = dberr.Invalidf("the commit's keys and entities come to more than %d bytes in one entity group", maxCommand)
			}
			return
		}
	}
	pr.host.Propose(ctx, all...)
	for i, p := range parts {
		p.result, p.err, p.sent = replica.Result{}, all[i].Err, p.sent || all[i].Sent
		if errors.Is(p.err, raftgroup.ErrTooOld) {
			p.result.Status, p.err = replica.Forgotten, nil
		} else if p.err == nil {
			if p.result, p.err = replica.DecodeResult(all[i].Result); p.err != nil {
				p.err = fmt.Errorf("the answer of group %s: %w", p.group, p.err)
			}
		}
		if op := p.command.Op; p.result.Status == replica.Aborted && (op == replica.OpCommit || op == replica.OpPrepare) {
			pr.host.Counters.Hot.Note(string(p.group), hotspot.Conflicted, pr.sched.Now())
		}
	}
}
