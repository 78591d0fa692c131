package replica

import (
	"bytes"
	"errors"
	"math"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// versions looks up single entities at times from some time on. What it returns is the caller's to keep.
type versions struct {
	current, history kv.Iterator
	// landings has each period's latest seek. Keys that come in order mostly land on the same row again.
	landings map[uint32]*landing
	seek     []byte
}

// landing says that row is the first from sought on. It is empty if there is none.
type landing struct{ sought, row []byte }

// anyTime is later than every change.
var anyTime = startOf(math.MaxUint32 - 1)

func openVersions(from kv.Reader, since hlc.Timestamp) *versions {
	all := kv.Entities.Key("")
	return &versions{current: from.Iter(all, kv.PrefixEnd(all)), history: historySince(from, since), landings: map[uint32]*landing{}}
}

func (v *versions) Close() error { return errors.Join(v.current.Close(), v.history.Close()) }

// latest returns an entity's current version, or nil.
func (v *versions) latest(key entity.Key) (*entity.Stored, error) {
	v.seek = append(append(v.seek[:0], byte(kv.Entities)), key...)
	if !v.current.SeekGE(v.seek) || !bytes.Equal(v.current.Key(), v.seek) {
		return nil, nil
	}
	return decodeEntity(key, bytes.Clone(v.current.Value()))
}

// firstReplaced returns the first version of an entity that was replaced in (after, through], or nil.
func (v *versions) firstReplaced(key entity.Key, after, through hlc.Timestamp) (*entity.Stored, error) {
	for p := periodOf(after); p <= periodOf(through); {
		row := v.land(p, key, after)
		switch {
		case len(row) == 0:
			return nil, nil
		case string(replacedKey(row)) != string(key):
			p = max(p+1, periodOfRow(row))
		case timeEnding(row) > through:
			return nil, nil
		default:
			return decodeEntity(key, bytes.Clone(v.history.Value()))
		}
	}
	return nil, nil
}

// land returns the row at which a search of a period lands. If that is one of the entity's, the iterator is at it.
func (v *versions) land(p uint32, key entity.Key, after hlc.Timestamp) []byte {
	v.seek = appendHistoryKey(v.seek[:0], p, key, after+1)
	l := v.landings[p]
	switch {
	case l == nil:
		l = new(landing)
		v.landings[p] = l
	case bytes.Compare(v.seek, l.sought) < 0:
	case len(l.row) == 0, bytes.Compare(v.seek, l.row) <= 0 && string(replacedKey(l.row)) != string(key):
		return l.row
	}
	l.sought, l.row = append(l.sought[:0], v.seek...), l.row[:0]
	if v.history.SeekGE(v.seek) {
		l.row = append(l.row, v.history.Key()...)
	}
	return l.row
}

// nowAndThen returns an entity's latest version and that of a time, either of which may be nil.
// If the entity has changed since that time, it must have done so by changedBy. The nearer that is, the less is searched.
func (v *versions) nowAndThen(key entity.Key, at, changedBy hlc.Timestamp) (now, then *entity.Stored, err error) {
	if now, err = v.latest(key); err != nil || (now != nil && now.Version <= int64(at)) {
		return now, now, err
	}
	if now != nil {
		changedBy = min(changedBy, hlc.Timestamp(now.Version))
	}
	// Most entities change seldom, and then the last period has the answer.
	searches := []hlc.Timestamp{startOf(periodOf(changedBy)) - 1, at}
	if searches[0] <= at {
		searches = searches[1:]
	}
	for _, after := range searches {
		if then, err = v.firstReplaced(key, after, changedBy); err != nil || (then != nil && then.Version <= int64(at)) {
			return now, then, err
		}
	}
	return now, nil, nil
}

// writtenAt returns the version of an entity that was written at a time, or nil if that left it absent.
func (v *versions) writtenAt(key entity.Key, at hlc.Timestamp) (*entity.Stored, error) {
	_, then, err := v.nowAndThen(key, at, anyTime)
	if versionOf(then) != int64(at) {
		return nil, err
	}
	return then, err
}

// around returns the version of an entity that was replaced at a time, and the one that was written then.
func (v *versions) around(key entity.Key, at hlc.Timestamp) (replaced, written *entity.Stored, err error) {
	if replaced, err = v.firstReplaced(key, at-1, at); err == nil {
		written, err = v.writtenAt(key, at)
	}
	return replaced, written, err
}
