package replica

import (
	"bytes"
	"errors"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// changeReader finds the changes within a scope, in one view of the store.
type changeReader struct {
	log   *changeLog
	rows  kv.Reader
	scope Scope
	// name starts the names under which the scope's changes are filed. With a kind, it is the only one.
	name []byte

	// These are set by locate. last is the view's highest mark, and erasures counts the erasures before it.
	filed, last hlc.Timestamp
	erasures    uint64

	// late, if set, tells which filed rows need not be read.
	late *lateRows

	// read counts the changes of the kind that have been read, and unfiled the bytes of new changes of any kind.
	read, unfiled int
}

func (l *changeLog) reader(rows kv.Reader, scope Scope) *changeReader {
	name := []byte(scope.Prefix)
	if n := entity.PrefixLen(name, 0); n >= 0 {
		name = name[:n]
		if scope.Kind != "" {
			name = entity.AppendText(name, scope.Kind)
		}
	}
	return &changeReader{log: l, rows: rows, scope: scope, name: name}
}

// noneAbove reports, without reading, that nothing in scope is timed after a time, or was logged after a row's mark. It may not know.
func (c *changeReader) noneAbove(mark hlc.Timestamp) bool {
	latest := &c.log.latest
	if c.scope.Kind != "" {
		latest = c.log.latestOfKind(c.name)
	}
	return latest.Load() <= int64(mark)
}

// locate finds how far the log goes in the view. It must precede each.
func (c *changeReader) locate() (err error) {
	if c.erasures, err = countErasures(c.rows); err != nil {
		return err
	}
	if c.filed, err = readTime(c.rows, changesFiledKey); err != nil {
		return err
	}
	c.last, err = lastMark(c.rows, c.filed)
	return err
}

func countErasures(from kv.Reader) (uint64, error) {
	value, _, err := from.Get(changesErasedKey)
	return wire.NewReader(value).Uint(), err
}

// errGroupIsSmaller means that it costs less to walk the entities under an ancestor than to read on in the log.
var errGroupIsSmaller = errors.New("replica: a kind has more changes than an ancestor has entities")

// each visits the changes under the scope's prefix, in the rows above a mark. It may visit earlier ones too.
//
// The changes under an ancestor lie among all those of their kind, and nothing says which are more: those, or
// the ancestor's entities. So it takes a step through the entities for every few changes that it passes
// over, and returns errGroupIsSmaller if they end first. Either way it has spent about the lesser cost.
func (c *changeReader) each(above hlc.Timestamp, visit changeVisitor) error {
	const headStart, passedPerStep = 1024, 16
	prefix, passed := []byte(c.scope.Prefix), 0
	var entities kv.Iterator
	err := c.eachOfKind(above, func(key []byte, at hlc.Timestamp) error {
		c.read++
		if bytes.HasPrefix(key, prefix) {
			return visit(key, at)
		}
		passed++
		more := true
		switch {
		case passed == headStart:
			all := kv.Entities.Key(c.scope.Prefix)
			entities = c.rows.Iter(all, kv.PrefixEnd(all))
			more = entities.First()
		case passed > headStart && passed%passedPerStep == 0:
			more = entities.Next()
		}
		if !more {
			return errGroupIsSmaller
		}
		return nil
	})
	if entities != nil {
		err = errors.Join(err, entities.Close())
	}
	return err
}

// eachOfKind visits the changes of the scope's kind and partition, as each does.
func (c *changeReader) eachOfKind(above hlc.Timestamp, visit changeVisitor) (err error) {
	if above < c.filed {
		if err := c.eachFiled(above, visit); err != nil {
			return err
		}
	}
	above = max(above, c.filed)
	if above >= c.last || c.noneAbove(above) {
		return nil
	}
	var name []byte
	ifNamed := func(key []byte, at hlc.Timestamp) error {
		name = appendKindOf(name[:0], key)
		if !bytes.HasPrefix(name, c.name) {
			return nil
		}
		return visit(key, at)
	}
	it := newChangesAbove(c.rows, above)
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		c.unfiled += len(it.Value())
		err = eachChange(it.Value(), ifNamed)
	}
	return errors.Join(err, it.Close())
}

func (c *changeReader) eachFiled(above hlc.Timestamp, visit changeVisitor) (err error) {
	start := func(p uint32) []byte { return append(periodIn(kv.Changes, p), c.name...) }
	first := start(periodOf(above))
	it := c.rows.Iter(first, kv.PrefixEnd(kv.Changes.Key("")))
	for ok := it.First(); ok && err == nil; {
		row := it.Key()
		passed, wholePeriod := above, false
		if c.late != nil {
			if passed, wholePeriod, err = c.late.skip(timeEnding(row)); err != nil {
				break
			}
		}
		switch p, name := periodOfRow(row), row[periodPrefixSize:len(row)-markSize]; {
		case wholePeriod:
			ok = it.SeekGE(start(p + 1))
		case bytes.Compare(name, c.name) < 0:
			ok = it.SeekGE(start(p))
		case !bytes.HasPrefix(name, c.name):
			ok = it.SeekGE(start(p + 1))
		case timeEnding(row) <= passed:
			ok = it.SeekGE(appendMark(bytes.Clone(row[:len(row)-markSize]), passed+1))
		default:
			err = eachChange(it.Value(), visit)
			ok = it.Next()
		}
	}
	return errors.Join(err, it.Close())
}
