package replica

import (
	"errors"

	"github.com/kindred-db/kindred/internal/entity"
	"github.com/kindred-db/kindred/internal/kv"
)

// Visitor is given a key and its entity's properties, which are valid during the call, and reports whether to go on.
type Visitor func(key entity.Key, properties []byte) bool

// Entities visits, in order, the entities with keys in [from, end) as they were at the view's time, which must be set.
func (v *View) Entities(from, end string, visit Visitor) error {
	if !v.hasHistory() {
		return ErrNoHistory
	}
	it := past{v.rows, v.At}.Iter(kv.Entities.Key(from), kv.Entities.Key(end))
	for ok := it.First(); ok; ok = it.Next() {
		stored, err := entity.DecodeStored(it.Value())
		if err != nil || !visit(entity.Key(it.Key()[1:]), stored.Properties) {
			return errors.Join(err, it.Close())
		}
	}
	return it.Close()
}

// Reservations visits the reserved keys in [from, end). None is ever taken back, so they include those of the view's time.
func (v *View) Reservations(from, end string, visit Visitor) error {
	it := v.rows.Iter(kv.Reservations.Key(from), kv.Reservations.Key(end))
	for ok := it.First(); ok && visit(entity.Key(it.Key()[1:]), nil); {
		ok = it.Next()
	}
	return it.Close()
}
