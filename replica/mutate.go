package replica

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// write is the net change that a commit makes to one entity. Either version
// may be nil. In after, a zero time stands for the commit's.
type write struct {
	key               entity.Key
	before, after     *entity.Stored
	changed, conflict bool
}

func versionOf(stored *entity.Stored) int64 {
	if stored == nil {
		return 0
	}
	return stored.Version
}

func (a *application) current(key entity.Key) (*entity.Stored, error) {
	if a.state.Written == 0 {
		return nil, nil // A group that was never written has nothing to read.
	}
	return readEntity(a.engine, key)
}

// evaluate works out what a command's mutations do, and stages nothing.
// A refusal comes back as the result's status.
func (a *application) evaluate(c *Command, checkIDs bool) (res Result, writes []write, err error) {
	res = Result{Mutations: make([]MutationResult, len(c.Mutations)), Note: c.Note}
	writes = make([]write, 0, len(c.Mutations))
	var byKey map[entity.Key]*write
	if len(c.Mutations) > 1 {
		byKey = make(map[entity.Key]*write, len(c.Mutations))
	}
	for i, m := range c.Mutations {
		w := byKey[m.Key]
		if w == nil {
			before, err := a.current(m.Key)
			if err != nil {
				return res, nil, err
			}
			writes = append(writes, write{key: m.Key, before: before, after: before})
			if w = &writes[len(writes)-1]; byKey != nil {
				byKey[m.Key] = w
			}
		}
		if checkIDs && m.Allocated() {
			if taken, err := idTaken(a.engine, &a.state, m.Key, w.after); taken || err != nil {
				return Result{Status: Collided}, nil, err
			}
		}
		if res.Mutations[i], err = w.apply(m, c.RequestTime); err != nil {
			return Result{Status: Failed, Failure: dberr.From(err)}, nil, nil
		}
	}
	return res, writes, nil
}

func idTaken(from kv.Reader, state *State, key entity.Key, stored *entity.Stored) (bool, error) {
	if stored != nil || !state.reserves {
		return stored != nil, nil
	}
	_, reserved, err := from.Get(kv.Reservations.Key(string(key)))
	return reserved, err
}

func (w *write) apply(m entity.Mutation, requestTime hlc.Timestamp) (MutationResult, error) {
	effect := entity.Effect{Conflict: true}
	if !w.conflict || !m.Chained() {
		var err error
		if effect, err = m.Apply(w.after, int64(requestTime)); err != nil {
			return MutationResult{}, err
		}
	}
	if w.conflict = effect.Conflict; effect.Changed {
		var next *entity.Stored
		if effect.Exists {
			if next = (&entity.Stored{Properties: effect.Properties}); w.after != nil {
				next.Created = w.after.Created
			}
		}
		w.after, w.changed = next, true
	}
	res := MutationResult{Exists: w.after != nil, Conflict: effect.Conflict, Transforms: effect.Transforms}
	if res.Exists {
		res.Version, res.Created = w.after.Version, w.after.Created
	}
	return res, nil
}

// write stages a change as of a commit time.
func (a *application) write(w *write, at hlc.Timestamp) error {
	if !w.changed {
		return nil
	}
	if versionOf(w.before) >= int64(at) {
		panic(fmt.Sprintf("entity %s: writing version %d over %d", w.key, at, w.before.Version))
	}
	if w.after != nil {
		if w.after.Version = int64(at); w.after.Created == 0 {
			w.after.Created = int64(at)
		}
	}
	if w.before != nil {
		a.keepReplaced(a.w, w.key, w.before, at)
	}
	a.changes.add(w.key, at, w.before == nil)
	a.state.Written = max(a.state.Written, at)
	rows, err := a.putEntity(a.w, w.key, w.before, w.after)
	a.indexUpdates += rows
	return err
}

// countIndexUpdates lets a prepare report what its resolve will do.
func (a *application) countIndexUpdates(writes []write) error {
	for _, w := range writes {
		rows, err := a.indexer.Update(discard{}, w.key, w.before, w.after, a.composites)
		if err != nil {
			return err
		}
		a.indexUpdates += rows
	}
	return nil
}

type discard struct{}

func (discard) Set(_, _ []byte)         {}
func (discard) Delete([]byte)           {}
func (discard) DeleteRange(_, _ []byte) {}
