package replica

import (
	"bytes"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// replicated are the spaces whose rows are the same on every replica, in key
// order. In each, a group's rows start with its root key.
var replicated = []kv.Space{kv.Locks, kv.Outcomes, kv.Reservations, kv.Entities}

// scanGroup visits a group's replicated rows from a key on, until visit returns false. A nil reader has none.
func scanGroup(from kv.Reader, group raftgroup.ID, start []byte, visit func(key, value []byte) bool) error {
	if from == nil {
		return nil
	}
	for _, space := range replicated {
		prefix := space.Key(string(group))
		it := from.Iter(prefix, kv.PrefixEnd(prefix))
		stopped := false
		for ok := it.SeekGE(start); ok && !stopped; ok = it.Next() {
			stopped = !visit(it.Key(), it.Value())
		}
		if err := it.Close(); err != nil || stopped {
			return err
		}
	}
	return nil
}

// chunk is a range of a group's keys, and every row in it. An empty bound is no bound.
type chunk struct {
	start, end []byte
	rows       []row
}

type row struct{ key, value []byte }

func appendRow(rows, key, value []byte) []byte {
	rows = wire.AppendBytes(rows, key)
	rows = wire.AppendBytes(rows, value)
	return rows
}

// encodeChunk takes the rows as appendRow left them, since an iterator's do not last.
func encodeChunk(start, end, rows []byte) []byte {
	b := wire.AppendBytes(nil, start)
	b = wire.AppendBytes(b, end)
	return append(b, rows...)
}

// decodeChunk reads nil as the whole group, with no rows.
func decodeChunk(data []byte) (chunk, error) {
	if data == nil {
		return chunk{}, nil
	}
	r := wire.NewReader(data)
	c := chunk{
		start: r.Bytes(),
		end:   r.Bytes(),
	}
	for r.More() {
		c.rows = append(c.rows, row{
			key:   r.Bytes(),
			value: r.Bytes(),
		})
	}
	return c, r.Err()
}

// Export implements raftgroup.StateMachine.
func (r *Replica) Export(from kv.Reader, group raftgroup.ID, cursor []byte, limit int) (data, next []byte, err error) {
	var rows []byte
	err = scanGroup(from, group, cursor, func(key, value []byte) bool {
		if len(rows) >= limit {
			next = bytes.Clone(key)
			return false
		}
		rows = appendRow(rows, key, value)
		return true
	})
	return encodeChunk(cursor, next, rows), next, err
}

// importBytes bounds the surplus rows that one call of Import removes.
const importBytes = 1 << 20

// Import implements raftgroup.StateMachine.
func (r *Replica) Import(w kv.Writer, group raftgroup.ID, data []byte) (done bool, err error) {
	if group[0] != 0 { // No client reads the cluster's own groups.
		r.noteImport(w)
	}
	return r.Replace(w, r.engine, group, data)
}

// Salvaged implements raftgroup.StateMachine.
func (r *Replica) Salvaged(w kv.Writer) { r.noteImport(w) }

// Replace implements raftgroup.StateMachine.
func (r *Replica) Replace(w kv.Writer, stored kv.Reader, group raftgroup.ID, data []byte) (done bool, err error) {
	wanted, err := decodeChunk(data)
	if err != nil {
		return false, fmt.Errorf("a chunk of a Raft snapshot: %w", err)
	}

	// Merge the rows stored with the rows wanted, both in key order.
	var failure error
	rows, removed := wanted.rows, 0
	put := func(key, before, after []byte) {
		if failure == nil {
			failure = r.replaceRow(w, key, before, after)
		}
	}
	err = scanGroup(stored, group, wanted.start, func(key, value []byte) bool {
		if len(wanted.end) > 0 && bytes.Compare(key, wanted.end) >= 0 {
			return false
		}
		for ; len(rows) > 0 && bytes.Compare(rows[0].key, key) < 0; rows = rows[1:] {
			put(rows[0].key, nil, rows[0].value)
		}
		value = append([]byte{}, value...)
		if len(rows) > 0 && bytes.Equal(rows[0].key, key) {
			if !bytes.Equal(value, rows[0].value) {
				put(key, value, rows[0].value)
			}
			rows = rows[1:]
		} else {
			put(key, value, nil)
			removed += len(key) + len(value)
		}
		return removed < importBytes
	})
	done = removed < importBytes
	if done {
		for _, row := range rows {
			put(row.key, nil, row.value)
		}
	}
	if err == nil {
		err = failure
	}
	return done, err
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
	if lock := r.locks.find(group, id); lock != nil {
		r.locks.release(lock)
	}
	if after == nil {
		return nil
	}
	return r.takeLock(group, bytes.Clone(after))
}
