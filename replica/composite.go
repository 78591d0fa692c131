package replica

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// A composite index is kept up by every write from the moment that it is declared
// here, while its build walks the kind and adds the rows of what was there before.
// Both run on the host's loop, and a build's row is in the same batch as the index
// rows that it speaks of, so a crash loses nothing but time.

const buildPrefix = "composite/"

// Build is how far this node has come with a composite index.
type Build struct {
	index.Definition
	// Next is the row of the kind index at which the walk goes on.
	Next []byte `json:"Next,omitempty"`
	// Walked counts the entities that it has passed.
	Walked int64 `json:"Walked"`
	Done   bool  `json:"Done"`
	// Exploded names an entity that would have had too many rows. The index lacks it, and so serves no query.
	Exploded string `json:"Exploded,omitempty"`
}

func newBuild(d index.Definition) *Build { return &Build{Definition: d, Next: kv.KindIndex.Key("")} }

func (b *Build) key() []byte { return entity.AppendInt(kv.Meta.Key(buildPrefix), int64(b.ID)) }

// passed reports whether the walk is beyond an entity.
func (b *Build) passed(key entity.Key) bool {
	if b.Done {
		return true
	}
	partition, path := key.Split()
	return bytes.Compare(index.AppendPath(index.AppendKindPrefix(nil, kv.KindIndex, partition, b.Kind), path), b.Next) < 0
}

// builds belongs to the host's loop, but for usable.
type builds struct {
	// all is in order of ID.
	all []*Build
	// usable loses an index before its rows go wrong, and gains one only after they are visible.
	usable  atomic.Pointer[[]index.Definition]
	changed bool
}

// Builds returns the state of each composite index that this node keeps, in order of ID.
func (r *Replica) Builds() (all []*Build, err error) {
	err = kv.Scan(r.engine, kv.Meta.Key(buildPrefix), func(_, value []byte) error {
		all = append(all, new(Build))
		return json.Unmarshal(value, all[len(all)-1])
	})
	return all, err
}

func (r *Replica) loadBuilds() (err error) {
	r.builds.all, err = r.Builds()
	r.composites = r.builds.definitions(func(*Build) bool { return true })
	r.builds.publish()
	return err
}

func (s *builds) definitions(keep func(*Build) bool) (kept []index.Definition) {
	for _, b := range s.all {
		if keep(b) {
			kept = append(kept, b.Definition)
		}
	}
	return kept
}

func (s *builds) publish() {
	usable := s.definitions(func(b *Build) bool { return b.Done && b.Exploded == "" && !b.IsExpiry() })
	s.usable.Store(&usable)
	s.changed = false
}

func (s *builds) withdraw(id uint64) {
	usable := slices.DeleteFunc(slices.Clone(*s.usable.Load()), func(d index.Definition) bool { return d.ID == id })
	s.usable.Store(&usable)
}

func (s *builds) find(id uint64) *Build {
	if i, found := slices.BinarySearchFunc(s.all, id, func(b *Build, id uint64) int { return cmp.Compare(b.ID, id) }); found {
		return s.all[i]
	}
	return nil
}

func (s *builds) save(w kv.Writer, b *Build) {
	value, err := json.Marshal(b)
	if err != nil {
		panic(fmt.Sprintf("replica: encoding the build of index %d: %v", b.ID, err))
	}
	w.Set(b.key(), value)
	s.changed = true
}

// Composites returns the indexes that a query here would use now.
func (r *Replica) Composites() []index.Definition { return *r.builds.usable.Load() }

// rowsAndIndexes returns the store at one instant, and the indexes that are complete in it. It
// reads the list on both sides of that instant, since with one reading:
//  1. The list is read, and has an index.
//  2. The index is dropped, and its rows are deleted.
//  3. The store is opened, and a query finds the index empty.
func (r *Replica) rowsAndIndexes() (kv.Snapshot, []index.Definition) {
	for {
		usable := r.builds.usable.Load()
		rows := r.engine.Snapshot()
		if usable == r.builds.usable.Load() {
			return rows, *usable
		}
		rows.Close()
	}
}

// noteExplosions gives up on the indexes that the indexer has just left an entity out of.
func (r *Replica) noteExplosions(w kv.Writer, key entity.Key) {
	for _, id := range r.indexer.Exploded() {
		if b := r.builds.find(id); b.Exploded == "" {
			b.Exploded = key.String()
			r.builds.withdraw(id)
			r.builds.save(w, b)
		}
	}
}

// retryExploded builds the failed indexes anew, for when the entities that they failed on may be gone.
func (r *Replica) retryExploded(w kv.Writer) {
	for _, b := range r.builds.all {
		if b.Exploded != "" {
			r.dropRows(w, b)
			*b = *newBuild(b.Definition)
			r.builds.save(w, b)
		}
	}
}

func (r *Replica) dropRows(w kv.Writer, b *Build) {
	w.DeleteRange(b.Prefix(), kv.PrefixEnd(b.Prefix()))
	r.usage.drop(b.ID)
}

// Declare makes these, which are in order of ID, the composite indexes that the
// node keeps, and drops the rows of any other. It runs under Host.Exclusively.
func (r *Replica) Declare(w kv.Writer, declared []index.Definition) {
	s := &r.builds
	next := make([]*Build, len(declared))
	for i, d := range declared {
		next[i] = s.find(d.ID)
		if next[i] == nil {
			next[i] = newBuild(d)
			s.save(w, next[i])
		}
	}
	previous := s.all
	s.all, r.composites = next, declared
	for _, b := range previous {
		if s.find(b.ID) == nil {
			s.withdraw(b.ID)
			w.Delete(b.key())
			r.dropRows(w, b)
		}
	}
}

// BuildSome does about so many rows' work on unfinished indexes, and reports
// whether any may be left. It runs under Host.Exclusively.
func (r *Replica) BuildSome(w kv.Writer, budget int) (more bool, err error) {
	for _, b := range r.builds.all {
		if b.Done || b.Exploded != "" {
			continue
		}
		if budget, err = r.walkKind(w, b, budget); err != nil {
			return false, fmt.Errorf("build index %d: %w", b.ID, err)
		}
		r.builds.save(w, b)
		if budget <= 0 {
			return true, nil
		}
	}
	return false, nil
}

// walkKind indexes entities of the build's kind, and returns what is left of the budget.
func (r *Replica) walkKind(w kv.Writer, b *Build, budget int) (left int, err error) {
	const bytesPerRow = 512
	b.Next, err = eachOfKind(r.engine, b.Kind, b.Next, &budget, func(key entity.Key, stored *entity.Stored) error {
		rows, err := r.indexer.Build(w, key, stored, b.Definition)
		if err != nil {
			return err
		}
		r.noteExplosions(w, key)
		growth := r.indexer.Growth()[0]
		r.usage.add(key, b.ID, countsOf(growth))
		b.Walked++
		budget -= rows + (sizeOf(stored)+int(growth.Bytes))/bytesPerRow
		return nil
	})
	b.Done = err == nil && b.Next == nil
	return budget, err
}
