package logstore

import (
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// ErrErased ends the work that an erasure found in progress.
var ErrErased = dberr.Sentinel(dberr.Aborted, "raftgroup.erased", "the data was reset")

var erasedKey = kv.Meta.Key("erased")

// DeleteGroup removes all that is stored for Raft of a group that is not in memory, nor in the journal.
func (s *Store) DeleteGroup(slot int, group seating.GroupID, record *Record) {
	s.deleteKept(group, record.kept)
	s.StageDebts(slot, group, record.Owed, 0)
	s.batch.Delete(recordKey(group))
}

// Erased returns the epoch of the last erasure carried out. Any task may call it.
func (s *Store) Erased() uint64 { return s.erased.Load() }

// ReadErased returns the epoch of the last erasure that some rows show.
func ReadErased(from kv.Reader) (uint64, error) {
	value, _, err := from.Get(erasedKey)
	return wire.NewReader(value).Uint(), err
}

// Erase removes all that is stored for Raft of a span of groups, in one batch with what is staged.
// No group of the span may be dirty or have a tail. survivors are the other groups in memory.
func (s *Store) Erase(epoch uint64, span seating.Span, survivors []*Group) error {
	if err := s.eraseScattered(span); err != nil {
		return err
	}
	s.RestartJournal(survivors)
	s.batch.DeleteRange(span.Bounds(recordKey("")))
	s.batch.Set(erasedKey, wire.AppendUint(nil, epoch))
	if err := s.Flush(); err != nil {
		return err
	}
	s.erased.Store(epoch)
	return nil
}

// eraseScattered removes the rows whose keys do not sort by group.
func (s *Store) eraseScattered(span seating.Span) error {
	for _, space := range []kv.Space{kv.Debts, kv.KeptEntries, kv.Incoming} {
		if err := kv.Scan(s.engine, space.Key(""), func(key, value []byte) error {
			var group seating.GroupID
			if space == kv.Debts {
				_, group = splitDebtKey(key)
			} else {
				group = seating.GroupID(wire.NewReader(key[1:]).Bytes())
			}
			if !span.Has(group) {
				return nil
			}
			s.batch.Delete(key)
			if space == kv.KeptEntries {
				s.keptBytes -= keptSize(key, readKept(value))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
