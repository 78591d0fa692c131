package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Rows reach Pebble only as whole tables, which it takes in one step. So its memtables and its log stay empty.

// sortedChanges are what one ingestion does.
type sortedChanges struct {
	// ranges are deleted first.
	ranges []span
	// rows yields each key of a space once, in order, with its marked value.
	rows   func(Space) iter.Seq2[[]byte, []byte]
	spaces []Space
	// failure says whether rows was cut short.
	failure func() error
}

// ingest makes changes durable in Pebble, and publishes a view that has them there.
func (p *Pebble) ingest(c sortedChanges, out *tableSeries) error {
	if err := out.write(c); err != nil {
		return err
	}
	p.rows.commitMu.Lock()
	defer p.rows.commitMu.Unlock()
	commit := p.rows.committed.Load() + 1
	for _, r := range c.ranges {
		p.deadBounds.excuse(r.lower, r.upper)
		if overlapsCached(r.lower, r.upper) {
			p.records.deleteRange(r.lower, r.upper)
			p.rows.clear(commit)
		}
	}
	for _, space := range cachedSpaces {
		for key, marked := range c.rows(space) {
			p.records.write(key, marked[0] == markDeleted)
			p.rows.write(commit, key, marked[1:], marked[0] == markDeleted)
		}
	}
	err := c.failure()
	if err == nil && len(out.paths) > 0 {
		err = p.db.Ingest(context.Background(), out.paths)
	}
	if err != nil {
		p.rows.clear(commit)
		return err
	}
	p.rows.committed.Store(commit)
	p.renewTables()
	return nil
}

// tableSeries writes rows, given in order, into tables that do not overlap.
// A table's range deletions act only on older tables, so they spare the rows beside them.
type tableSeries struct {
	store       *Pebble
	dir, suffix string
	options     sstable.WriterOptions
	// A table ends once it has maxSize bytes, or with its space if it has minSize.
	minSize, maxSize int

	paths []string
	table *sstable.Writer
	size  int
	// ranges are those still to write. covered is the end of the last one written, before which the table may not end.
	ranges  []span
	covered []byte
}

func (t *tableSeries) write(c sortedChanges) (err error) {
	defer func() { err = errors.Join(err, c.failure(), t.closeTable()) }()
	t.ranges = disjoint(c.ranges)
	for _, space := range c.spaces {
		limit := t.minSize
		for key, marked := range c.rows(space) {
			if t.size > limit && bytes.Compare(key, t.covered) >= 0 {
				if err := t.closeTable(); err != nil {
					return err
				}
			}
			if err := t.add(key, marked); err != nil {
				return err
			}
			limit = t.maxSize
		}
	}
	if len(t.ranges) == 0 {
		return nil
	}
	return t.addRanges(lastKey)
}

func (t *tableSeries) add(key, marked []byte) error {
	if err := t.addRanges(key); err != nil {
		return err
	}
	t.size += len(key) + len(marked)
	if marked[0] == markDeleted {
		return t.table.Delete(key)
	}
	return t.table.Set(key, marked[1:])
}

// addRanges writes the ranges that start at or before a key.
func (t *tableSeries) addRanges(upTo []byte) error {
	if err := t.openTable(); err != nil {
		return err
	}
	for len(t.ranges) > 0 && bytes.Compare(t.ranges[0].lower, upTo) <= 0 {
		r := t.ranges[0]
		t.ranges, t.covered = t.ranges[1:], r.upper
		if err := t.table.DeleteRange(r.lower, r.upper); err != nil {
			return err
		}
	}
	return nil
}

func (t *tableSeries) openTable() error {
	if t.table != nil {
		return nil
	}
	path := t.store.fs.PathJoin(t.dir, fmt.Sprint(len(t.paths), t.suffix))
	file, err := t.store.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	t.table, t.paths, t.size = sstable.NewWriter(objstorageprovider.NewFileWritable(file), t.options), append(t.paths, path), 0
	return nil
}

func (t *tableSeries) closeTable() error {
	table := t.table
	t.table = nil
	if table == nil {
		return nil
	}
	return table.Close()
}
