package replica

import (
	"bytes"
	"errors"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/raftgroup"
)

// Dated is one version of an entity, with the time in the property that an expiry index follows.
type Dated struct {
	Key     entity.Key
	Version int64
	Time    hlc.Timestamp
}

// DatedUpTo lists, in order of time, up to limit of the wanted entities that an expiry index dates no later than end. It
// starts at a row that it returned before, or at the first, and returns the row to go on from.
// Times are read from the entities, so an index that is half built or half dropped can only leave some out.
func (r *Replica) DatedUpTo(d index.Definition, from []byte, end hlc.Timestamp, limit int, wanted func(entity.Key, hlc.Timestamp) bool) (found []Dated, next []byte, err error) {
	rows := r.engine.Snapshot()
	defer rows.Close()
	if from == nil {
		from = d.Prefix()
	}
	past := d.AppendExpiryRow(nil, int64(end)+1, "")
	if bytes.Compare(from, past) >= 0 {
		return nil, from, nil
	}
	it := rows.Iter(from, past)
	defer func() { err = errors.Join(err, it.Close()) }()
	for ok := it.First(); ok; ok = it.Next() {
		if len(found) == limit {
			return found, bytes.Clone(it.Key()), nil
		}
		listed, key := index.SplitExpiryRow(it.Key())
		if !wanted(key, hlc.Timestamp(listed)) {
			continue
		}
		stored, err := readEntity(rows, key)
		if err != nil {
			return nil, nil, err
		}
		if stored != nil {
			if time, has := index.Timestamp(stored.Properties, d.Expiry); has && time == listed {
				found = append(found, Dated{key, stored.Version, hlc.Timestamp(time)})
			}
		}
	}
	return found, past, nil
}

// eraseExpiries removes some projects' rows from an expiry index, where they lie scattered.
func (r *Replica) eraseExpiries(w kv.Writer, d index.Definition, projects raftgroup.Span) error {
	return kv.Scan(r.engine, d.Prefix(), func(row, _ []byte) error {
		if _, key := index.SplitExpiryRow(row); projects.Has(raftgroup.ID(key)) {
			w.Delete(row)
		}
		return nil
	})
}
