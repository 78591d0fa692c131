package txn

import (
	"context"
	"fmt"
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

// commit is one client commit on its way.
type commit struct {
	settings placement.Settings
	rules    placement.Rules
	// queries must give the same results at the commit time.
	queries   []Recheck
	owner     replica.Owner
	mutations []entity.Mutation
	parts     []*part
	byGroup   map[entity.Key]*part
	// recognisable says that the client has a handle, so that resending is safe.
	recognisable bool
	// consent, if set, is a group that takes part though it is neither read nor written.
	consent entity.Key
}

// part is what one group has to do with a commit.
type part struct {
	group entity.Key
	// indexes are the positions of the part's mutations in the commit.
	indexes []int
	command replica.Command

	// result and err are from the latest proposal.
	result replica.Result
	err    error
	// sent is set once a command that could write may be in a log.
	sent bool
}

func (c *Coordinator) newCommit(owner replica.Owner, mutations []entity.Mutation) *commit {
	owner.Coordinator = c.Endpoint.ID()
	settings := c.Settings()
	return &commit{settings: settings, rules: settings.Mode.Rules(), owner: owner, mutations: mutations, byGroup: make(map[entity.Key]*part, min(len(mutations), 128))}
}

// newOwner names a commit that has no handle.
func (c *Coordinator) newOwner(ctx context.Context) replica.Owner {
	// Only our own retries can repeat it, and they end with the call.
	remembered := 2 * time.Minute
	if deadline, set := ctx.Deadline(); set {
		remembered = min(max(remembered, deadline.Sub(c.Sched.Wall())+time.Minute), time.Hour)
	}
	now := c.Clock.Now()
	return replica.Owner{ID: replica.CommitID{Expires: now.Add(remembered), Nonce: c.Sched.Random()}, Age: now}
}

func (m *commit) part(group entity.Key) *part {
	p := m.byGroup[group]
	if p == nil {
		p = &part{group: group, command: replica.Command{PerEntity: m.rules.PerEntity}}
		m.byGroup[group], m.parts = p, append(m.parts, p)
	}
	return p
}

// divide gives each mutation, whose key must be complete, to its group's part.
func (m *commit) divide(now hlc.Timestamp) {
	rate := rateOf(m.settings)
	for i, mutation := range m.mutations {
		p := m.part(mutation.Key.Root())
		p.indexes, p.command.Mutations = append(p.indexes, i), append(p.command.Mutations, mutation)
		p.command.RequestTime, p.command.Rate = now, rate
	}
}

// propose sends each part's command to its group, all at once.
func (c *Coordinator) propose(ctx context.Context, parts []*part) {
	proposals := make([]raftgroup.Proposal, len(parts))
	all := make([]*raftgroup.Proposal, len(parts))
	for i, p := range parts {
		p.command.ResolvedBelow = hlc.Timestamp(c.settled.Load())
		proposals[i] = raftgroup.Proposal{Group: raftgroup.ID(p.group), Command: p.command.Encode(), Unborn: p.unborn()}
		if all[i] = &proposals[i]; p.command.Op == replica.OpCommit && p.command.Rate.Interval > 0 {
			all[i].Turn = raftgroup.WaitTurn
		}
		if len(all[i].Command) > maxCommand {
			for _, p := range parts {
				p.err = dberr.Invalidf("the commit's keys and entities come to more than %d bytes in one entity group", maxCommand)
			}
			return
		}
	}
	c.Host.Propose(ctx, all...)
	for i, p := range parts {
		p.result, p.err, p.sent = replica.Result{}, all[i].Err, p.sent || all[i].Sent
		if p.err == nil {
			if p.result, p.err = replica.DecodeResult(all[i].Result); p.err != nil {
				p.err = fmt.Errorf("the answer of group %s: %w", p.group, p.err)
			}
		}
		if op := p.command.Op; p.result.Status == replica.Aborted && (op == replica.OpCommit || op == replica.OpPrepare) {
			c.Host.Counters.Hot.Note(string(p.group), hotspot.Conflicted, c.Sched.Now())
		}
	}
}

func firstError(parts []*part) error {
	for _, p := range parts {
		if p.err != nil {
			return p.err
		}
	}
	return nil
}

func (p *part) unborn() bool {
	return !p.sent && len(p.command.Mutations) > 0 && p.command.Mutations[0].Allocated() && p.command.Mutations[0].Key == p.group
}

func (p *part) lacksResults() bool {
	return p.result.Status != replica.Prepared && p.result.Status != replica.Committed
}

// refusal returns the client's error for a part that can never commit, or nil.
func (p *part) refusal() error {
	switch {
	case p.result.Status == replica.Failed:
		return p.result.Failure
	case p.result.Status.Refused():
		return errConflict(p.group)
	}
	return nil
}

// giveWay waits for the lock that blocked a part. If it is slow to go and we are
// the older, we settle its transaction, which aborts it unless it is fully prepared.
// Only the younger ever just waits, so waits cannot form a cycle.
func (c *Coordinator) giveWay(ctx context.Context, self replica.Owner, p *part, attempt int) error {
	holder := p.result.Holder
	pause := time.Millisecond<<min(attempt, 7) + c.Endpoint.RoundTrip()
	if attempt > 0 && self.OlderThan(holder) {
		if c.finishFor(ctx, holder, []entity.Key{p.group}) == nil {
			return nil
		}
	}
	for _, l := range c.Replica.LocksOf(p.group) {
		if l.ID == holder.ID {
			_ = c.Replica.AwaitRelease(ctx, l, 4*pause) // Released or not, the next step is to try again.
			return ctx.Err()
		}
	}
	return sched.Sleep(ctx, c.Sched, pause)
}

// Outcome is what a successful commit did.
type Outcome struct {
	// At is the commit time of a transaction.
	At hlc.Timestamp
	// Mutations has one result for each mutation, with its times filled in.
	Mutations    []replica.MutationResult
	IndexUpdates int
}

// outcome gathers the parts' results. at is zero if each group has its own time.
func (m *commit) outcome(at hlc.Timestamp) (Outcome, error) {
	out := Outcome{At: at, Mutations: make([]replica.MutationResult, len(m.mutations))}
	for _, p := range m.parts {
		if len(p.result.Mutations) != len(p.indexes) {
			return Outcome{}, errExpired // The handle was committed with other mutations.
		}
		committed := int64(max(at, p.result.At))
		for i, res := range p.result.Mutations {
			if res.Version == 0 {
				res.Version = committed
			}
			if res.Created == 0 {
				res.Created = committed
			}
			out.Mutations[p.indexes[i]] = res
		}
		out.IndexUpdates += p.result.IndexUpdates
	}
	return out, nil
}
