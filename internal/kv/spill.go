package kv

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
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
	used   map[Space]bool
	size   int
}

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
	s := &spill{store: p, used: map[Space]bool{}, dir: p.fs.PathJoin(p.dir, spillDir, fmt.Sprint(p.spills.count))}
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
func (s *spill) add(from changes) error {
	s.size += len(from)
	to := s.scratch.NewBatchWithSize(len(from))
	defer to.Close()
	for key, marked := range from.all() {
		var err error
		if marked[0] == markRange {
			s.ranges = append(s.ranges, span{bytes.Clone(key), bytes.Clone(marked[1:])})
			err = to.DeleteRange(key, marked[1:], nil)
		} else {
			s.used[spaceOf(key)] = true
			err = to.Set(key, marked, nil)
		}
		if err != nil {
			return err
		}
	}
	return to.Commit(pebble.NoSync)
}

func (s *spill) commit() error {
	p := s.store
	p.commitMu.Lock()
	defer p.commitMu.Unlock()
	// These tables are newer than every buffer, and are durable as they go in.
	if err := p.freeze(p.open, newLayer(0, 0)); err != nil {
		return err
	}
	if err := p.awaitFrozen(p.open); err != nil {
		return err
	}
	return p.ingest(s.sorted(), s.tables())
}

func (s *spill) sorted() sortedChanges {
	var failure error
	return sortedChanges{
		ranges: s.ranges, spaces: slices.Sorted(maps.Keys(s.used)), failure: func() error { return failure },
		rows: func(space Space) iter.Seq2[[]byte, []byte] {
			return func(yield func(key, marked []byte) bool) {
				it := pebbleReader{s.scratch}.Iter(space.Key(""), PrefixEnd(space.Key("")))
				for ok := it.First(); ok; {
					ok = yield(it.Key(), it.Value()) && it.Next()
				}
				failure = errors.Join(failure, it.Close())
			}
		},
	}
}

func (s *spill) tables() *tableSeries {
	const compressedLevel = 1
	p := s.store
	options := p.options.MakeWriterOptions(compressedLevel, p.db.TableFormat())
	options.BlockSize = spillBlockSize
	// The names are not those of tables, so that on a full disk their writes wait and do not fail.
	return &tableSeries{store: p, dir: s.dir, suffix: ".out", options: options, minSize: 4 * p.batchMemory, maxSize: 4 * p.batchMemory}
}
