package kv

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// deadBounds are keys that have no row, and at which a table or a deleted range began or ended during a scrub.
// Pebble cuts a deleted range at such keys, so one can outlive every table that had it:
//
//  1. A table ends at a dead key, and a writer deletes a range that spans it.
//  2. The range is flushed, in two pieces that meet at the key.
//  3. The scrub rewrites the table. The pieces stay, and the next range is cut where they meet.
type deadBounds struct {
	mu   sync.Mutex
	keys map[string]bool
}

// excuse forgets the bounds of a range that is being deleted, since its writer is storing them anew.
func (d *deadBounds) excuse(lower, upper []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.keys, string(lower))
	delete(d.keys, string(upper))
}

func (d *deadBounds) set(keys map[string]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keys = keys
}

func (d *deadBounds) has(key string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.keys[key]
}

// rowlessBounds returns the keys with no row that bound a deleted range, or one of the chosen tables.
func (p *Pebble) rowlessBounds(ctx context.Context, chosen func(pebble.SSTableInfo) bool) (rowless map[string]bool, _ error) {
	var bounds []string
	if err := await(ctx, "tables keep being replaced", func() (bool, error) {
		levels, err := p.db.SSTables(pebble.WithProperties())
		bounds = nil
		for _, table := range slices.Concat(levels...) {
			if chosen(table) {
				bounds = append(bounds, string(table.Smallest.UserKey), string(table.Largest.UserKey))
			}
			if err == nil && (table.Virtual || table.Properties.NumRangeDeletions > 0) {
				bounds, err = p.appendRangeBounds(ctx, bounds, fileOf(table))
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return true, err
	}); err != nil {
		return nil, err
	}
	rowless = map[string]bool{}
	for _, key := range bounds {
		if r, err := p.latest.load([]byte(key)); err != nil {
			return nil, err
		} else if r == nil {
			rowless[key] = true
		}
	}
	return rowless, nil
}

func (p *Pebble) appendRangeBounds(ctx context.Context, bounds []string, name string) ([]string, error) {
	file, err := p.fs.Open(p.fs.PathJoin(p.dir, name))
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(ctx, readable, p.options.MakeReaderOptions())
	if err != nil {
		return nil, errors.Join(err, readable.Close())
	}
	defer table.Close()
	ranges, err := table.NewRawRangeDelIter(ctx, sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if ranges == nil || err != nil {
		return bounds, err
	}
	defer ranges.Close()
	piece, err := ranges.First()
	for ; piece != nil; piece, err = ranges.Next() {
		bounds = append(bounds, string(piece.Start), string(piece.End))
	}
	return bounds, err
}

// holdsDeadBound reports whether a table in use has inherited one. A virtual table is what a deleted range left of another.
func (p *Pebble) holdsDeadBound(ctx context.Context) (bool, error) {
	bounds, err := p.rowlessBounds(ctx, func(table pebble.SSTableInfo) bool { return table.Virtual })
	for key := range bounds {
		if p.deadBounds.has(key) {
			return true, nil
		}
	}
	return false, err
}
