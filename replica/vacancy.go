package replica

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup"
)

// Vacancy is the test of whether a group is as good as one that was never written:
// it has no rows, and nothing has happened in it since a floor. Reads and commits from before that must then be refused.
type Vacancy struct {
	Floor hlc.Timestamp
	// ResolvedBelow is as in Command.
	ResolvedBelow hlc.Timestamp
}

// Holds is a raftgroup.Vacant.
func (v Vacancy) Holds(rows kv.Walker, group raftgroup.ID, state []byte) (bool, error) {
	s, empty, err := emptyState(rows, group, state)
	if !empty || s.lastEvent() >= v.Floor {
		return false, err
	}
	for _, o := range s.recent {
		if !o.purgeable(v.Floor, v.ResolvedBelow) {
			return false, nil
		}
	}
	for _, space := range []kv.Space{kv.Locks, kv.Outcomes} {
		if has, err := hasRows(rows, space, group); has || err != nil {
			return false, err
		}
	}
	return true, nil
}

func hasRows(rows kv.Walker, space kv.Space, group raftgroup.ID) (bool, error) {
	prefix := space.Key(string(group))
	it := rows.Iter(prefix, kv.PrefixEnd(prefix))
	found := it.First()
	return found, it.Close()
}

// emptyState returns the state of a group that has no entity and no reserved key.
func emptyState(rows kv.Walker, group raftgroup.ID, state []byte) (s State, empty bool, err error) {
	if has, err := hasRows(rows, kv.Entities, group); has || err != nil {
		return s, false, err
	}
	s, err = DecodeState(state)
	return s, err == nil && !s.reserves, err
}

// lastEvent is the time of the latest write, or of the latest outcome in the record.
func (s *State) lastEvent() hlc.Timestamp {
	last := s.Written
	for _, o := range s.recent {
		last = max(last, o.decidedAt())
	}
	return last
}

// Empty is a group with no entity and no reserved key, and when anything last happened in it.
type Empty struct {
	Group raftgroup.ID
	Since hlc.Timestamp
}

// EmptyGroups looks at up to limit of the clients' groups, from one on, and returns where to go on, or "" at the end.
func (r *Replica) EmptyGroups(from raftgroup.ID, limit int) (found []Empty, next raftgroup.ID, err error) {
	view := r.engine.Snapshot()
	defer view.Close()
	rows := &kv.Seeker{Reader: view}
	err = raftgroup.ScanGroups(view, max(from, "\x01"), "", func(g raftgroup.StoredGroup) error {
		limit--
		if limit < 0 {
			next = g.ID
			return raftgroup.ErrStopScan
		}
		record, err := g.Record()
		if err != nil {
			return err
		}
		s, empty, err := emptyState(rows, g.ID, record.State)
		if empty {
			found = append(found, Empty{g.ID, s.lastEvent()})
		}
		return err
	})
	return found, next, errors.Join(err, rows.Close())
}

// Emptyings keeps the earliest time at which some group may have been left empty, so that nobody looks for such groups in vain.
type Emptyings struct{ earliest atomic.Int64 }

// Note says that a group may have been empty since a time.
func (e *Emptyings) Note(at hlc.Timestamp) {
	for old := e.earliest.Load(); int64(at) < old && !e.earliest.CompareAndSwap(old, int64(at)); {
		old = e.earliest.Load()
	}
}

// TakeBefore reports whether any note is from before a time, and if so forgets them all.
func (e *Emptyings) TakeBefore(t hlc.Timestamp) bool {
	if e.earliest.Load() >= int64(t) {
		return false
	}
	e.earliest.Store(math.MaxInt64)
	return true
}

// noteEmptying follows each command. The notes start at zero, so a node looks once after it starts.
func (a *application) noteEmptying() {
	if a.state.Written == 0 || a.deleted {
		a.Emptyings.Note(a.stamp)
	}
}
