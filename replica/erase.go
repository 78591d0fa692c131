package replica

import (
	"github.com/kindred-db/kindred/internal/base/wire"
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
		if !d.IsExpiry() {
			w.DeleteRange(projects.Bounds(d.Prefix()))
		} else if err := r.eraseExpiries(w, d, projects); err != nil {
			return err
		}
		w.DeleteRange(projects.Bounds(appendCounterPrefix(nil, d.ID, "")))
	}
	r.retryExploded(w)
	for _, l := range r.Locks() {
		if projects.Has(raftgroup.ID(l.Group)) {
			r.locks.release(l)
			r.locks.endImport(l.Group)
		}
	}
	return r.erasePast(w, projects)
}

// erasePast removes some projects' history and changes, and what queries have made of them.
func (r *Replica) erasePast(w kv.Writer, projects raftgroup.Span) error {
	// Once all changes are filed, none is logged or filed before this batch is written.
	if err := r.FileChanges(); err != nil {
		return err
	}
	for _, space := range byPeriod {
		it := r.engine.Iter(space.Key(""), kv.PrefixEnd(space.Key("")))
		for more := it.First(); more; {
			p := periodOfRow(it.Key())
			w.DeleteRange(projects.Bounds(periodIn(space, p)))
			more = it.SeekGE(periodIn(space, p+1))
		}
		if err := it.Close(); err != nil {
			return err
		}
	}
	// An undoing that some view has now will be kept later. The count stops any newer view from taking it.
	r.undoings.drop(func(*undoing) bool { return true })
	erasures, err := countErasures(r.engine)
	w.Set(changesErasedKey, wire.AppendUint(nil, erasures+1))
	return err
}
