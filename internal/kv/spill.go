package kv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A short command can change gigabytes, as when it deletes many large entities.
// A batch that outgrows memory moves to a scratch store, which sorts it on disk.
// Its commit writes the rows out as tables, and Pebble takes them all in one step.
// A crash before that step leaves only scratch files, which the next start removes.

const (
	defaultBatchMemory = 32 << 20
	spillDir           = "spill"
	// spillBlockSize is large so that a table's index, which its writer holds in memory, stays small under long keys.
	spillBlockSize = 32 << 10
)

// spill is the part of a batch that is on disk.
type spill struct {
	store *Pebble
	dir   string
	// scratch holds a mark and then the value, as an Overlay does.
	scratch *pebble.DB
	// ranges were deleted. Whatever scratch holds within one was staged after that.
	ranges []span
	size   int
}

type span struct{ lower, upper []byte }

// spills are a store's open ones, for it to close if their batches never commit.
type spills struct {
	mu    sync.Mutex
	open  []*spill
	count int
}

func (p *Pebble) newSpill() (*spill, error) {
	p.spills.mu.Lock()
	defer p.spills.mu.Unlock()
	p.spills.count++
	s := &spill{store: p, dir: p.fs.PathJoin(p.dir, spillDir, fmt.Sprint(p.spills.count))}
	if err := p.fs.makeDir(s.dir); err != nil {
		return nil, err
	}
	options := &pebble.Options{
		FS: p.fs, Logger: p.options.Logger, FormatMajorVersion: p.options.FormatMajorVersion, DisableWAL: true,
		// The rows are read once, so merging many runs then is cheaper than compacting them now.
		L0CompactionThreshold: 128, L0StopWritesThreshold: 256,
	}
	options.Levels[0].BlockSize = spillBlockSize
	var err error
	if s.scratch, err = pebble.Open(s.dir, options); err != nil {
		return nil, err
	}
	p.spills.open = append(p.spills.open, s)
	return s, nil
}

func (s *spill) close() error {
	all := &s.store.spills
	all.mu.Lock()
	all.open = slices.DeleteFunc(all.open, func(other *spill) bool { return other == s })
	all.mu.Unlock()
	return errors.Join(s.scratch.Close(), s.store.fs.RemoveAll(s.dir))
}

func (all *spills) close() (err error) {
	for _, s := range slices.Clone(all.open) {
		err = errors.Join(err, s.close())
	}
	return err
}

// add appends a batch's changes.
func (s *spill) add(from *pebble.Batch) error {
	s.size += from.Len()
	to := s.scratch.NewBatchWithSize(from.Len() + 2*int(from.Count()))
	defer to.Close()
	var marked []byte
	for changes := from.Reader(); len(changes) > 0; {
		kind, key, value, _, err := changes.Next()
		if err != nil {
			return err
		}
		switch kind {
		case pebble.InternalKeyKindRangeDelete:
			s.ranges = append(s.ranges, span{bytes.Clone(key), bytes.Clone(value)})
			err = to.DeleteRange(key, value, nil)
		case pebble.InternalKeyKindSet:
			marked = append(append(marked[:0], markSet), value...)
			err = to.Set(key, marked, nil)
		default:
			err = to.Set(key, []byte{markDeleted}, nil)
		}
		if err != nil {
			return err
		}
	}
	return to.Commit(pebble.NoSync)
}

// disjoint merges the ranges that overlap, and sorts them.
func disjoint(ranges []span) (merged []span) {
	slices.SortFunc(ranges, func(a, b span) int { return bytes.Compare(a.lower, b.lower) })
	for _, r := range ranges {
		last := len(merged) - 1
		switch {
		case bytes.Compare(r.lower, r.upper) >= 0:
		case last < 0 || bytes.Compare(merged[last].upper, r.lower) < 0:
			merged = append(merged, r)
		case bytes.Compare(merged[last].upper, r.upper) < 0:
			merged[last].upper = r.upper
		}
	}
	return merged
}

// writeTables returns the paths of tables that hold all the changes, and do not overlap.
// A table's range deletions act only on older tables, so they spare the rows beside them.
func (s *spill) writeTables() (paths []string, err error) {
	out := tableSeries{spill: s, ranges: disjoint(s.ranges)}
	err = Scan(pebbleReader{s.scratch}, nil, out.add)
	if err == nil {
		err = out.addRanges(nil)
	}
	return out.paths, errors.Join(err, out.closeTable())
}

// tableSeries writes rows, given in order, into tables of bounded size.
type tableSeries struct {
	spill *spill
	paths []string
	table *sstable.Writer
	size  int
	// ranges are those still to write. covered is the end of the last one written, before which the table may not end.
	ranges  []span
	covered []byte
}

func (t *tableSeries) add(key, marked []byte) error {
	if t.size > 4*t.spill.store.batchMemory && bytes.Compare(key, t.covered) >= 0 {
		if err := t.closeTable(); err != nil {
			return err
		}
	}
	if err := t.addRanges(key); err != nil {
		return err
	}
	t.size += len(key) + len(marked)
	if marked[0] == markDeleted {
		return t.table.Delete(key)
	}
	return t.table.Set(key, marked[1:])
}

// addRanges writes the ranges that start at or before a key or, for nil, all that are left.
func (t *tableSeries) addRanges(upTo []byte) error {
	if err := t.openTable(); err != nil {
		return err
	}
	for len(t.ranges) > 0 && (upTo == nil || bytes.Compare(t.ranges[0].lower, upTo) <= 0) {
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
	p := t.spill.store
	// Its name is not a table's, so that on a full disk its writes wait and do not fail.
	path := p.fs.PathJoin(t.spill.dir, fmt.Sprintf("%d.out", len(t.paths)))
	file, err := p.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	const compressedLevel = 1
	options := p.options.MakeWriterOptions(compressedLevel, p.db.TableFormat())
	options.BlockSize = spillBlockSize
	t.table, t.paths, t.size = sstable.NewWriter(objstorageprovider.NewFileWritable(file), options), append(t.paths, path), 0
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
