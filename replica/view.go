package replica

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/raftgroup"
)

var (
	// ErrNoHistory means that this replica cannot tell the past of a group, though another may.
	ErrNoHistory = &dberr.Error{Kind: dberr.Precondition, Code: "replica.no_history", Reason: dberr.ReasonReadTime, Message: "The requested 'read_time' is too old."}
	// ErrInstalling means that a Raft snapshot is replacing the group's rows.
	ErrInstalling = dberr.Sentinel(dberr.Unavailable, "replica.installing", "this replica of the entity group is being replaced")
)

// View is the replica at one instant, as it is or as it was at an earlier time.
// It does not know whether the replica is up to date: that is for the caller to see to first.
type View struct {
	// At is the time read, or zero for the latest.
	At hlc.Timestamp
	// Held says which slots are whole in the view. It may have stray rows of others. Whoever opens the view sets it.
	Held *raftgroup.Holdings

	replica *Replica
	rows    kv.Snapshot
	// composites are the indexes that are complete in rows.
	composites []index.Definition
	undoings   []*undoing
}

// View returns a view, which must be closed.
func (r *Replica) View(at hlc.Timestamp) *View {
	rows, composites := r.rowsAndIndexes()
	return &View{At: at, replica: r, rows: rows, composites: composites}
}

// Close releases the view.
func (v *View) Close() {
	for _, u := range v.undoings {
		v.replica.undoings.keep(u)
	}
	v.rows.Close()
}

// Group is one entity group in a view.
type Group struct {
	State
	Root entity.Key
	view *View
	// historyFrom is the earliest time whose replaced versions it has.
	historyFrom hlc.Timestamp
}

// Group returns a group, unless the view cannot show it whole.
func (v *View) Group(root entity.Key) (Group, error) {
	record, err := raftgroup.ReadRecord(v.rows, raftgroup.ID(root))
	if err != nil {
		return Group{}, err
	}
	if record.Installing != 0 {
		return Group{}, ErrInstalling
	}
	state, err := DecodeState(record.State)
	g := Group{state, root, v, record.HistoryFrom}
	// A group that seems never to have been written may have been reclaimed.
	if err == nil && (g.rewritten() || (g.Written == 0 && v.At != 0)) && !g.hasHistory(v.At) {
		err = ErrNoHistory
	}
	return g, err
}

func (g *Group) hasHistory(at hlc.Timestamp) bool {
	return at >= max(g.historyFrom, g.view.replica.collected.Load().Of(string(g.Root)))
}

// SettledAt is for a view of the latest state that has confirmed a time, and has waited for the group's prepared
// transactions. It returns a time at which the group is just as the view shows it, or zero if one prepared since leaves that open.
func (g *Group) SettledAt(confirmed hlc.Timestamp) (hlc.Timestamp, error) {
	if g.Written <= confirmed {
		return confirmed, nil
	}
	// A later entry is stamped above Written. But a lock may commit below it, or may hide a commit that was acknowledged before it.
	prefix := kv.Locks.Key(string(g.Root))
	locks := g.view.rows.Iter(prefix, kv.PrefixEnd(prefix))
	if locks.First() {
		return 0, locks.Close()
	}
	return g.Written, locks.Close()
}

// Overtaken reports whether a prepared transaction, other than one that is named, may yet
// commit at or below the group's last write. That would change the group, and not its version.
func (g *Group) Overtaken(except CommitID) (overtaken bool, err error) {
	own := commitKey(kv.Locks, g.Root, except)
	err = kv.Scan(g.view.rows, kv.Locks.Key(string(g.Root)), func(key, value []byte) error {
		row, err := decodeLockRow(value)
		overtaken = overtaken || (row.stamp <= g.Written && !bytes.Equal(key, own))
		return err
	})
	return overtaken, err
}

// MayHaveDeleted reports whether a key that is absent from a view of the latest state may have existed after a time.
func (g *Group) MayHaveDeleted(key entity.Key, since hlc.Timestamp) (bool, error) {
	if g.Written <= since {
		return false, nil
	}
	if !g.hasHistory(since) || periodOf(g.Written) > periodOf(since)+1 {
		return true, nil
	}
	for p := periodOf(since); p <= periodOf(g.Written); p++ {
		replaced := g.view.rows.Iter(appendHistoryKey(nil, p, key, since+1), appendHistoryKey(nil, p, key, g.Written+1))
		found := replaced.First()
		if err := replaced.Close(); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// rewritten reports whether the group has changed since the view's time.
func (g *Group) rewritten() bool { return g.view.At != 0 && g.Written > g.view.At }

// Version is at or above the version of every write to the group that the view
// shows, and below all others. It is zero for a group that was never written.
func (g *Group) Version() int64 {
	if g.rewritten() {
		return int64(g.view.At)
	}
	return int64(g.Written)
}

// Get returns one of the group's entities, or nil.
func (g *Group) Get(key entity.Key) (*entity.Stored, error) {
	stored, err := g.view.Latest(key)
	if err != nil || !g.rewritten() || (stored != nil && stored.Version <= int64(g.view.At)) {
		return stored, err
	}
	versions := openVersions(g.view.rows, g.view.At)
	_, then, err := versions.nowAndThen(key, g.view.At, g.Written)
	return then, errors.Join(err, versions.Close())
}

// Latest returns an entity as this replica has it, whatever the view's time, or nil.
func (v *View) Latest(key entity.Key) (*entity.Stored, error) { return readEntity(v.rows, key) }

// IDTaken reports whether a key is in use or reserved.
func (g *Group) IDTaken(key entity.Key) (bool, error) {
	stored, err := g.Get(key)
	if err != nil {
		return false, err
	}
	return idTaken(g.view.rows, &g.State, key, stored)
}

// Scope bounds the entities that a read can depend on. The zero Scope is all of them.
type Scope struct {
	// Prefix starts their keys. Kind, if set, is their kind, and then Prefix has a whole partition.
	Prefix, Kind string
	// EntitiesOnly says that the read needs no index row, and goes only forwards.
	EntitiesOnly bool
}

func (s Scope) has(key entity.Key) bool {
	return strings.HasPrefix(string(key), s.Prefix) && (s.Kind == "" || key.Kind() == s.Kind)
}

// Rows is what a query reads.
type Rows struct {
	kv.Reader
	// Composites are the declared indexes that are complete here.
	Composites []index.Definition
	// EntitiesOnly means that there are no index rows, and that the reader goes only forwards.
	EntitiesOnly bool
}

// Rows returns the rows for a query within the group.
func (g *Group) Rows(ctx context.Context, scope Scope) (Rows, error) {
	if !g.rewritten() {
		return g.view.latestRows(), nil
	}
	return g.view.pastRows(ctx, scope)
}

func (v *View) latestRows() Rows { return Rows{Reader: v.rows, Composites: v.composites} }

// Rows returns the rows for a query across groups. Outside the scope they may be of another time.
func (v *View) Rows(ctx context.Context, scope Scope) (Rows, error) {
	switch {
	case v.At == 0:
		return v.latestRows(), nil
	case !v.hasHistory():
		return Rows{}, ErrNoHistory
	}
	return v.pastRows(ctx, scope)
}

// hasHistory reports whether the replica can tell the past of every group at the view's time.
func (v *View) hasHistory() bool { return v.At >= v.replica.HistoryFrom() }

func sizeOf(stored *entity.Stored) int {
	const overhead = 256
	if stored == nil {
		return 0
	}
	return overhead + len(stored.Properties)
}
