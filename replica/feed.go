package replica

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/raftgroup"
)

// A feed is read in two steps: the log of changes says which entities changed and when, and
// their rows and history say how. Neither step leaves anything behind, so any replica can take the next.

// FeedRead says which changes a read is of.
type FeedRead struct {
	Filter feed.Filter
	// Mine picks the groups that this replica is to answer for.
	Mine func(root entity.Key) bool
	// After is the point that they follow.
	After feed.Point
	// Limit is about the most bytes to return.
	Limit int
}

// FeedScope returns a scope that has all of a filter's entities.
func FeedScope(f feed.Filter) Scope { return Scope{Prefix: f.Prefix(), Kind: f.OnlyKind()} }

func (f *FeedRead) wants(key entity.Key) bool { return f.Filter.Passes(key) && f.Mine(key.Root()) }

// checkLogged refuses a read of which some change, or some version, may be missing here.
func (v *View) checkLogged(read FeedRead) error {
	r := v.replica
	if read.After.Settled() < max(r.collected.Load().Of(read.Filter.Prefix()), r.imported.of(read.Filter.Project), hlc.Timestamp(r.changes.from.Load())) {
		return ErrNoHistory
	}
	return nil
}

// ListChanges returns the first changes up to the view's time, without their versions.
func (v *View) ListChanges(read FeedRead) (page feed.Page, err error) {
	if err := v.checkLogged(read); err != nil {
		return page, err
	}
	above, list := read.After.Settled(), feed.NewLister(read.After, feed.EndOf(v.At), read.Limit)
	changes := v.replica.changes.reader(v.rows, FeedScope(read.Filter))
	if changes.noneAbove(above) {
		return list.Page(), nil
	}
	if err := changes.locate(); err != nil {
		return page, err
	}
	changes.late = &lateRows{rows: v.rows, above: above, limit: func() hlc.Timestamp { return list.Through().At }}
	err = changes.eachOfKind(above, func(name []byte, at hlc.Timestamp) error {
		if at > above && at <= list.Through().At {
			if key := entity.Key(name); read.wants(key) {
				list.Add(feed.Point{At: at, Key: key})
			}
		}
		return nil
	})
	if err == nil && changes.unfiled > maxFiling {
		err = v.replica.FileChanges() // Or each page would read them all again.
	}
	return list.Page(), err
}

// FetchChanges returns the first of some listed changes with their versions, less those that left an entity as it was.
func (v *View) FetchChanges(read FeedRead, listed feed.Page) (feed.Page, error) {
	return v.fetch(read, listed, (*versions).around)
}

// fetch gives each change the versions that find does, and leaves it out if they are alike.
func (v *View) fetch(read FeedRead, listed feed.Page, find func(*versions, entity.Key, hlc.Timestamp) (before, after *entity.Stored, err error)) (page feed.Page, err error) {
	if err := v.checkLogged(read); err != nil {
		return page, err
	}
	versions := openVersions(v.rows, read.After.Settled())
	defer func() { err = errors.Join(err, versions.Close()) }()
	page.Through = listed.Through
	for i, c := range listed.Changes {
		if read.Limit <= 0 {
			page.Through = listed.Changes[i-1].Point
			break
		}
		if c.Old, c.New, err = find(versions, c.Key, c.At); err != nil {
			return page, err
		}
		read.Limit -= c.Size()
		// One commit may make an entity and delete it, or change it and change it back.
		if !feed.Alike(c.Old, c.New) {
			page.Changes = append(page.Changes, c)
		}
	}
	return page, nil
}

// Existing returns the first entities that there were at the view's time, as if each had been made then.
func (v *View) Existing(read FeedRead) (page feed.Page, err error) {
	prefix := read.Filter.Prefix()
	from, end := max(string(read.After.Key)+"\x00", prefix), string(kv.PrefixEnd([]byte(prefix)))
	page.Through = feed.EndOf(v.At)
	if from >= end {
		return page, nil
	}
	var last feed.Point
	err = v.Entities(from, end, read.Mine, func(key entity.Key, stored entity.Stored) bool {
		if read.Limit <= 0 {
			page.Through = last
			return false
		}
		c := feed.Change{Point: feed.Point{At: v.At, Key: key}, New: &stored}
		last, read.Limit = c.Point, read.Limit-c.Size()
		if read.wants(key) {
			stored.Properties = bytes.Clone(stored.Properties)
			page.Changes = append(page.Changes, c)
		}
		return true
	})
	return page, err
}

// Erased returns the version of the catalog that ordered the last reset which the view shows, or zero.
func (v *View) Erased() (uint64, error) { return raftgroup.ReadErased(v.rows) }

// AwaitChange returns once some entity may have changed here after a time, or else after timeout.
func (r *Replica) AwaitChange(ctx context.Context, after hlc.Timestamp, timeout time.Duration) {
	l := &r.changes
	_ = l.grown.Wait(ctx, r.sched, timeout, func() bool { return l.latest.Load() > int64(after) }) // However it ends, the caller looks.
}
