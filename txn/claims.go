package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

const (
	// A write with no handle waits this long for a transaction's locks, and a transaction longer.
	writePatience, transactionPatience = 5 * time.Second, 20 * time.Second
	// maxWaitingCalls is below the calls that a node takes at once, so that the Commit which would free them can get in.
	maxWaitingCalls = 1536
)

// claims has the node's transactions that take locks, and speaks for them to the leaders.
type claims struct {
	env
	host  *raftgroup.Host
	tasks *sched.Tasks

	mu   sync.Mutex
	byID map[uint64]*claimant
	// deferred counts, for each key, the claimants whose first lookups deferred it.
	deferred map[entity.Key]int
}

func newClaims(e env, host *raftgroup.Host, tasks *sched.Tasks) *claims {
	all := &claims{env: e, host: host, tasks: tasks, byID: map[uint64]*claimant{}, deferred: map[entity.Key]int{}}
	raftgroup.DemandCall.Serve(e.endpoint, all.serveDemand)
	return all
}

func (all *claims) open(owner replica.Owner, patience time.Duration) *claimant {
	c := &claimant{owner: raftgroup.ClaimOwner{Node: all.endpoint.ID(), ID: max(owner.ID.Nonce, 1), Age: owner.Age}, patience: patience}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byID[c.owner.ID] = c
	return c
}

// close ends a claimant. A leader finds that out when someone waits; release tells them all at once.
func (all *claims) close(c *claimant) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, c.owner.ID)
	for _, key := range c.deferred {
		all.deferred[key]--
		if all.deferred[key] == 0 {
			delete(all.deferred, key)
		}
	}
	c.deferred = nil
}

// release lets go of all of a claimant's claims, and does not wait.
func (all *claims) release(c *claimant) {
	if releases := c.releases(); len(releases) > 0 {
		all.tasks.Go(func(ctx context.Context) { all.host.Propose(ctx, releases...) })
	}
}

func (c *claimant) releases() (all []*raftgroup.Proposal) {
	for _, group := range c.forgetAll() {
		all = append(all, claimProposal(group, &raftgroup.Claim{Kind: raftgroup.ClaimRelease, Owner: c.owner}, nil))
	}
	return all
}

func (all *claims) serveDemand(_ context.Context, _ peer.NodeID, d raftgroup.Demand) (raftgroup.Concession, error) {
	all.mu.Lock()
	c := all.byID[d.Holder]
	all.mu.Unlock()
	if c == nil {
		return raftgroup.Concession{Gives: raftgroup.HolderEnded}, nil
	}
	return c.concede(d, all.sched.Now(), 10*time.Millisecond+2*all.endpoint.RoundTrip()), nil
}

func (all *claims) noteDeferred(c *claimant, reads []replica.Read) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID[c.owner.ID] == c {
		for _, read := range reads {
			c.deferred = append(c.deferred, read.Key)
			all.deferred[read.Key]++
		}
	}
}

func (all *claims) allDeferred(keys []entity.Key) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key entity.Key) bool { return all.deferred[key] == 0 })
}

func claimKey(key entity.Key) raftgroup.ClaimKey {
	return raftgroup.ClaimKey(xxhash.Sum64String(string(key)))
}

// writtenKeys leaves out those just allocated, which nobody can have read.
func (p *part) writtenKeys() (keys []raftgroup.ClaimKey) {
	for i := range p.command.Mutations {
		if m := &p.command.Mutations[i]; !m.Allocated() {
			keys = append(keys, claimKey(m.Key))
		}
	}
	return keys
}

func claimProposal(group entity.Key, c *raftgroup.Claim, w raftgroup.Watcher) *raftgroup.Proposal {
	return &raftgroup.Proposal{Group: raftgroup.ID(group), Turn: raftgroup.ClaimOnly, Claim: c, Watcher: w}
}

// claimFailure returns the client's error for the first of some claims that was refused, or else err.
func claimFailure(all []*raftgroup.Proposal, err error) error {
	for _, p := range all {
		if errors.Is(p.Err, raftgroup.ErrClaimRefused) {
			return errLocked(entity.Key(p.Group))
		}
	}
	return err
}

// waitingCall counts one call among a node's that wait for claims. It is a raftgroup.Watcher.
type waitingCall struct {
	count   *atomic.Int64
	counted bool
}

// MayWait implements raftgroup.Watcher.
func (w *waitingCall) MayWait() bool {
	if !w.counted && w.count.Load() < maxWaitingCalls {
		w.counted = true
		w.count.Add(1)
	}
	return w.counted
}

func (w *waitingCall) end() {
	if w.counted {
		w.counted = false
		w.count.Add(-1)
	}
}

// Claim has a read lock some keys for a transaction, which may be another node's.
type Claim struct {
	Owner raftgroup.ClaimOwner
	Try   uint64
	Keys  []entity.Key

	byGroup map[entity.Key]*raftgroup.Proposal
}

// Shared reports, after the read, whether other readers may hold a key too.
func (c *Claim) Shared(key entity.Key) bool {
	p := c.byGroup[key.Root()]
	return p == nil || p.Shared()
}

func (c *Claim) proposals(patience time.Duration, w raftgroup.Watcher) (all []*raftgroup.Proposal) {
	c.byGroup = make(map[entity.Key]*raftgroup.Proposal, min(len(c.Keys), 8))
	for _, key := range c.Keys {
		p := c.byGroup[key.Root()]
		if p == nil {
			p = claimProposal(key.Root(), &raftgroup.Claim{Kind: raftgroup.ClaimRead, Owner: c.Owner, Try: c.Try, Patience: patience}, w)
			c.byGroup[key.Root()], all = p, append(all, p)
		}
		p.Claim.Keys = append(p.Claim.Keys, claimKey(key))
	}
	return all
}
