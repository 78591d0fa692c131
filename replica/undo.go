package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/model/index"
)

// Index rows describe only the present. So a query of the past reads them through an
// overlay, which puts back the rows of the entities in its scope that have changed since.
//
// Each row of an overlay is a fact about its time: that a row had some value, or did not exist.
// Later writes leave those facts true, and only call for more. So an overlay is kept for the
// next query of that time, which undoes just what has been logged meanwhile.

// undoing is an overlay, and what it stands for. One view has it at a time.
type undoing struct {
	subject
	composites []index.Definition
	// overlay is nil if it outgrew its room.
	overlay *kv.Overlay
	// through is the mark up to which the overlay has undone every change.
	through hlc.Timestamp
	// exploded says that some version does not fit a composite index, which was declared after it.
	exploded bool
	// work is roughly what it would cost to make again, counted in changes read.
	work int
	keeping
}

// subject is what two views must agree on to share an undoing.
type subject struct {
	at       hlc.Timestamp
	scope    Scope
	erasures uint64
}

const (
	// workOfEntity is the work of undoing an entity, besides its bytes, of which workBytes cost one.
	workOfEntity, workBytes = 64, 16
	// undoneAtOnce is how many entities are sorted and undone together.
	undoneAtOnce = 4096
	// maxUnfiled is how many bytes of new changes a query reads before it has them filed, for the sake of the next.
	maxUnfiled = 64 << 10
)

// errPastChanged means that a write or a copy has arrived at or before an overlay's time, and contradicts it.
var errPastChanged = errors.New("replica: the past has changed under an overlay")

// pastRows returns the rows of the view's time. Where it cannot put the index rows back, it offers only entities.
func (v *View) pastRows(ctx context.Context, scope Scope) (Rows, error) {
	r, entities := v.replica, Rows{Reader: past{v.rows, v.At}, EntitiesOnly: true}
	if int64(v.At) < r.changes.from.Load() {
		return entities, nil
	}
	changes := r.changes.reader(v.rows, scope)
	switch {
	case changes.noneAbove(v.At):
		return v.latestRows(), nil
	case scope.EntitiesOnly:
		return entities, nil
	}
	u, err := v.undo(ctx, changes)
	if err == nil && changes.unfiled > maxUnfiled {
		err = r.FileChanges()
	}
	switch {
	case err != nil:
		return Rows{}, err
	case u.overlay == nil:
		return entities, nil
	case u.overlay.Size() == 0:
		return v.latestRows(), nil
	case u.exploded:
		return Rows{Reader: u.overlay.Over(v.rows)}, nil
	}
	return Rows{Reader: u.overlay.Over(v.rows), Composites: v.composites}, nil
}

// undo returns an undoing that is up to date with the view, which has it until it closes.
func (v *View) undo(ctx context.Context, changes *changeReader) (*undoing, error) {
	if err := changes.locate(); err != nil {
		return nil, err
	}
	kept, of := &v.replica.undoings, subject{v.At, changes.scope, changes.erasures}
	u := kept.take(func(u *undoing) bool {
		// One that has gone past this view may lack the rows of a version that only this view has.
		return u.subject == of && u.through <= changes.last &&
			slices.EqualFunc(u.composites, v.composites, func(a, b index.Definition) bool { return a.ID == b.ID })
	})
	fresh := func() *undoing { return &undoing{subject: of, composites: v.composites, overlay: kv.NewOverlay()} }
	if u == nil {
		u = fresh()
	}
	logged := func(visit changeVisitor) error { return changes.each(max(u.through, v.At), visit) }
	err := u.undoAll(ctx, v, logged)
	if errors.Is(err, errPastChanged) {
		kept.dropOverlay(u)
		u = fresh()
		err = u.undoAll(ctx, v, logged)
	}
	if errors.Is(err, errGroupIsSmaller) {
		kept.dropOverlay(u)
		u = fresh()
		err = u.undoAll(ctx, v, func(visit changeVisitor) error { return past{v.rows, v.At}.eachChanged(of.scope.Prefix, visit) })
	}
	if err != nil {
		kept.dropOverlay(u)
		if !errors.Is(err, errNoRoom) {
			return nil, err
		}
	}
	u.through, u.work = changes.last, u.work+changes.read
	v.undoings = append(v.undoings, u)
	return u, nil
}

// undoAll undoes the changes that find visits in a view.
func (u *undoing) undoAll(ctx context.Context, v *View, find func(changeVisitor) error) error {
	if u.overlay == nil {
		return nil
	}
	var changes []feed.Point
	err := find(func(key []byte, at hlc.Timestamp) (err error) {
		// A change at or before the time has nothing to undo, but may contradict an earlier view.
		if at <= u.at && u.through == 0 {
			return nil
		}
		if at <= u.at {
			at = anyTime // It does not say when the entity changed after the time.
		}
		if key := entity.Key(key); u.scope.has(key) {
			changes = append(changes, feed.Point{At: at, Key: key})
		}
		if len(changes) == undoneAtOnce {
			changes, err = changes[:0], u.undoEntities(ctx, v, changes)
		}
		return err
	})
	if err != nil || len(changes) == 0 {
		return err
	}
	return u.undoEntities(ctx, v, changes)
}

func (u *undoing) undoEntities(ctx context.Context, v *View, changes []feed.Point) (err error) {
	slices.SortFunc(changes, func(a, b feed.Point) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.At, b.At)) })
	versions := openVersions(v.rows, u.at)
	defer func() { err = errors.Join(err, versions.Close()) }()
	rows := stager{composites: u.composites}
	for _, c := range slices.CompactFunc(changes, func(a, b feed.Point) bool { return a.Key == b.Key }) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if done, err := u.undoneInFirstView(c.Key); err != nil {
			return err
		} else if done {
			continue
		}
		now, then, err := versions.nowAndThen(c.Key, u.at, c.At)
		if err != nil {
			return err
		}
		size := u.overlay.Size()
		if err := u.undoEntity(&rows, c.Key, now, then); err != nil {
			return err
		}
		u.work += workOfEntity + (u.overlay.Size()-size)/workBytes
		if err := v.replica.undoings.makeRoom(u); err != nil {
			return err
		}
	}
	return u.overlay.Commit()
}

// undoneInFirstView reports whether this is the overlay's first view, and an earlier change has had it undo an entity.
func (u *undoing) undoneInFirstView(key entity.Key) (bool, error) {
	if u.through != 0 {
		return false, nil
	}
	_, _, known, err := u.overlay.Lookup(kv.Entities.Key(string(key)))
	return known, err
}

func (u *undoing) undoEntity(rows *stager, key entity.Key, now, then *entity.Stored) error {
	// Only an earlier view can have seen another past.
	if u.through != 0 {
		if err := u.check(key, then); err != nil {
			return err
		}
	}
	if versionOf(now) == versionOf(then) {
		return nil
	}
	if _, err := rows.stageRows(u.overlay, key, now, then); err != nil {
		return err
	}
	u.exploded = u.exploded || len(rows.indexer.Exploded()) > 0
	return nil
}

// check returns errPastChanged if the overlay has put back another version of an entity.
func (u *undoing) check(key entity.Key, then *entity.Stored) error {
	value, exists, known, err := u.overlay.Lookup(kv.Entities.Key(string(key)))
	if err != nil || !known {
		return err
	}
	var putBack *entity.Stored
	if exists {
		if putBack, err = decodeEntity(key, value); err != nil {
			return err
		}
	}
	if versionOf(putBack) != versionOf(then) {
		return errPastChanged
	}
	return nil
}
