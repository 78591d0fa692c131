package replica

import (
	"bytes"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup"
)

// Erase removes all that is stored or remembered of one project, or of them all.
// It implements raftgroup.StateMachine. Composite indexes stay declared and built.
func (r *Replica) Erase(w kv.Writer, projects raftgroup.Span) error {
	for _, space := range append([]kv.Space{kv.KindIndex, kv.PropertyIndex}, replicated...) {
		w.DeleteRange(projects.Bounds(space.Key("")))
	}
	// With the log of usage empty, nothing else writes the counters before this batch does.
	if err := r.FoldUsage(); err != nil {
		return err
	}
	w.DeleteRange(projects.Bounds(appendCounterPrefix(nil, builtIn, "")))
	for _, d := range r.composites {
		w.DeleteRange(projects.Bounds(d.Prefix()))
		w.DeleteRange(projects.Bounds(appendCounterPrefix(nil, d.ID, "")))
	}
	r.retryExploded(w)
	for _, l := range r.Locks() {
		if projects.Has(raftgroup.ID(l.Group)) {
			r.locks.release(l)
		}
	}
	r.changes.forget(projects)

	history := kv.History.Key("")
	it := r.engine.Iter(history, kv.PrefixEnd(history))
	for more := it.First(); more; {
		period := bytes.Clone(it.Key()[:periodPrefixSize])
		w.DeleteRange(projects.Bounds(period))
		more = it.SeekGE(kv.PrefixEnd(period))
	}
	return it.Close()
}

// forget leaves the changes' places in the ring, at a time that no read asks about.
func (l *changeLog) forget(projects raftgroup.Span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, c := range l.ring {
		if projects.Has(raftgroup.ID(c.key)) {
			l.ring[i] = change{highest: c.highest}
		}
	}
}
