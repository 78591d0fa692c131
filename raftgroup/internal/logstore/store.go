// Package logstore is all that a node stores for Raft: the groups' records, the journal of
// their logs, the debts and entries kept for seats that are behind, and the clock's bound.
// It alone knows their keys.
//
// Writes are staged in one batch. They become visible at each Flush, and durable at the
// end of the next sync to begin after that.
package logstore

import (
	"fmt"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

var (
	keptBytesKey = kv.Meta.Key("kept-bytes")
	holdingsKey  = kv.Meta.Key("holdings")
	reclaimedKey = kv.Meta.Key("holdings-reclaimed")
)

// Flusher is a state machine that stages rows in the same batch.
type Flusher interface {
	// Flushing may stage last rows in a batch that is about to be committed.
	Flushing(w kv.Writer)
	// Flushed says that all that was staged is now visible in the store.
	Flushed()
}

// Store belongs to one task, but for Erased.
type Store struct {
	// OnRecord, if set, is told of each group whose record is staged.
	OnRecord func(seating.GroupID)

	engine  kv.Engine
	machine Flusher
	batch   kv.Batch
	// flushes counts flushes from 1, so that a group can tell if its writes are visible yet.
	flushes uint64
	// dirty are the groups whose records the next flush writes.
	dirty      []*Group
	key, value []byte

	journal journal
	syncs   syncs
	// keptBytes totals every group's keptLog.
	keptBytes, storedKeptBytes uint64
	erased                     atomic.Uint64
}

// Open returns the store in an engine. Its journal is empty until ReplayJournal.
func Open(engine kv.Engine, clock *hlc.Clock, machine Flusher) (*Store, error) {
	// What a killed process wrote may be readable and yet not on disk.
	err := engine.Sync()
	counter := func(key []byte) (n uint64) {
		if err == nil {
			n, err = readCounter(engine, key)
		}
		return n
	}
	s := &Store{engine: engine, machine: machine, batch: engine.NewBatch(), flushes: 1, keptBytes: counter(keptBytesKey)}
	bound := hlc.Timestamp(counter(boundKey))
	s.storedKeptBytes = s.keptBytes
	s.syncs = syncs{clock: clock, stagedBound: bound, durableBound: bound, promises: counter(syncsKey)}
	s.erased.Store(counter(erasedKey))
	return s, err
}

func readCounter(from kv.Reader, key []byte) (uint64, error) {
	value, _, err := from.Get(key)
	return wire.NewReader(value).Uint(), err
}

// Batch is where the state machine stages its rows.
func (s *Store) Batch() kv.Batch { return s.batch }

// StageRecord writes the record of a group that is not in memory.
func (s *Store) StageRecord(group seating.GroupID, record *Record) {
	s.key = append(append(s.key[:0], byte(kv.Records)), group...)
	s.value = record.AppendWire(s.value[:0])
	s.batch.Set(s.key, s.value)
	if s.OnRecord != nil {
		s.OnRecord(group)
	}
}

// Flush makes everything staged visible.
func (s *Store) Flush() error {
	for _, g := range s.dirty {
		s.StageRecord(g.ID, &g.Record)
		g.dirty = false
	}
	clear(s.dirty)
	s.dirty = s.dirty[:0]
	s.journal.stage(s.batch)
	s.machine.Flushing(s.batch)
	if s.keptBytes != s.storedKeptBytes {
		s.batch.Set(keptBytesKey, wire.AppendUint(nil, s.keptBytes))
		s.storedKeptBytes = s.keptBytes
	}
	s.syncs.stage(s.batch)
	if s.batch.Size() > 0 {
		if err := s.batch.Commit(); err != nil {
			return err
		}
		s.machine.Flushed()
	}
	s.flushes++
	return nil
}

// flushBytes is how much a round stages before it flushes early. Without that, each round under
// load would need buffers of its own, and its journal row would outlast the memtable that it went into.
const flushBytes = 1 << 20

// FlushIfLarge flushes if much is staged.
func (s *Store) FlushIfLarge() error {
	if s.batch.Size()+len(s.journal.pending) < flushBytes {
		return nil
	}
	return s.Flush()
}

// StageHoldings stages a table's holdings.
func (s *Store) StageHoldings(t *seating.Table) {
	var held, reclaimed []byte
	for _, slot := range t.Slots {
		held, reclaimed = slot.Held.AppendWire(held), wire.AppendUint(reclaimed, slot.Held.Reclaimed)
	}
	s.batch.Set(holdingsKey, held)
	s.batch.Set(reclaimedKey, reclaimed)
}

// SaveHoldings stores a table's holdings in one batch with all that is staged, and then publishes them.
func (s *Store) SaveHoldings(t *seating.Table) error {
	s.StageHoldings(t)
	if err := s.Flush(); err != nil {
		return err
	}
	t.Refresh()
	return nil
}

// ReadHoldings returns nil for a node that has never run.
func ReadHoldings(from kv.Reader) (all []seating.Holding, err error) {
	value, _, err := from.Get(holdingsKey)
	if err != nil {
		return nil, err
	}
	epochs, _, err := from.Get(reclaimedKey)
	if err != nil {
		return nil, err
	}
	r, reclaimed := wire.NewReader(value), wire.NewReader(epochs)
	for r.More() {
		var h seating.Holding
		h.ReadWire(r)
		if reclaimed.More() { // Format 1 has none.
			h.Reclaimed = reclaimed.Uint()
		}
		all = append(all, h)
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("the list of seats taken: %w", err)
	}
	return all, nil
}
