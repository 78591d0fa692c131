package replica

import (
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// maxRetained bounds the bytes of entities that a command keeps between evaluating its
// mutations and writing them. A short command can name gigabytes of stored entities.
const maxRetained = 16 << 20

// write is the net change that a commit makes to one entity. Either version
// may be nil. In after, a zero time stands for the commit's.
type write struct {
	key entity.Key
	// first and repeats are the positions of the entity's mutations in the command.
	first   int
	repeats []int

	before, after     *entity.Stored
	changed, conflict bool
	// evicted says that the versions were let go, and must be worked out again.
	evicted bool
}

// writesOf returns one write, not yet evaluated, for each entity, in order of first mention.
func writesOf(mutations []entity.Mutation) []write {
	writes, byKey := make([]write, 0, len(mutations)), make(map[entity.Key]int, len(mutations))
	for i := range mutations {
		key := mutations[i].Key
		if at, seen := byKey[key]; seen {
			writes[at].repeats = append(writes[at].repeats, i)
		} else {
			byKey[key] = len(writes)
			writes = append(writes, write{key: key, first: i})
		}
	}
	return writes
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
	if stored, known := a.found.get(key); known {
		return stored, nil
	}
	stored, err := readEntity(a.engine, key)
	if err == nil {
		a.found.keep(key, stored)
	}
	return stored, err
}

// foundEntities are the first few small entities that a command read. A transaction
// reads each to check it, to evaluate its prepare, and again at its resolve.
type foundEntities struct {
	count  int
	keys   [2]entity.Key
	stored [2]*entity.Stored
}

func (v *foundEntities) get(key entity.Key) (_ *entity.Stored, known bool) {
	if i := slices.Index(v.keys[:v.count], key); i >= 0 {
		return v.stored[i], true
	}
	return nil, false
}

func (v *foundEntities) keep(key entity.Key, stored *entity.Stored) {
	const small = 1 << 10 // A wide transaction has a lock in each group.
	if v.count < len(v.keys) && sizeOf(stored) <= small {
		v.keys[v.count], v.stored[v.count] = key, stored
		v.count++
	}
}

// refusedAt is the result of a command that cannot commit, and the position of the mutation that says so.
type refusedAt struct {
	Result
	position int
}

// evaluate works out what a command's mutations do, and stages nothing.
// The earliest refusal comes back as the result's status.
func (a *application) evaluate(c *Command, checkIDs bool) (res Result, writes []write, err error) {
	res.Note = c.Note
	if len(c.Mutations) == 1 {
		a.loneWrite[0] = write{key: c.Mutations[0].Key}
		res.Mutations, writes = a.loneResult[:], a.loneWrite[:]
	} else {
		res.Mutations, writes = make([]MutationResult, len(c.Mutations)), writesOf(c.Mutations)
	}
	var earliest *refusedAt
	retained := 0
	for i := range writes {
		w := &writes[i]
		if earliest != nil && earliest.position < w.first {
			break
		}
		refused, err := a.evaluateEntity(c, w, res.Mutations, checkIDs)
		if err != nil {
			return res, nil, err
		}
		if refused != nil && (earliest == nil || refused.position < earliest.position) {
			earliest = refused
		}
		retained += sizeOf(w.before) + sizeOf(w.after)
		if retained > maxRetained {
			w.before, w.after, w.evicted = nil, nil, true
		}
	}
	if earliest != nil {
		return earliest.Result, nil, nil
	}
	return res, writes, nil
}

// evaluateEntity runs one entity's mutations over its stored version, and fills in their results.
func (a *application) evaluateEntity(c *Command, w *write, results []MutationResult, checkIDs bool) (*refusedAt, error) {
	stored, err := a.current(w.key)
	if err != nil {
		return nil, err
	}
	w.before, w.after = stored, stored
	for position, later := w.first, w.repeats; ; position, later = later[0], later[1:] {
		m := c.Mutations[position]
		if checkIDs && m.Allocated() {
			if taken, err := idTaken(a.engine, &a.state, m.Key, w.after); taken || err != nil {
				return &refusedAt{Result{Status: Collided}, position}, err
			}
		}
		results[position], err = w.apply(m, c.RequestTime)
		switch {
		case dberr.Is(err, dberr.Internal):
			// The fault is this replica's. To record a refusal would be to differ from the others.
			return nil, fmt.Errorf("entity %s: %w", w.key, err)
		case err != nil:
			return &refusedAt{c.failure(m, err), position}, nil
		case len(later) == 0:
			return nil, nil
		}
	}
}

// failure returns the result of a command that has a mutation which cannot be applied.
func (c *Command) failure(m entity.Mutation, err error) Result {
	if c.version1 {
		return Result{Status: Failed, Failure: dberr.From(err)}
	}
	return Result{Status: Failed, refusal: new(m.RefusalOf(err))}
}

// eachWrite visits the writes that evaluate returned. The store does not show
// what a command has staged, so an evicted one comes out as it did the first time.
func (a *application) eachWrite(c *Command, writes []write, visit func(*write) error) error {
	var results []MutationResult
	for i := range writes {
		w := &writes[i]
		if w.evicted {
			if results == nil {
				results = make([]MutationResult, len(c.Mutations))
			}
			w = &write{key: w.key, first: w.first, repeats: w.repeats}
			if _, err := a.evaluateEntity(c, w, results, false); err != nil {
				return err
			}
		}
		if err := visit(w); err != nil {
			return err
		}
	}
	return nil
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
	w.conflict = effect.Conflict
	if effect.Changed {
		var next *entity.Stored
		if effect.Exists {
			next = &entity.Stored{Properties: effect.Properties}
			if w.after != nil {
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
		w.after.Version = int64(at)
		if w.after.Created == 0 {
			w.after.Created = int64(at)
		}
	}
	if w.before != nil {
		a.keepReplaced(a.w, w.key, w.before, at)
	}
	if w.after == nil {
		a.deleted = true
		a.noteChange(a.w, w.key, at)
	}
	a.state.Written = max(a.state.Written, at)
	rows, err := a.putEntity(a.w, w.key, w.before, w.after)
	a.indexUpdates += rows
	return err
}

// countIndexUpdates lets a prepare report what its resolve will do.
func (a *application) countIndexUpdates(writes []write) error {
	return a.eachWrite(&a.Command, writes, func(w *write) error {
		rows, err := a.indexer.Update(discard{}, w.key, w.before, w.after, a.composites)
		a.indexUpdates += rows
		return err
	})
}

type discard struct{}

func (discard) Set(_, _ []byte)         {}
func (discard) Delete([]byte)           {}
func (discard) DeleteRange(_, _ []byte) {}
