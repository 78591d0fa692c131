package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// The log of changes says which entities changed, and when. History cannot: it is in key
// order, and has no row for a creation. The log has two parts, and a row of either lists changes.
//
//	NewChanges  mark                         one row for each batch
//	Changes     period partition kind mark   the same changes, filed off the loop
//
// Changes are not made in time order, since a resolve or a copy writes at an earlier time. So rows
// are ordered by a mark: a time that rises with each batch, and is at or above that of every change
// so far. The rows above a mark thus hold all that was logged after it, and all that is timed after it.
// A filed row has the mark of its last change, and that mark's period, so it is collected with history.

var (
	changesFromKey   = kv.Meta.Key("changes-from")
	changesFiledKey  = kv.Meta.Key("changes-filed")
	changesErasedKey = kv.Meta.Key("changes-erased")
)

const (
	markSize = 8
	// maxNewChanges is the size past which a batch starts another row.
	maxNewChanges = 256 << 10
	// maxFiling is how many bytes of changes are filed in one batch.
	maxFiling = 1 << 20
)

func appendMark(b []byte, mark hlc.Timestamp) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(mark))
}

// timeEnding returns the time that ends a key: a mark, or when a version was replaced.
func timeEnding(row []byte) hlc.Timestamp {
	return hlc.Timestamp(binary.BigEndian.Uint64(row[len(row)-markSize:]))
}

func newChangesAbove(from kv.Reader, mark hlc.Timestamp) kv.Iterator {
	return from.Iter(appendMark(kv.NewChanges.Key(""), mark+1), kv.PrefixEnd(kv.NewChanges.Key("")))
}

func appendChange[K ~string | ~[]byte](b []byte, key K, at hlc.Timestamp) []byte {
	b = wire.AppendBytes(b, key)
	b = wire.AppendUint(b, at)
	return b
}

// changeVisitor is given an entity's key, which is valid during the call, and the time of a change to it.
type changeVisitor func(key []byte, at hlc.Timestamp) error

func eachChange(row []byte, visit changeVisitor) error {
	r := wire.NewReader(row)
	for r.More() {
		key, at := r.Bytes(), hlc.Timestamp(r.Int())
		if r.Err() != nil {
			break
		}
		if err := visit(key, at); err != nil {
			return err
		}
	}
	return r.Err()
}

// appendKindOf appends the name under which an entity's changes are filed: its partition and its kind.
func appendKindOf(b, key []byte) []byte {
	n := max(entity.PrefixLen(key, 0), 0)
	partition, last := key[:n], key[n:]
	for {
		n = entity.ElementLen(last, 0)
		if n < 0 || n == len(last) {
			return append(append(b, partition...), last[:max(entity.TextLen(last, 0), 0)]...)
		}
		last = last[n:]
	}
}

func readTime(from kv.Reader, key []byte) (hlc.Timestamp, error) {
	value, _, err := from.Get(key)
	return hlc.Timestamp(wire.NewReader(value).Int()), err
}

type changeLog struct {
	// These belong to the loop. mark is that of the row being staged, or else of the last.
	staged, scratch []byte
	mark            hlc.Timestamp

	// from is a time after which the log has every change.
	from atomic.Int64
	// latest is where the mark stood at the last change, and latestOf the same for the kinds that share
	// a hash. A reader that needs only what is above that has nothing to look for.
	latest   atomic.Int64
	latestOf [4096]atomic.Int64

	// grown is told of each batch that is written.
	grown sched.Cond

	// filing is held while changes are filed. filed is the mark up to which they have been.
	filing sync.Mutex
	filed  hlc.Timestamp
}

// logNotBegun is changeLog.from in a store that has rows from before it had a log, until it has started.
const logNotBegun = math.MaxInt64

func (l *changeLog) load(engine kv.Engine) (err error) {
	if l.filed, err = readTime(engine, changesFiledKey); err != nil {
		return err
	}
	if l.mark, err = lastMark(engine, l.filed); err != nil {
		return err
	}
	l.latest.Store(int64(l.mark))
	for i := range l.latestOf {
		l.latestOf[i].Store(int64(l.mark))
	}
	from, found, err := engine.Get(changesFromKey)
	l.from.Store(wire.NewReader(from).Int())
	if err != nil || found {
		return err
	}
	return raftgroup.ScanGroups(engine, "", "", func(raftgroup.StoredGroup) error {
		l.from.Store(logNotBegun)
		return raftgroup.ErrStopScan
	})
}

func lastMark(from kv.Reader, filed hlc.Timestamp) (hlc.Timestamp, error) {
	it, last := newChangesAbove(from, filed), filed
	if it.Last() {
		last = timeEnding(it.Key())
	}
	return last, it.Close()
}

// begin stores the time from which the log is whole, given one that has passed every write of earlier runs.
func (l *changeLog) begin(w kv.Writer, now hlc.Timestamp) {
	l.from.CompareAndSwap(logNotBegun, int64(now))
	w.Set(changesFromKey, wire.AppendUint(nil, l.from.Load()))
}

func (l *changeLog) latestOfKind(name []byte) *atomic.Int64 {
	return &l.latestOf[crc32.ChecksumIEEE(name)%uint32(len(l.latestOf))]
}

// noteChange logs that an entity changed at a time, so that a query of any earlier time undoes the change.
// putEntity notes each version that it stores. Whoever stages a row of history from another node calls this in
// the same batch, with the times at which that version was replaced and, if it was the first, made.
// Notes may come in any order, and more than once.
func (r *Replica) noteChange(w kv.Writer, key entity.Key, at hlc.Timestamp) {
	l := &r.changes
	if len(l.staged) == 0 {
		l.mark++
	}
	l.mark = max(l.mark, at)
	l.staged = appendChange(l.staged, key, at)

	l.scratch = append(l.scratch[:0], key...)
	l.scratch = appendKindOf(l.scratch, l.scratch)
	l.latestOfKind(l.scratch[len(key):]).Store(int64(l.mark))
	l.latest.Store(int64(l.mark))
	if len(l.staged) > maxNewChanges {
		l.flush(w)
	}
}

func (l *changeLog) flush(w kv.Writer) {
	if len(l.staged) > 0 {
		l.scratch = appendMark(append(l.scratch[:0], byte(kv.NewChanges)), l.mark)
		w.Set(l.scratch, l.staged)
		l.staged = l.staged[:0]
	}
}

// FileChanges files the new changes by kind. Its work follows the writes since the last call.
func (r *Replica) FileChanges() error {
	l := &r.changes
	l.filing.Lock()
	defer l.filing.Unlock()
	var err error
	it := newChangesAbove(r.engine, l.filed)
	for more := it.First(); more && err == nil; {
		more, err = l.fileSome(r.engine, it)
	}
	if err = errors.Join(err, it.Close()); err != nil {
		return fmt.Errorf("file the new changes: %w", err)
	}
	return nil
}

// fileSome files rows from the one that an iterator is at, and reports whether it is then at another.
func (l *changeLog) fileSome(engine kv.Engine, it kv.Iterator) (more bool, err error) {
	type filedRow struct {
		mark    hlc.Timestamp
		changes []byte
	}
	batch, rows, size := engine.NewBatch(), map[string]*filedRow{}, 0
	span := spanAbove(l.filed)
	var name []byte
	file := func(key []byte, at hlc.Timestamp) error {
		name = appendKindOf(name[:0], key)
		row := rows[string(name)]
		if row == nil {
			row = new(filedRow)
			rows[string(name)] = row
		}
		row.mark, row.changes = span.through, appendChange(row.changes, key, at)
		span.note(at)
		return nil
	}
	for more = true; more && size < maxFiling; more = it.Next() {
		span.through, size = timeEnding(it.Key()), size+len(it.Value())
		if err := eachChange(it.Value(), file); err != nil {
			return false, err
		}
		batch.Delete(it.Key())
	}
	periods := map[uint32]bool{}
	for _, kind := range slices.Sorted(maps.Keys(rows)) {
		row := rows[kind]
		periods[periodOf(row.mark)] = true
		batch.Set(appendMark(append(periodIn(kv.Changes, periodOf(row.mark)), kind...), row.mark), row.changes)
	}
	for _, p := range slices.Sorted(maps.Keys(periods)) {
		if err := span.stageEarliest(batch, engine, p); err != nil {
			return false, err
		}
	}
	span.stage(batch)
	batch.Set(changesFiledKey, wire.AppendUint(nil, span.through))
	if err := batch.Commit(); err != nil {
		return false, err
	}
	l.filed = span.through
	return more, nil
}
