package logstore

import "github.com/kindred-db/kindred/internal/kv"

// aheadKey warns that the node may have sent entries which it had not synced. See package doubt.
var aheadKey = kv.Meta.Key("sends-ahead")

// StageWarning stages that row.
func (s *Store) StageWarning() { s.batch.Set(aheadKey, []byte{1}) }

// ReadWarning reports whether a store has it.
func ReadWarning(from kv.Reader) (bool, error) {
	_, found, err := from.Get(aheadKey)
	return found, err
}

// WithdrawWarning is the last write of a run. It needs no sync, since a crash that keeps it keeps every batch before.
func (s *Store) WithdrawWarning() error {
	if warned, err := ReadWarning(s.engine); !warned {
		return err
	}
	s.batch.Delete(aheadKey)
	return s.batch.Commit()
}
