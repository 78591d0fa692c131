package kv

import (
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	drainDir = "drain"
	// Tables of one space, and of a modest size, let Pebble compact a part of the store alone.
	minDrainedTable, maxDrainedTable = 512 << 10, 8 << 20
	// drainPause is how long to wait for compaction, or before trying again.
	drainPause = 100 * time.Millisecond
)

// drainer is the goroutine that moves frozen buffers into Pebble.
type drainer struct {
	woken   chan struct{}
	running sync.WaitGroup
}

func (d *drainer) wake() {
	select {
	case d.woken <- struct{}{}:
	default:
	}
}

// scanWaste counts the deleted rows that scans have stepped over in a buffer. Only compaction can drop those,
// so once they have cost about as much as draining would, the buffer is drained though it is not full.
type scanWaste struct {
	tombstones atomic.Int64
	drainer    *drainer
}

const maxScanWaste = 2_000_000

func (w *scanWaste) add(tombstones int64) {
	if w.tombstones.Add(tombstones) > maxScanWaste && w.drainer != nil {
		w.drainer.wake()
	}
}

// freezeIfWasteful must not wait for a commit, which may be waiting for the drainer. The next scan asks again.
func (p *Pebble) freezeIfWasteful() {
	if !p.commitMu.TryLock() {
		return
	}
	defer p.commitMu.Unlock()
	if v := p.view.Load(); len(v.frozen) == 0 && v.top.waste.tombstones.Load() > maxScanWaste {
		_ = p.freeze(p.open, newLayer(0, 0)) // With none frozen it does not wait, and cannot fail.
	}
}

func (p *Pebble) keepDraining() {
	for failing := false; p.open.Err() == nil; {
		var pause <-chan time.Time
		switch frozen := p.view.Load().frozen; {
		case len(frozen) == 0:
			p.freezeIfWasteful()
		case int(p.db.Metrics().Levels[0].Sublevels) >= p.options.L0StopWritesThreshold:
			pause = time.After(drainPause)
		default:
			err := p.drain(&frozen[0])
			if err != nil && !failing {
				p.options.Logger.Errorf("cannot write tables, and will keep trying: %v", err)
			}
			if failing = err != nil; !failing {
				continue
			}
			pause = time.After(drainPause)
		}
		select {
		case <-p.drainer.woken:
		case <-pause:
		case <-p.open.Done():
		}
	}
}

// drain moves the oldest buffer into Pebble. A crash before its segment is retired only has the same done again.
func (p *Pebble) drain(l *layer) error {
	if err := p.Sync(); err != nil { // It seals the segment.
		return err
	}
	dir := p.fs.PathJoin(p.dir, spillDir, drainDir)
	if err := p.fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	out := &tableSeries{
		store: p, dir: dir, suffix: tableSuffix, options: p.options.MakeWriterOptions(0, p.tableFormatFor(l)),
		minSize: minDrainedTable, maxSize: maxDrainedTable,
	}
	if err := p.ingest(l.sorted(), out); err != nil {
		return errors.Join(err, p.fs.RemoveAll(dir)) // On a full disk, the log needs the room more.
	}
	_ = p.fs.Remove(dir) // It is empty.
	// The buffer stays in the view, where it only repeats the tables, until nothing can replay it over newer ones.
	p.mustLog(p.log.Retire())
	p.changeView(func(v *view) { v.frozen = slices.Clone(v.frozen[1:]) })
	close(l.drained)
	return nil
}

// tableFormatFor avoids tables in columns for large rows, since their writer copies each value four times.
func (p *Pebble) tableFormatFor(l *layer) sstable.TableFormat {
	const largeChange = 8 << 10
	if l.size/largeChange > l.count {
		return sstable.TableFormatPebblev4
	}
	return p.db.TableFormat()
}

// sorted returns what Pebble must be told of a buffer's last layer.
func (l *layer) sorted() sortedChanges {
	c := sortedChanges{spaces: l.spacesUsed(), failure: func() error { return nil }}
	for _, r := range l.ranges {
		c.ranges = append(c.ranges, r.span)
	}
	c.rows = func(space Space) iter.Seq2[[]byte, []byte] {
		return func(yield func(key, marked []byte) bool) {
			keys, _ := l.runsOf(space, true)
			// Keys in order lie all over the buffer. Finding several before using any lets their cache misses overlap.
			var ahead [lookAhead]struct {
				id, offset  uint32
				key, marked []byte
			}
			for some := range slices.Chunk(keys, lookAhead) {
				found := ahead[:0]
				for _, id := range some {
					if index, ok := l.latest(id); ok {
						found = found[:len(found)+1]
						found[len(found)-1].id, found[len(found)-1].offset = id, l.entries[index].offset
					}
				}
				for i := range found {
					found[i].key, found[i].marked = l.data.at(found[i].offset)
				}
				for i := range found {
					if f := &found[i]; !l.cancels(f.id, f.marked) && !yield(f.key, f.marked) {
						return
					}
				}
			}
		}
	}
	return c
}

// cancels reports whether a key's last change deletes a row that Pebble cannot have.
func (l *layer) cancels(id uint32, last []byte) bool {
	if last[0] != markDeleted || l.replayed || !l.entries[id].space.neverOverwritten() {
		return false
	}
	_, first := l.data.at(l.entries[id].offset)
	return first[0] == markSet
}
