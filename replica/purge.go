package replica

import (
	"bytes"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// decidedAt is the time of the commit, or the stamp of its refusal. Its commit began before that.
func (o outcome) decidedAt() hlc.Timestamp {
	if r := wire.NewReader(o.result); Status(r.Uint()) == Committed {
		return hlc.Timestamp(r.Int())
	}
	return o.resolved
}

// purgeable is droppable for when leaders refuse every commit that began before a floor.
func (o outcome) purgeable(floor, resolvedBelow hlc.Timestamp) bool {
	return o.decidedAt() < floor && o.resolved < max(resolvedBelow, 1)
}

// quotesData reports whether the outcome has a key or a value in it.
func (o outcome) quotesData() bool {
	res, err := DecodeResult(o.result)
	return err != nil || res.Status == Failed || slices.ContainsFunc(res.Mutations, func(m MutationResult) bool { return len(m.Transforms) > 0 })
}

// purgeOutcomes drops those from before the floor of a tidy that has one.
func (a *application) purgeOutcomes() error {
	a.state.recent = slices.DeleteFunc(a.state.recent, func(o outcome) bool { return o.purgeable(a.At, a.ResolvedBelow) })
	prefix, dropped := kv.Outcomes.Key(string(a.group)), 0
	it := a.engine.Iter(prefix, kv.PrefixEnd(prefix))
	for more := it.First(); more && dropped < tidyRows; more = it.Next() {
		if readOutcome(CommitID{}, wire.NewReader(it.Value())).purgeable(a.At, a.ResolvedBelow) {
			a.w.Delete(it.Key())
			dropped++
		}
	}
	return it.Close()
}

// Unpurged lists, in order, the groups that need a tidy with a floor: they have an outcome from before
// it that is a row of its own, or that quotes data. It looks at every record.
func (r *Replica) Unpurged(floor hlc.Timestamp) (groups []entity.Key, err error) {
	view := r.engine.Snapshot()
	defer view.Close()
	err = errors.Join(
		kv.Scan(view, kv.Outcomes.Key(""), func(key, value []byte) error {
			group, id := splitCommitKey(key)
			if readOutcome(id, wire.NewReader(value)).decidedAt() < floor && (len(groups) == 0 || groups[len(groups)-1] != group) {
				groups = append(groups, group)
			}
			return nil
		}),
		raftgroup.ScanGroups(view, "", "", func(g raftgroup.StoredGroup) error {
			record, err := g.Record()
			if err != nil {
				return err
			}
			s, err := DecodeState(record.State)
			if slices.ContainsFunc(s.recent, func(o outcome) bool { return o.decidedAt() < floor && o.quotesData() }) {
				groups = append(groups, entity.Key(g.ID))
			}
			return err
		}))
	slices.Sort(groups)
	return slices.Compact(groups), err
}

// RaiseFloor has every view from before a time refused, whatever was to be kept for it. It must come before any record is reclaimed.
func (r *Replica) RaiseFloor(floor hlc.Timestamp) {
	r.moveHorizon(func(h *Horizon) *Horizon {
		raised := &Horizon{All: max(h.All, floor), Spared: map[string]hlc.Timestamp{}}
		for prefix, at := range h.Spared {
			raised.Spared[prefix] = max(at, floor)
		}
		return raised
	})
}

// PurgeHistory deletes every replaced version and change from before a floor that has been raised, and all that was made from them.
func (r *Replica) PurgeHistory(floor hlc.Timestamp) error {
	if err := errors.Join(r.FoldUsage(), r.FileChanges()); err != nil {
		return err
	}
	// An undoing that some view has now will be kept later. The count stops any newer view from taking it.
	erasures, err := countErasures(r.engine)
	if err != nil {
		return err
	}
	batch := &choppedBatch{Batch: r.engine.NewBatch()}
	batch.Set(changesErasedKey, wire.AppendUint(nil, erasures+1))
	for _, space := range byPeriod {
		batch.DeleteRange(periodIn(space, 0), periodIn(space, periodOf(floor)))
	}
	err = kv.Scan(r.engine, periodPrefix(periodOf(floor)), func(row, _ []byte) error {
		if timeEnding(row) < floor {
			batch.Delete(row)
		}
		return batch.commitIfLarge()
	})
	if err = errors.Join(err, r.purgeChanges(batch, floor)); err != nil {
		return err
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	r.undoings.drop(func(*undoing) bool { return true })
	return r.DropOverlays()
}

// purgeChanges rewrites the filed rows that have changes from before a floor. Any later row may have some.
func (r *Replica) purgeChanges(batch *choppedBatch, floor hlc.Timestamp) (err error) {
	it := r.engine.Iter(periodIn(kv.Changes, periodOf(floor)), kv.PrefixEnd(kv.Changes.Key("")))
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		var kept []byte
		err = eachChange(it.Value(), func(key []byte, at hlc.Timestamp) (err error) {
			needed := at >= floor
			if at == 0 { // It came with a copy, at a time that is not known.
				_, needed, err = r.engine.Get(kv.Entities.Key(string(key)))
			}
			if needed {
				kept = appendChange(kept, key, at)
			}
			return err
		})
		switch {
		case len(kept) == 0:
			batch.Delete(it.Key())
		case !bytes.Equal(kept, it.Value()):
			batch.Set(it.Key(), kept)
		}
		err = errors.Join(err, batch.commitIfLarge())
	}
	return errors.Join(err, it.Close())
}

// choppedBatch is for changes that need not take effect together.
type choppedBatch struct{ kv.Batch }

func (b *choppedBatch) commitIfLarge() error {
	if b.Size() < maxFiling {
		return nil
	}
	return b.Commit()
}

// PurgeFailedBuilds builds anew the indexes that failed, since each names the entity that it failed on. It runs under Host.Exclusively.
func (r *Replica) PurgeFailedBuilds(w kv.Writer) error {
	r.retryExploded(w)
	return nil
}
