package txn

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
)

// Replay answers a Commit whose transaction no node has open: its node is gone,
// or this is a resend. Without the read set it cannot be committed now, so the
// groups either report the first outcome or refuse it for good.
func (ts *Transactions) Replay(ctx context.Context, h Handle, mutations []entity.Mutation) (Outcome, error) {
	if len(mutations) == 0 && h.hasDeferred {
		return Outcome{}, errDeferredChanged // Nobody has their versions now.
	}
	if len(mutations) == 0 {
		return Outcome{At: ts.clock.Now()}, nil
	}
	if h.ReadOnly {
		return Outcome{}, errReadOnly
	}
	h.nameAnchor(mutations)
	m := ts.proposer.newCommitOf(h, mutations)
	for _, mutation := range mutations {
		if !mutation.IncompleteRoot() {
			m.part(mutation.Key.Root())
		}
	}
	at, refused, err := ts.resolver.decide(ctx, m)
	if err != nil {
		return Outcome{}, errUndecided(err, true)
	}
	// Locks are left to upkeep. Only the client's word says that these are the
	// transaction's groups, and resolving on a wrong word would tear it.
	switch {
	case m.contradicted():
		return Outcome{}, errExpired // The handle was committed with other mutations.
	case at != 0:
		return ts.recallOutcome(ctx, m, at)
	case refused == nil:
		return Outcome{}, errForgotten
	}
	err = refused.refusal()
	if refused.result.Status != replica.Failed {
		err = dberr.New(dberr.Aborted, expired+" Nothing was written.")
	}
	ts.open.noteAbort(h, err, ts.sched.Now())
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
func (ts *Transactions) recallOutcome(ctx context.Context, m *commit, at hlc.Timestamp) (Outcome, error) {
	ts.resolver.fence(ctx, m)
	if anchor := m.parts[0]; anchor.err != nil {
		return Outcome{}, errUndecided(anchor.err, true)
	}
	mismatch := readNote(m.parts[0].result.Note, m.mutations)
	if m.parts[0].result.Status == replica.Forgotten {
		return Outcome{}, errForgotten
	}
	if mismatch != nil {
		return Outcome{}, errExpired // The handle was committed with other mutations.
	}
	m.divide(0)
	ts.resolver.fence(ctx, m)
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

// readNote gives mutations the IDs that noteOf recorded. It fails if the note is of other mutations.
func readNote(data []byte, mutations []entity.Mutation) error {
	note := wire.NewReader(data)
	if note.Uint() != uint64(len(mutations)) {
		note.Fail()
	}
	for i, mutation := range mutations {
		if mutation.Incomplete() || mutation.Allocated() {
			mutations[i] = mutation.WithID(note.Int())
		}
	}
	return note.Done()
}
