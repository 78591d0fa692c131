package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/raftgroup"
)

// A node counts what it stores as it writes it, and never by scanning. There is a
// counter for each (composite index or none, partition, kind, slot); the slot lets
// a sum over several nodes take each entity once.
//
// Updating counters in place would cost a read and a write for each entity. So a
// batch carries all its changes in one row of a log, which is folded into the
// counters off the loop.

// counts is a counter's value, or a change to it. A composite index's has no entities.
type counts struct{ entities, entityBytes, rows, rowBytes int64 }

func (t counts) append(b []byte) []byte {
	b = wire.AppendSigned(b, t.entities)
	b = wire.AppendSigned(b, t.entityBytes)
	b = wire.AppendSigned(b, t.rows)
	b = wire.AppendSigned(b, t.rowBytes)
	return b
}

func readCounts(r *wire.Reader) counts {
	return counts{
		entities:    r.Signed(),
		entityBytes: r.Signed(),
		rows:        r.Signed(),
		rowBytes:    r.Signed(),
	}
}

func (t counts) plus(u counts, sign int64) counts {
	return counts{t.entities + sign*u.entities, t.entityBytes + sign*u.entityBytes, t.rows + sign*u.rows, t.rowBytes + sign*u.rowBytes}
}

// builtIn stands for an index's ID in the counters of entities and their built-in rows.
const builtIn = 0

func appendCounterPrefix(b []byte, indexID uint64, prefix string) []byte {
	return append(entity.AppendInt(append(b, byte(kv.Usage)), int64(indexID)), prefix...)
}

// maxUsageRow is the size past which a batch starts another row of the log.
const maxUsageRow = 1 << 20

func usageLogKey(n uint64) []byte { return binary.BigEndian.AppendUint64(kv.UsageLog.Key(""), n) }

type usageLog struct {
	// These belong to the loop. staged lists counters and their changes; no change at all drops the counters with that prefix.
	layout          raftgroup.Layout
	staged, counter []byte
	next            uint64

	// folding is held while the counters are written or read.
	folding sync.Mutex
	folded  uint64
}

// DivideBy tells the replica how groups fall into slots. It must be called before anything is applied.
func (r *Replica) DivideBy(layout raftgroup.Layout) { r.usage.layout = layout }

func (r *Replica) loadUsageLog() error {
	it := r.engine.Iter(usageLogKey(0), kv.PrefixEnd(kv.UsageLog.Key("")))
	if it.Last() {
		r.usage.next = binary.BigEndian.Uint64(it.Key()[1:]) + 1
	}
	return it.Close()
}

func (l *usageLog) add(key entity.Key, indexID uint64, change counts) {
	if change == (counts{}) || key[0] == 0 { // The cluster's own entities are not counted.
		return
	}
	partition, _ := key.Split()
	l.counter = entity.AppendText(appendCounterPrefix(l.counter[:0], indexID, partition), key.Kind())
	l.counter = binary.BigEndian.AppendUint16(l.counter, uint16(l.layout.Index(raftgroup.ID(key.Root()))))
	l.staged = change.append(wire.AppendBytes(l.staged, l.counter))
}

// drop zeroes an index's counters.
func (l *usageLog) drop(indexID uint64) {
	l.staged = counts{}.append(wire.AppendBytes(l.staged, appendCounterPrefix(nil, indexID, "")))
}

// count notes the change to an entity whose rows the indexer has just staged.
func (r *Replica) count(key entity.Key, before, after *entity.Stored) {
	stored := func(s *entity.Stored) counts {
		if s == nil {
			return counts{}
		}
		return counts{entities: 1, entityBytes: int64(len(key) + len(s.Properties))}
	}
	for _, g := range r.indexer.Growth() {
		change := countsOf(g)
		if g.Index == builtIn {
			change = change.plus(stored(after), 1).plus(stored(before), -1)
		} else if !r.builds.find(g.Index).passed(key) {
			continue // The build will count all the rows that it finds.
		}
		r.usage.add(key, g.Index, change)
	}
}

func countsOf(g index.Growth) counts { return counts{rows: g.Rows, rowBytes: g.Bytes} }

func (l *usageLog) flush(w kv.Writer) {
	if len(l.staged) > 0 {
		w.Set(usageLogKey(l.next), l.staged)
		l.next, l.staged = l.next+1, l.staged[:0]
	}
}

// FoldUsage empties the log of changes into the counters. Its work follows the writes since the last call.
func (r *Replica) FoldUsage() error {
	r.usage.folding.Lock()
	defer r.usage.folding.Unlock()
	return r.foldUsage()
}

func (r *Replica) foldUsage() (err error) {
	batch, changes, folded := r.engine.NewBatch(), map[string]*counts{}, r.usage.folded
	it := r.engine.Iter(usageLogKey(folded), kv.PrefixEnd(kv.UsageLog.Key("")))
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		err = r.gatherChanges(wire.NewReader(it.Value()), changes)
		batch.Delete(it.Key())
		folded = binary.BigEndian.Uint64(it.Key()[1:]) + 1
	}
	if err = errors.Join(err, it.Close()); err != nil {
		return fmt.Errorf("read the log of usage: %w", err)
	}
	if batch.Size() == 0 {
		return nil
	}
	for _, counter := range slices.Sorted(maps.Keys(changes)) {
		value, _, err := r.engine.Get([]byte(counter))
		if err != nil {
			return err
		}
		if sum := readCounts(wire.NewReader(value)).plus(*changes[counter], 1); sum == (counts{}) {
			batch.Delete([]byte(counter))
		} else {
			batch.Set([]byte(counter), sum.append(nil))
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	r.usage.folded = folded
	return nil
}

func (r *Replica) gatherChanges(row *wire.Reader, changes map[string]*counts) error {
	for row.More() {
		counter, change := row.Bytes(), readCounts(row)
		switch sum := changes[string(counter)]; {
		case row.Err() != nil:
		case change == counts{}:
			maps.DeleteFunc(changes, func(name string, _ *counts) bool { return strings.HasPrefix(name, string(counter)) })
			if err := kv.Scan(r.engine, bytes.Clone(counter), func(key, value []byte) error {
				changes[string(key)] = new(counts{}.plus(readCounts(wire.NewReader(value)), -1))
				return nil
			}); err != nil {
				return err
			}
		case sum == nil:
			changes[string(counter)] = new(change)
		default:
			*sum = sum.plus(change, 1)
		}
	}
	return row.Err()
}

// Usage is what some entities take up, before compression.
type Usage struct {
	Entities       int64 `json:"Entities"`
	EntityBytes    int64 `json:"EntityBytes"`
	BuiltInRows    int64 `json:"BuiltInRows"`
	BuiltInBytes   int64 `json:"BuiltInBytes"`
	CompositeRows  int64 `json:"CompositeRows"`
	CompositeBytes int64 `json:"CompositeBytes"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		u.Entities + v.Entities, u.EntityBytes + v.EntityBytes, u.BuiltInRows + v.BuiltInRows, u.BuiltInBytes + v.BuiltInBytes,
		u.CompositeRows + v.CompositeRows, u.CompositeBytes + v.CompositeBytes,
	}
}

// Usage visits every counter of the partitions that start with a prefix. A kind is visited several times for one slot.
func (r *Replica) Usage(prefix string, visit func(p entity.Partition, kind string, slot int, u Usage)) error {
	r.usage.folding.Lock()
	defer r.usage.folding.Unlock()
	if err := r.foldUsage(); err != nil {
		return err
	}
	builds, err := r.Builds()
	for _, b := range append(builds, &Build{Definition: index.Definition{ID: builtIn}}) {
		start := appendCounterPrefix(nil, b.ID, prefix)
		err = errors.Join(err, kv.Scan(r.engine, start, func(key, value []byte) error {
			name, t := entity.Key(key[len(start)-len(prefix):len(key)-2]), readCounts(wire.NewReader(value))
			u := Usage{CompositeRows: t.rows, CompositeBytes: t.rowBytes}
			if b.ID == builtIn {
				u = Usage{Entities: t.entities, EntityBytes: t.entityBytes, BuiltInRows: t.rows, BuiltInBytes: t.rowBytes}
			}
			_, encodedKind := name.Split()
			kind, _ := entity.CutText(encodedKind)
			visit(name.Partition(), kind, int(binary.BigEndian.Uint16(key[len(key)-2:])), u)
			return nil
		}))
	}
	return err
}
