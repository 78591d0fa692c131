package replica

import (
	"bytes"
	"errors"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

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

func (p past) Iter(lower, upper []byte) kv.Iterator {
	return &pastIterator{at: p.at, lower: lower, upper: upper, current: p.from.Iter(lower, upper), history: historySince(p.from, p.at)}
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
	if err != nil {
		return err
	}
	history := historySince(p.from, p.at)
	scanHistory(history, new(kv.Sections), prefix, nil, func(row, _ []byte) bool {
		err = visit(replacedKey(row), timeEnding(row))
		return err == nil
	})
	return errors.Join(err, history.Close())
}

// pastIterator merges the current rows with every period's replaced ones.
type pastIterator struct {
	at               hlc.Timestamp
	lower, upper     []byte
	current, history kv.Iterator
	currentValid     bool
	periods          kv.Sections
	key, value       []byte
	err              error

	seek   []byte
	having []uint32
}

func (it *pastIterator) First() bool { return it.SeekGE(it.lower) }

func (it *pastIterator) SeekGE(key []byte) bool {
	if bytes.Compare(key, it.lower) < 0 {
		key = it.lower
	}
	if bytes.Compare(key, it.upper) >= 0 {
		return false
	}
	it.currentValid = it.current.SeekGE(key)
	it.periods.Seek(it.history, kv.History, key[1:])
	// A key that ends in a zero byte lands among the rows of the entity before it.
	if least := it.leastReplaced(); least != nil && bytes.Compare(least, key[1:]) < 0 {
		it.skipReplaced(least)
	}
	return it.Next()
}

// leastReplaced returns the least entity that any period is at, or nil.
func (it *pastIterator) leastReplaced() []byte {
	name := it.periods.Least()
	return name[:max(len(name)-historySuffixSize, 0)]
}

// skipReplaced moves every period past an entity's rows.
func (it *pastIterator) skipReplaced(key []byte) {
	it.seek = append(append(it.seek[:0], key...), 1)
	it.periods.Seek(it.history, kv.History, it.seek)
}

// Next considers the least entity that the current rows or any period is at, and moves them all past it.
func (it *pastIterator) Next() bool {
	for it.err == nil && it.chooseKey() {
		key, found := it.key[1:], false
		if bytes.Equal(it.leastReplaced(), key) {
			found = it.readReplaced(key)
			it.skipReplaced(key)
		}
		if it.currentValid && bytes.Equal(it.current.Key(), it.key) {
			if !found {
				it.value, found = append(it.value[:0], it.current.Value()...), true
			}
			it.currentValid = it.current.Next()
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

// readReplaced reads the first version that was replaced after the time, which is the one that stood then, if any did.
func (it *pastIterator) readReplaced(key []byte) (found bool) {
	it.seek = append(append(it.seek[:0], key...), 0)
	it.having = it.periods.Having(it.having[:0], it.seek)
	for _, p := range it.having {
		it.seek = appendHistoryKey(it.seek[:0], p, key, it.at+1)
		if it.history.SeekGE(it.seek) && bytes.Equal(replacedKey(it.history.Key()), key) {
			it.value = append(it.value[:0], it.history.Value()...)
			return true
		}
	}
	return false
}

func (it *pastIterator) chooseKey() bool {
	least := it.leastReplaced()
	if it.currentValid && (least == nil || bytes.Compare(it.current.Key()[1:], least) < 0) {
		least = it.current.Key()[1:]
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
	return errors.Join(it.err, it.current.Close(), it.history.Close())
}
