package replica

import (
	"bytes"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// replicated are the spaces whose rows are the same on every replica, in key
// order. In each, a group's rows start with its root key.
var replicated = []kv.Space{kv.Locks, kv.Outcomes, kv.Reservations, kv.Entities}

// exported adds history, which must come before the entities: an import may be read half done at an earlier time.
var exported = []kv.Space{kv.Locks, kv.Outcomes, kv.Reservations, kv.History, kv.Entities}

// isClients tells an entity group from the cluster's own, whose past nobody reads.
func isClients(group raftgroup.ID) bool { return group[0] != 0 }

// scanGroup visits a group's rows in some spaces from a key on, until visit returns false. A nil reader has none.
func scanGroup(from kv.Reader, spaces []kv.Space, group raftgroup.ID, start []byte, visit func(key, value []byte) bool) error {
	if from == nil {
		return nil
	}
	for _, space := range spaces {
		prefix, stopped := space.Key(string(group)), false
		if space == kv.History {
			prefix = space.Key("")
		}
		it := from.Iter(prefix, kv.PrefixEnd(prefix))
		if space == kv.History {
			stopped = scanHistory(it, kv.SectionsOf(from, space), string(group), start, visit)
		} else {
			for ok := it.SeekGE(start); ok && !stopped; ok = it.Next() {
				stopped = !visit(it.Key(), it.Value())
			}
		}
		if err := it.Close(); err != nil || stopped {
			return err
		}
	}
	return nil
}

// Export implements raftgroup.StateMachine.
func (r *Replica) Export(from kv.Reader, group raftgroup.ID, start []byte, visit func(key, value []byte) bool) error {
	if isClients(group) {
		return scanGroup(from, exported, group, start, visit)
	}
	return scanGroup(from, replicated, group, start, visit)
}

// ExportsHistoryFrom implements raftgroup.StateMachine. The horizon moves before any row is collected.
func (r *Replica) ExportsHistoryFrom(group raftgroup.ID) hlc.Timestamp {
	if isClients(group) {
		return r.collected.Load().Of(string(group))
	}
	return r.clock.Now()
}

// importBytes bounds the surplus rows that one call of Import removes.
const importBytes = 1 << 20

// Import implements raftgroup.StateMachine. It only adds to history: a replaced version
// is a fact on every replica, and the source may have collected one that is still needed here.
func (r *Replica) Import(w kv.Writer, stored kv.Reader, group raftgroup.ID, wanted raftgroup.Chunk) (resume []byte, err error) {
	if err := r.importHistory(w, stored, wanted.Rows); err != nil {
		return nil, err
	}

	// Merge the rows stored with the rows wanted, both in key order.
	var failure error
	rows, removed := slices.DeleteFunc(slices.Clone(wanted.Rows), isHistory), 0
	put := func(key, before, after []byte) {
		if failure == nil {
			failure = r.replaceRow(w, key, before, after)
		}
	}
	err = scanGroup(stored, replicated, group, wanted.Start, func(key, value []byte) bool {
		if wanted.Past(key) {
			return false
		}
		for ; len(rows) > 0 && bytes.Compare(rows[0].Key, key) < 0; rows = rows[1:] {
			put(rows[0].Key, nil, rows[0].Value)
		}
		if removed >= importBytes {
			resume = bytes.Clone(key)
			return false
		}
		value = append([]byte{}, value...)
		if len(rows) > 0 && bytes.Equal(rows[0].Key, key) {
			if !bytes.Equal(value, rows[0].Value) {
				put(key, value, rows[0].Value)
			}
			rows = rows[1:]
		} else {
			put(key, value, nil)
			removed += len(key) + len(value)
		}
		return true
	})
	if resume == nil {
		for _, row := range rows {
			put(row.Key, nil, row.Value)
		}
	}
	if resume == nil && len(wanted.End) == 0 {
		r.locks.endImport(entity.Key(group))
	}
	if err == nil {
		err = failure
	}
	return resume, err
}

func isHistory(row raftgroup.Row) bool { return kv.Space(row.Key[0]) == kv.History }

// importHistory stages the replaced versions among some rows, unless they are stored.
func (r *Replica) importHistory(w kv.Writer, stored kv.Reader, rows []raftgroup.Row) error {
	for _, row := range rows {
		if !isHistory(row) {
			continue
		}
		if stored != nil {
			it := stored.Iter(row.Key, append(slices.Clip(row.Key), 0))
			found := it.First()
			if err := it.Close(); err != nil {
				return err
			}
			if found {
				continue
			}
		}
		w.Set(row.Key, row.Value)
		key, replaced := splitHistoryKey(row.Key)
		r.noteChange(w, key, replaced)
		// Any other version was written when the one before it was replaced.
		version, err := decodeEntity(key, row.Value)
		if err != nil {
			return err
		}
		if version.Created == version.Version {
			r.noteChange(w, key, hlc.Timestamp(version.Version))
		}
	}
	return nil
}

// replaceRow stages a replicated row and what is derived from it. A nil value is an absent row.
func (r *Replica) replaceRow(w kv.Writer, key, before, after []byte) error {
	if kv.Space(key[0]) == kv.Entities {
		var versions [2]*entity.Stored
		for i, value := range [...][]byte{before, after} {
			var err error
			if value == nil {
				continue
			}
			if versions[i], err = decodeEntity(entity.Key(key[1:]), value); err != nil {
				return err
			}
		}
		if after == nil {
			// Its history tells when it was deleted, but the removal is logged too, even for a drop. Otherwise:
			//  1. A copy brings the history. An overlay finds the entity still here, and puts nothing back.
			//  2. The entity is removed, by a later chunk or by a drop that another copy follows.
			//  3. A query takes up the overlay, finds nothing new in the log, and misses the entity.
			r.noteChange(w, entity.Key(key[1:]), 0)
		}
		_, err := r.putEntity(w, entity.Key(key[1:]), versions[0], versions[1])
		return err
	}
	if after == nil {
		w.Delete(key)
	} else {
		w.Set(key, after)
	}
	if kv.Space(key[0]) != kv.Locks {
		return nil
	}
	group, id := splitCommitKey(key)
	for _, lock := range r.locks.of(group) {
		if lock.ID == id {
			r.locks.supersede(lock)
		}
	}
	if after == nil {
		return nil
	}
	return r.takeLock(group, bytes.Clone(after), foundEntities{})
}
