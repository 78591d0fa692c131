package replica

import (
	"bytes"
	"errors"
	"math"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// Visitor is given a key and its entity, whose properties are valid during the call, and reports whether to go on.
type Visitor func(key entity.Key, stored entity.Stored) bool

// Entities visits, in order, the entities with keys in [from, end) as they were at the
// view's time, which must be set. What it visited is complete only for the groups that matter, and only if it returns nil.
func (v *View) Entities(from, end string, matters func(root entity.Key) bool, visit Visitor) error {
	if v.At < v.replica.collected.Load().between(from, end) {
		return ErrNoHistory
	}
	var err error
	it := past{v.rows, v.At}.Iter(kv.Entities.Key(from), kv.Entities.Key(end))
	for ok := it.First(); ok; ok = it.Next() {
		var stored entity.Stored
		key := entity.Key(it.Key()[1:])
		if stored, err = entity.DecodeStored(it.Value()); err != nil || !visit(key, stored) {
			end = string(key)
			break
		}
	}
	if err = errors.Join(err, it.Close()); err != nil || v.hasHistory() {
		return err
	}

	// Some group has come from another node since, without its past. A long read would seldom
	// finish if that ruled the node out, so only the groups that were just passed are asked.
	return raftgroup.ScanGroups(v.rows, raftgroup.ID(entity.Key(from).Root()), raftgroup.ID(end), func(g raftgroup.StoredGroup) (err error) {
		if root := entity.Key(g.ID); matters(root) {
			_, err = v.Group(root)
		}
		return err
	})
}

// Reservations visits the reserved keys in [from, end). None is ever taken back, so they include those of the view's time.
func (v *View) Reservations(from, end string, visit Visitor) error {
	it := v.rows.Iter(kv.Reservations.Key(from), kv.Reservations.Key(end))
	for ok := it.First(); ok && visit(entity.Key(it.Key()[1:]), entity.Stored{}); {
		ok = it.Next()
	}
	return it.Close()
}

// LatestOfKind visits a kind's entities in every partition, as this replica has them, whatever the view's time.
func (v *View) LatestOfKind(kind string, visit func(entity.Key, *entity.Stored) error) error {
	_, err := eachOfKind(v.rows, kind, kv.KindIndex.Key(""), new(math.MaxInt), visit)
	return err
}

// eachOfKind visits a kind's entities from a row of the kind index, leaping over other kinds. Each step
// takes one from a budget. It returns the row at which that ran out, or nil at the end.
func eachOfKind(from kv.Reader, kind string, start []byte, budget *int, visit func(entity.Key, *entity.Stored) error) (next []byte, err error) {
	all := kv.KindIndex.Key("")
	it := from.Iter(all, kv.PrefixEnd(all))
	defer func() { err = errors.Join(err, it.Close()) }()

	var wanted []byte
	more := it.SeekGE(start)
	for ; more && *budget > 0; *budget-- {
		row := it.Key()
		partition := row[:1+entity.PrefixLen(row[1:], 0)]
		wanted = entity.AppendText(append(wanted[:0], partition...), kind)
		switch {
		case bytes.HasPrefix(row, wanted):
			key := entity.Key(string(partition[1:]) + string(row[len(wanted):len(row)-1]))
			stored, err := readEntity(from, key)
			if err == nil {
				err = visit(key, stored)
			}
			if err != nil {
				return start, err
			}
			more = it.Next()
		case bytes.Compare(row, wanted) < 0:
			more = it.SeekGE(wanted)
		default:
			more = it.SeekGE(kv.PrefixEnd(partition))
		}
	}
	if !more {
		return nil, nil
	}
	return bytes.Clone(it.Key()), nil
}
