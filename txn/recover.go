package txn

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

// fence asks groups, through their logs, what came of a commit. One that has
// not seen it refuses it for good. Groups that have answered are not asked again.
func (c *Coordinator) fence(ctx context.Context, m *commit, groups ...entity.Key) {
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
	c.propose(ctx, unasked)
}

// decide forces the outcome of a commit whose first part is its anchor. It
// returns the commit time, or zero for an abort, in which case refused is nil
// if the commit was too old for anyone to remember how it ended.
func (c *Coordinator) decide(ctx context.Context, m *commit) (at hlc.Timestamp, refused *part, err error) {
	c.fence(ctx, m)
	anchor := m.parts[0]
	if anchor.result.Status == replica.Prepared {
		c.fence(ctx, m, anchor.result.Others...)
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
func (c *Coordinator) finishFor(ctx context.Context, owner replica.Owner, groups []entity.Key) error {
	m := c.newCommit(owner, nil)
	for _, group := range append([]entity.Key{owner.Anchor}, groups...) {
		m.part(group)
	}
	at, _, err := c.decide(ctx, m)
	if err != nil {
		return err
	}
	return c.resolve(ctx, owner.ID, at, m.locked())
}

// Replay answers a Commit whose transaction no node has open: its node is gone,
// or this is a resend. Without the read set it cannot be committed now, so the
// groups either report the first outcome or refuse it for good.
func (c *Coordinator) Replay(ctx context.Context, h Handle, mutations []entity.Mutation) (Outcome, error) {
	if len(mutations) == 0 && h.hasDeferred {
		return Outcome{}, errDeferredChanged // Nobody has their versions now.
	}
	if len(mutations) == 0 {
		return Outcome{At: c.Clock.Now()}, nil
	}
	if h.ReadOnly {
		return Outcome{}, errReadOnly
	}
	h.nameAnchor(mutations)
	m := c.newCommit(h.owner(), mutations)
	for _, mutation := range mutations {
		if !mutation.IncompleteRoot() {
			m.part(mutation.Key.Root())
		}
	}
	at, refused, err := c.decide(ctx, m)
	if err != nil {
		return Outcome{}, errUndecided(err, true)
	}
	// Locks are left to upkeep. Only the client's word says that these are the
	// transaction's groups, and resolving on a wrong word would tear it.
	switch {
	case m.contradicted():
		return Outcome{}, errExpired // The handle was committed with other mutations.
	case at != 0:
		return c.recallOutcome(ctx, m, at)
	case refused == nil:
		return Outcome{}, errForgotten
	}
	err = refused.refusal()
	if refused.result.Status != replica.Failed {
		err = dberr.New(dberr.Aborted, expired+" Nothing was written.")
	}
	c.open.noteAbort(h, err, c.Sched.Now())
	return Outcome{}, err
}

// contradicted reports whether the prepares found show a transaction with another anchor, or without one of the parts.
func (m *commit) contradicted() bool {
	anchor := m.parts[0].result
	if anchor.Status == replica.Prepared {
		return len(anchor.Others) == 0 || len(m.parts) != 1+len(anchor.Others)
	}
	return slices.ContainsFunc(m.parts, func(p *part) bool { return len(p.result.Others) > 0 })
}

// recallOutcome rebuilds a committed transaction's results. The anchor's note has the allocated IDs.
func (c *Coordinator) recallOutcome(ctx context.Context, m *commit, at hlc.Timestamp) (Outcome, error) {
	c.fence(ctx, m)
	if anchor := m.parts[0]; anchor.err != nil {
		return Outcome{}, errUndecided(anchor.err, true)
	}
	note := wire.NewReader(m.parts[0].result.Note)
	if note.Uint() != uint64(len(m.mutations)) {
		note.Fail()
	}
	for i, mutation := range m.mutations {
		if mutation.Incomplete() || mutation.Allocated() {
			m.mutations[i] = mutation.WithID(note.Int())
		}
	}
	if m.parts[0].result.Status == replica.Forgotten {
		return Outcome{}, errForgotten
	}
	if note.Done() != nil {
		return Outcome{}, errExpired // The handle was committed with other mutations.
	}
	m.divide(0)
	c.fence(ctx, m)
	m.parts = slices.DeleteFunc(m.parts, func(p *part) bool { return len(p.indexes) == 0 })
	for _, p := range m.parts {
		if p.err != nil {
			return Outcome{}, errUndecided(p.err, true)
		}
		if p.result.Status == replica.Forgotten {
			return Outcome{}, errForgotten
		}
	}
	return m.outcome(at)
}

// noteOf is never empty, so it also tells the anchor from the other groups.
func noteOf(mutations []entity.Mutation) []byte {
	note := wire.AppendUint(nil, len(mutations))
	for _, mutation := range mutations {
		if mutation.Allocated() {
			note = wire.AppendUint(note, mutation.Key.ID())
		}
	}
	return note
}

var workingCall = peer.Method[replica.CommitID, bool]{Name: "txn.working", Lane: peer.Calls}

func (c *Coordinator) serveWorking(_ context.Context, _ peer.NodeID, id replica.CommitID) (bool, error) {
	return c.open.isCommitting(id), nil
}

// recoverLocks finishes the transactions whose locks have stood for a while and
// whose coordinators are no longer at work on them.
func (c *Coordinator) recoverLocks(ctx context.Context) {
	const patience, attemptTime, atOnce = 200 * time.Millisecond, 3 * time.Second, 256
	type stale struct {
		owner  replica.Owner
		groups []entity.Key
	}
	var all []stale
	for _, l := range c.heldLocks() {
		// Replicas take turns, so that usually one does the work.
		turn := time.Duration(1 + max(slices.Index(c.Holders(l.Group), c.Endpoint.ID()), 0))
		switch {
		case c.Sched.Now()-l.Since < turn*(patience+2*c.Endpoint.RoundTrip()):
		case len(all) > 0 && all[len(all)-1].owner.ID == l.ID:
			all[len(all)-1].groups = append(all[len(all)-1].groups, l.Group)
		case len(all) < atOnce:
			all = append(all, stale{l.Owner, []entity.Key{l.Group}})
		}
	}
	if len(all) == 0 {
		return
	}
	ctx, cancel := c.Sched.WithTimeout(ctx, attemptTime+8*c.Endpoint.RoundTrip())
	defer cancel()
	err := sched.Parallel(c.Sched, len(all), func(i int) error {
		// A coordinator that does not say so promptly is not at work.
		asking, cancel := c.Sched.WithTimeout(ctx, attemptTime/3+4*c.Endpoint.RoundTrip())
		defer cancel()
		if working, _ := workingCall.Call(asking, c.Endpoint, all[i].owner.Coordinator, all[i].owner.ID); working {
			return nil
		}
		return c.finishFor(ctx, all[i].owner, all[i].groups)
	})
	if err != nil {
		c.Log.Debug("could not recover a transaction yet", "error", err)
	}
}
