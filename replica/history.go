package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// The current version of an entity stays in place, so fresh reads pay nothing
// for history. A replaced version moves to a row keyed by (period, entity, time
// replaced). Within a period the rows are in key order, so a read of the past is
// a merge of a few scans; and a whole period is collected with one deletion.
// Creating an entity writes no such row.

const period = 10 * time.Minute

var collectedKey = kv.Meta.Key("history-collected")

func periodOf(t hlc.Timestamp) uint32 { return uint32(t / hlc.Timestamp(0).Add(period)) }

func startOf(p uint32) hlc.Timestamp { return hlc.Timestamp(p) * hlc.Timestamp(0).Add(period) }

// byPeriod are the spaces whose rows start with a period and then a partition, and are collected together.
var byPeriod = []kv.Space{kv.History, kv.Changes}

func periodIn(space kv.Space, p uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(space)}, p)
}

func periodPrefix(p uint32) []byte { return periodIn(kv.History, p) }

func periodOfRow(key []byte) uint32 { return binary.BigEndian.Uint32(key[1:]) }

const (
	periodPrefixSize = 1 + 4
	// A zero byte, which no path element starts with, sorts an entity's rows before its descendants'.
	historySuffixSize = 1 + 8
)

func appendHistoryKey[K ~string | ~[]byte](b []byte, p uint32, key K, replaced hlc.Timestamp) []byte {
	b = append(b, byte(kv.History))
	b = binary.BigEndian.AppendUint32(b, p)
	b = append(b, key...)
	b = append(b, 0)
	b = binary.BigEndian.AppendUint64(b, uint64(replaced))
	return b
}

func splitHistoryKey(row []byte) (key entity.Key, replaced hlc.Timestamp) {
	return entity.Key(row[periodPrefixSize : len(row)-historySuffixSize]), timeEnding(row)
}

func (r *Replica) keepReplaced(w kv.Writer, key entity.Key, replaced *entity.Stored, at hlc.Timestamp) {
	r.key, r.value = appendHistoryKey(r.key[:0], periodOf(at), key, at), replaced.Append(r.value[:0])
	w.Set(r.key, r.value)
}

func (r *Replica) loadCollected() error {
	collected, _, err := r.engine.Get(collectedKey)
	if err != nil {
		return err
	}
	r.collected.Store(decodeHorizon(collected))
	return r.imported.load(r.engine)
}

// HistoryFrom returns the time from which the replica can tell the past of every group.
func (r *Replica) HistoryFrom() hlc.Timestamp {
	return max(r.collected.Load().All, r.imported.ofAll())
}

// past reads the entity rows as they were at a time. It offers no other rows, and only forwards.
type past struct {
	from kv.Reader
	at   hlc.Timestamp
}

func (p past) Get(key []byte) ([]byte, bool, error) {
	it := p.Iter(key, append(bytes.Clone(key), 0))
	var value []byte
	found := it.First()
	if found {
		value = bytes.Clone(it.Value())
	}
	return value, found, it.Close()
}

func (p past) Iter(lower, upper []byte) kv.Iterator { return p.iter(lower, upper) }

func (p past) iter(lower, upper []byte) *pastIterator {
	it := &pastIterator{at: p.at, lower: lower, upper: upper, current: source{Iterator: p.from.Iter(lower, upper)}}
	finder := p.from.Iter(periodPrefix(periodOf(p.at)), kv.PrefixEnd(kv.History.Key("")))
	for ok := finder.First(); ok; {
		n := periodOfRow(finder.Key())
		it.periods = append(it.periods, source{Iterator: p.from.Iter(periodPrefix(n), periodPrefix(n+1)), period: n})
		ok = finder.SeekGE(periodPrefix(n + 1))
	}
	it.err = finder.Close()
	return it
}

// eachChanged visits the entities under a prefix that have changed since the time, some more than once.
// It walks them all, and their history since then.
func (p past) eachChanged(prefix string, visit changeVisitor) error {
	err := kv.Scan(p.from, kv.Entities.Key(prefix), func(row, value []byte) error {
		stored, err := entity.DecodeStored(value)
		if err != nil || stored.Version <= int64(p.at) {
			return err
		}
		return visit(row[1:], hlc.Timestamp(stored.Version))
	})
	periods := p.from.Iter(periodPrefix(periodOf(p.at)), kv.PrefixEnd(kv.History.Key("")))
	for ok := periods.First(); ok && err == nil; {
		n := periodOfRow(periods.Key())
		err = kv.Scan(p.from, append(periodPrefix(n), prefix...), func(row, _ []byte) error {
			return visit(row[periodPrefixSize:len(row)-historySuffixSize], timeEnding(row))
		})
		ok = periods.SeekGE(periodPrefix(n + 1))
	}
	return errors.Join(err, periods.Close())
}

// source is one of the scans that a pastIterator merges: the current rows, or a period's.
type source struct {
	kv.Iterator
	valid  bool
	period uint32
}

func (c *source) replacedKey() []byte {
	return c.Key()[periodPrefixSize : len(c.Key())-historySuffixSize]
}

type pastIterator struct {
	at           hlc.Timestamp
	lower, upper []byte
	current      source
	periods      []source
	key, value   []byte
	seek         []byte
	err          error
}

func (it *pastIterator) First() bool { return it.SeekGE(it.lower) }

func (it *pastIterator) SeekGE(key []byte) bool {
	if bytes.Compare(key, it.lower) < 0 {
		key = it.lower
	}
	if bytes.Compare(key, it.upper) >= 0 {
		return false
	}
	it.current.valid = it.current.SeekGE(key)
	for i := range it.periods {
		c := &it.periods[i]
		// A key that ends in a zero byte lands among the rows of the entity before it.
		c.valid = c.SeekGE(append(periodPrefix(c.period), key[1:]...))
		for c.valid && bytes.Compare(c.replacedKey(), key[1:]) < 0 {
			it.skip(c, bytes.Clone(c.replacedKey()))
		}
	}
	return it.Next()
}

// skip moves a source past an entity's rows.
func (it *pastIterator) skip(c *source, key []byte) {
	it.seek = append(append(append(it.seek[:0], periodPrefix(c.period)...), key...), 1)
	c.valid = c.SeekGE(it.seek)
}

// seekReplaced moves a source to its first version of an entity that was replaced after the time, if it has one.
func (it *pastIterator) seekReplaced(c *source, key []byte) bool {
	it.seek = appendHistoryKey(it.seek[:0], c.period, key, it.at+1)
	return c.SeekGE(it.seek) && bytes.Equal(c.replacedKey(), key)
}

// nowAndThen returns an entity's latest version and that of the time, either of which may be nil.
// They are valid until the next move, which must be a seek.
func (it *pastIterator) nowAndThen(key entity.Key) (now, then *entity.Stored, err error) {
	it.key = append(append(it.key[:0], byte(kv.Entities)), key...)
	if it.current.SeekGE(it.key) && bytes.Equal(it.current.Key(), it.key) {
		if now, err = decodeEntity(key, it.current.Value()); err != nil || now.Version <= int64(it.at) {
			return now, now, err
		}
	}
	for i := range it.periods {
		if c := &it.periods[i]; it.seekReplaced(c, it.key[1:]) {
			if then, err = decodeEntity(key, c.Value()); err != nil || then.Version > int64(it.at) {
				return now, nil, err
			}
			break
		}
	}
	return now, then, nil
}

// Next considers the least entity that any source is at, and moves them all past it.
func (it *pastIterator) Next() bool {
	for it.err == nil && it.chooseKey() {
		key, found := it.key[1:], false
		// The first version replaced after the time is the one that stood then, if any did.
		for i := range it.periods {
			c := &it.periods[i]
			if !c.valid || !bytes.Equal(c.replacedKey(), key) {
				continue
			}
			if !found {
				found = it.seekReplaced(c, key)
				if found {
					it.value = append(it.value[:0], c.Value()...)
				}
			}
			it.skip(c, key)
		}
		if it.current.valid && bytes.Equal(it.current.Key(), it.key) {
			if !found {
				it.value, found = append(it.value[:0], it.current.Value()...), true
			}
			it.current.valid = it.current.Next()
		}
		if found {
			var stored entity.Stored
			if stored, it.err = entity.DecodeStored(it.value); it.err == nil && stored.Version <= int64(it.at) {
				return true
			}
		}
	}
	return false
}

func (it *pastIterator) chooseKey() bool {
	var least []byte
	if it.current.valid {
		least = it.current.Key()[1:]
	}
	for i := range it.periods {
		if c := &it.periods[i]; c.valid && (least == nil || bytes.Compare(c.replacedKey(), least) < 0) {
			least = c.replacedKey()
		}
	}
	it.key = append(append(it.key[:0], byte(kv.Entities)), least...)
	return least != nil && bytes.Compare(it.key, it.upper) < 0
}

func (it *pastIterator) Key() []byte   { return it.key }
func (it *pastIterator) Value() []byte { return it.value }

const forwardsOnly = "replica: the past is read only forwards"

func (it *pastIterator) Last() bool         { panic(forwardsOnly) }
func (it *pastIterator) Prev() bool         { panic(forwardsOnly) }
func (it *pastIterator) SeekLT([]byte) bool { panic(forwardsOnly) }

func (it *pastIterator) Close() error {
	err := errors.Join(it.err, it.current.Close())
	for _, c := range it.periods {
		err = errors.Join(err, c.Close())
	}
	return err
}
