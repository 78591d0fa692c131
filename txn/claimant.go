package txn

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// maxClaims is how many entities one transaction locks by reading them. The rest are only checked when it commits.
const maxClaims = 20_000

// claimant is what a transaction's node knows of its claims, and decides what to give up. It does no I/O.
type claimant struct {
	owner    raftgroup.ClaimOwner
	patience time.Duration

	mu sync.Mutex
	// try counts its concessions. A grant counts only if there was none since it was asked for.
	try uint64
	// groups are those whose leaders may have a claim of its. Each is true while no other reader can have joined it there.
	groups map[entity.Key]bool
	// keys are those that it has been granted as a reader.
	keys map[entity.Key]struct{}
	// deferred are the keys that its first lookup deferred.
	deferred []entity.Key
	// inCall is set while the client waits for a read or a commit, and callSince says since when.
	inCall    bool
	callSince time.Duration
	// shown says that a read has returned. Until then it loses nothing by yielding but its place.
	shown bool
	// pinned says that its prepares may be on their way, so that it is too late to give anything up.
	pinned bool
}

func (c *claimant) beginCall(now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inCall, c.callSince = true, now
}

func (c *claimant) endCall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inCall = false
}

// askToRead notes the groups of some keys before they are claimed. It reports false if the transaction has enough claims.
func (c *claimant) askToRead(keys []entity.Key) (try uint64, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.keys) >= maxClaims {
		return c.try, false
	}
	for _, key := range keys {
		c.noteGroupLocked(key.Root())
	}
	return c.try, true
}

func (c *claimant) noteGroupLocked(group entity.Key) {
	if c.groups == nil {
		c.groups, c.keys = map[entity.Key]bool{}, map[entity.Key]struct{}{}
	}
	if _, known := c.groups[group]; !known {
		c.groups[group] = true
	}
}

// granted notes a reader's claim.
func (c *claimant) granted(key entity.Key, shared bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sole, asked := c.groups[key.Root()]; asked {
		c.keys[key], c.groups[key.Root()] = struct{}{}, sole && !shared
	}
}

// show reports whether what was asked for at a try is still held, so that a read may return.
func (c *claimant) show(try uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shown = c.shown || try == c.try
	return try == c.try
}

// askToWrite returns the parts that write a key which it does not have to itself. If there are none, it is pinned.
func (c *claimant) askToWrite(parts []*part) (unsure []*part, try uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range parts {
		if slices.ContainsFunc(p.command.Mutations, func(m entity.Mutation) bool {
			_, read := c.keys[m.Key]
			return !m.Allocated() && (!read || !c.groups[p.group])
		}) {
			c.noteGroupLocked(p.group)
			unsure = append(unsure, p)
		}
	}
	c.pinned = len(unsure) == 0
	return unsure, c.try
}

// pin reports whether what was asked for at a try is still held. If so, it will be to the end.
func (c *claimant) pin(try uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinned = try == c.try
	return c.pinned
}

// concede answers a leader. A call that has lasted longer than brief is taken to be waiting for a claim.
func (c *claimant) concede(d raftgroup.Demand, now, brief time.Duration) raftgroup.Concession {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := raftgroup.Concession{Try: c.try}
	switch {
	case c.pinned:
		return answer
	case d.Overdue || (d.Older && c.inCall && (!c.shown || now-c.callSince > brief)):
		answer.Gives = raftgroup.HolderYields
	case d.Share:
		answer.Gives = raftgroup.HolderShares
	default:
		return answer
	}
	c.try++
	if _, asked := c.groups[entity.Key(d.Group)]; asked {
		c.groups[entity.Key(d.Group)] = false
	}
	return answer
}

// holdsIn reports whether a group's leader may have a claim of its.
func (c *claimant) holdsIn(group entity.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, asked := c.groups[group]
	return asked
}

// forget notes that the claims in a group have been released.
func (c *claimant) forget(group entity.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.groups, group)
}

// forgetAll returns the groups in which it may have claims, which the caller is to release.
func (c *claimant) forgetAll() []entity.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	groups := slices.Sorted(maps.Keys(c.groups))
	c.groups, c.keys = nil, nil
	return groups
}

func (c *claimant) hasShown() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shown
}
