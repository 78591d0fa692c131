package kv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	scrubPoll = 10 * time.Millisecond
	// scrubSlice bounds one compaction, and so the extra disk that it takes and how long it holds up the others.
	scrubSlice = 512 << 20
)

// Every row lies between these.
var firstKey, lastKey = []byte{0}, []byte{0xff, 0xff}

var errClosing = errors.New("the store is closing")

// Scrub returns nil once no file of the store holds the key or the value of a
// row that was deleted or overwritten before the call. Reads and writes go on.
//
// It rewrites every table at least twice. It waits for snapshots, iterators and
// uncommitted large batches that could keep such a row, so the caller must hold none.
// There are no blob files to think of: the store never separates values from keys.
func (p *Pebble) Scrub(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.open, func() { cancel(errClosing) })()
	select {
	case p.scrubbing <- struct{}{}:
		defer func() { <-p.scrubbing }()
	case <-ctx.Done():
		return fmt.Errorf("scrub the store: %w", context.Cause(ctx))
	}
	if p.open.Err() != nil {
		return errClosing
	}
	// In this order, since each step leaves keys in the files of the next.
	for _, step := range []func(context.Context) error{p.replaceBuffers, p.awaitSpills, p.rewriteTables, p.awaitOldTables, p.replaceLogs, p.replaceManifests} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("scrub the store: %w", err)
		}
	}
	return syncDir(p.fs, p.dir)
}

// await polls until done. obstacle says what is wrong until then.
func await(ctx context.Context, obstacle string, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", obstacle, context.Cause(ctx))
		case <-time.After(scrubPoll):
		}
	}
}

// outlast waits until the files that are now in dir, and have part in their names, are gone.
// Between looks it calls urge, which returns the names that may stay after all.
func (p *Pebble) outlast(ctx context.Context, dir, part, obstacle string, urge func() (spared map[string]bool, err error)) error {
	old, err := p.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(name string) bool { return !strings.Contains(name, part) })
	return await(ctx, obstacle, func() (bool, error) {
		old = slices.DeleteFunc(old, func(name string) bool {
			_, err := p.fs.Stat(p.fs.PathJoin(dir, name))
			return errors.Is(err, fs.ErrNotExist)
		})
		if len(old) == 0 {
			return true, nil
		}
		spared, err := urge()
		old = slices.DeleteFunc(old, func(name string) bool { return spared[name] })
		return len(old) == 0, err
	})
}

// replaceBuffers leaves the buffers' log with only files that are new.
func (p *Pebble) replaceBuffers(ctx context.Context) error {
	err := p.log.ReuseFiles(false)
	if err == nil {
		err = p.flushBuffers(ctx)
	}
	return errors.Join(err, p.log.ReuseFiles(true))
}

func (p *Pebble) awaitSpills(ctx context.Context) error {
	return p.outlast(ctx, p.fs.PathJoin(p.dir, spillDir), "", "a large batch is still uncommitted",
		func() (map[string]bool, error) { return nil, nil })
}

// rewriteTables leaves no dead row in any table that is in use.
//
// One pass is not enough. It brings each tombstone down to what it covers, but a
// table may get there by being moved, or be written while a snapshot is still open.
// Whatever replaces the tables that it leaves is free of both faults.
func (p *Pebble) rewriteTables(ctx context.Context) error {
	if err := p.compactAll(ctx); err != nil {
		return err
	}
	suspects, _, err := p.liveTables()
	if err != nil {
		return err
	}
	dead, err := p.rowlessBounds(ctx, func(pebble.SSTableInfo) bool { return true })
	if err != nil {
		return err
	}
	p.deadBounds.set(dead)
	defer p.deadBounds.set(nil)
	return await(ctx, "old tables are still being rewritten", func() (bool, error) {
		if err := p.compactAll(ctx); err != nil {
			return false, err
		}
		live, blanketed, err := p.liveTables()
		maps.DeleteFunc(suspects, func(name string, _ bool) bool { return !live[name] })
		// A blanket is cut where tables end, so a piece of one may be bounded by a dead key.
		if err != nil || len(suspects) > 0 || blanketed {
			return false, err
		}
		if held, err := p.holdsDeadBound(ctx); held || err != nil {
			return false, err
		}
		// A flush or a compaction that is under way may still cut where the old tables ended.
		if err := errors.Join(p.flush(ctx), p.awaitOldTables(ctx)); err != nil {
			return false, err
		}
		held, err := p.holdsDeadBound(ctx)
		return !held, err
	})
}

func fileOf(table pebble.SSTableInfo) string { return table.BackingSSTNum.String() + tableSuffix }

// liveTables names the files of the tables in use, and says whether any holds a piece of a blanket.
func (p *Pebble) liveTables() (names map[string]bool, blanketed bool, err error) {
	levels, err := p.db.SSTables(pebble.WithProperties())
	names = map[string]bool{}
	for _, table := range slices.Concat(levels...) {
		names[fileOf(table)] = true
		blanketed = blanketed || table.Properties.NumRangeKeyDels > 0
	}
	return names, blanketed, err
}

// compactAll rewrites every table. Pebble leaves one alone unless something comes down on it, so
// this first lays a blanket over them all: a deletion of range keys, of which the store has none.
func (p *Pebble) compactAll(ctx context.Context) error {
	blanket := p.db.NewBatch()
	defer blanket.Close()
	if err := errors.Join(blanket.RangeKeyDelete(firstKey, lastKey, nil), blanket.Commit(pebble.NoSync)); err != nil {
		return err
	}
	p.rows.commitMu.Lock()
	p.renewTables()
	p.rows.commitMu.Unlock()
	if err := await(ctx, "an older snapshot is still open", func() (bool, error) {
		open := p.db.Metrics().Snapshots
		return open.Count == 0 || open.EarliestSeqNum > blanket.SeqNum(), nil
	}); err != nil {
		return err
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	levels, err := p.db.SSTables()
	if err != nil {
		return err
	}
	from, size := firstKey, uint64(0)
	for _, table := range levels[len(levels)-1] {
		if size >= p.scrubSlice {
			if err := p.db.Compact(ctx, from, table.Smallest.UserKey, false); err != nil {
				return err
			}
			from, size = table.Smallest.UserKey, 0
		}
		size += table.Size
	}
	return p.db.Compact(ctx, from, lastKey, false)
}

func (p *Pebble) flush(ctx context.Context) error {
	flushed, err := p.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *Pebble) awaitOldTables(ctx context.Context) error {
	return p.outlast(ctx, p.dir, tableSuffix, "an older iterator is still open", func() (map[string]bool, error) {
		live, _, err := p.liveTables()
		return live, err
	})
}

// replaceLogs flushes until every log is a new file. Pebble keeps a few old ones to write over, and each flush takes one.
func (p *Pebble) replaceLogs(ctx context.Context) error {
	p.fs.reuseNothing.Store(true)
	defer p.fs.reuseNothing.Store(false)
	// A log that was being reused just now has its new name after this.
	if err := p.flush(ctx); err != nil {
		return err
	}
	return p.outlast(ctx, p.dir, ".log", "an old log is still there", func() (map[string]bool, error) {
		return nil, p.flush(ctx)
	})
}

// replaceManifests is rid of the first and last keys of tables that are gone. Pebble cannot be
// asked for a new manifest, but starts one when the old lists more changes than there are tables.
func (p *Pebble) replaceManifests(ctx context.Context) error {
	live, _, err := p.liveTables()
	if err != nil {
		return err
	}
	return p.outlast(ctx, p.dir, "MANIFEST-", "an old manifest is still there", func() (map[string]bool, error) {
		if err := p.ingestBlanks(ctx, len(live)+1); err != nil {
			return nil, err
		}
		return nil, p.flush(ctx) // Only then does Pebble look for files to remove.
	})
}

// ingestBlanks adds tables that change nothing, and that Pebble soon drops.
func (p *Pebble) ingestBlanks(ctx context.Context, count int) (err error) {
	s, err := p.newSpill()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	out := s.tables()
	for i := range count {
		if err := errors.Join(out.add(Blanks.Key(fmt.Sprint(i)), []byte{markDeleted}), out.closeTable()); err != nil {
			return err
		}
	}
	return p.db.Ingest(ctx, out.paths)
}
