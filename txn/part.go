package txn

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// commit is one client commit on its way.
type commit struct {
	settings placement.Settings
	rules    placement.Rules
	// queries must give the same results at the commit time.
	queries queryReads
	owner   replica.Owner
	// begun is when the commit's ID was made. It is zero in one that only clears locks away, which no floor may stop.
	begun     hlc.Timestamp
	mutations []entity.Mutation
	parts     []*part
	byGroup   map[entity.Key]*part
	// recognisable says that the client has a handle, so that resending is safe.
	recognisable bool
	// renewable says that a part which is refused for no fault of its own may be tried again under a new ID.
	renewable bool
	// consent, if set, is a group that takes part though it is neither read nor written.
	consent entity.Key

	admitted admitted
	waiting  waitingCall
	// claimant is nil for a plain write. patient says that it must outwait any claim.
	claimant *claimant
	patient  bool
}

// part is what one group has to do with a commit.
type part struct {
	group entity.Key
	// indexes are the positions of the part's mutations in the commit.
	indexes []int
	command replica.Command
	begun   hlc.Timestamp
	// claim, if set, goes with the command. watcher is told if it waits.
	claim   *raftgroup.Claim
	watcher raftgroup.Watcher

	// result and err are from the latest proposal.
	result replica.Result
	err    error
	// sent is set once a command that could write may be in a log.
	sent bool
	// lockedOut says that it is being fenced because it waited for a claim, and not for a turn.
	lockedOut bool
}

func (m *commit) part(group entity.Key) *part {
	p := m.byGroup[group]
	if p == nil {
		p = &part{group: group, begun: m.begun, command: replica.Command{PerEntity: m.rules.PerEntity}}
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
