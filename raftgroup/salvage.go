package raftgroup

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// Remains are the store of a node whose cluster has lost its majority.
type Remains struct {
	kv.Reader
	// Void says of a slot that the node's unapplied entries are known never to have been committed.
	Void func(slot int) bool
}

// SeatsTaken says, for each slot, which seat a stopped node had taken, or 0.
func SeatsTaken(store kv.Reader, slots int) ([]Seat, error) {
	all, err := readHoldings(store)
	seats := make([]Seat, slots)
	for i, held := range all {
		if held.stage == seated {
			seats[i] = held.seat
		}
	}
	return seats, err
}

// Salvage fills an empty store with the most advanced copy of each group that
// some remains hold. It applies the most advanced log too, since an entry that
// one survivor holds may have been acknowledged with the help of a lost node.
type Salvage struct {
	Engine  kv.Engine
	Machine StateMachine
	Clock   *hlc.Clock
	Layout  Layout
	// Omit is a group to leave out.
	Omit ID

	batch  kv.Batch
	groups int
}

// Run returns the number of groups. Every seat of a new cluster may start from a copy of the store.
func (s *Salvage) Run(all []Remains) (groups int, err error) {
	s.batch = s.Engine.NewBatch()
	err = guard(func() {
		for _, from := range all {
			bound, _, err := from.Get(boundKey)
			check(err)
			s.Clock.Observe(hlc.Timestamp(wire.NewReader(bound).Int()))
		}
		tails := map[ID]tail{}
		for _, from := range all {
			check(kv.Scan(from, kv.Records.Key(""), func(key, value []byte) error {
				theirs, _, err := storedRecord(ID(key[1:]), value)
				if err == nil && theirs.Installing == 0 {
					s.copyGroup(from, ID(key[1:]), theirs)
				}
				return err
			}))
			s.commit()
			for id, t := range s.logsOf(from) {
				if best := tails[id]; best.last().Before(t.last()) {
					tails[id] = t
				}
			}
		}
		for _, id := range slices.Sorted(maps.Keys(tails)) {
			s.applyLog(id, tails[id])
		}
		s.Machine.Salvaged(s.batch)
		s.batch.Set(boundKey, wire.AppendUint(nil, s.Clock.Now()))
		s.commit()
	})
	return s.groups, err
}

func (s *Salvage) commit() {
	s.Machine.Flushing(s.batch)
	check(s.batch.Commit())
	s.Machine.Flushed()
}

// save writes a record that leaves the home leading, as at a birth. That is safe because every seat starts alike.
func (s *Salvage) save(id ID, applied Position, state []byte, stored bool) {
	record := Record{Term: applied.Term, Vote: Home, Lead: Home, Applied: applied, HistoryFrom: s.Clock.Now(), State: state}
	s.batch.Set(kv.Records.Key(string(id)), record.append(nil))
	if !stored {
		s.groups++
	}
}

func (s *Salvage) copyGroup(from kv.Reader, id ID, theirs Record) {
	const chunkBytes = 1 << 20
	ours, stored, err := findRecord(s.Engine, id)
	if check(err); id == s.Omit || theirs.Applied.Index <= ours.Applied.Index {
		return
	}
	var held kv.Reader
	if stored {
		held = s.Engine
	}
	for cursor, more := []byte(nil), true; more; more = cursor != nil {
		var chunk []byte
		chunk, cursor, err = s.Machine.Export(from, id, cursor, chunkBytes)
		check(err)
		for done := false; !done; {
			done, err = s.Machine.Replace(s.batch, held, id, chunk)
			if check(err); !done || s.batch.Size() > chunkBytes {
				s.commit()
			}
		}
	}
	s.save(id, theirs.Applied, theirs.State, stored)
}

func (s *Salvage) logsOf(from Remains) map[ID]tail {
	holdings, err := readHoldings(from)
	check(err)
	tails := map[ID]tail{}
	_, _, err = scanJournal(from, func(row uint64, id ID, item tail) {
		if i := s.Layout.Index(id); id != s.Omit && holdings[i].stage == seated && row >= holdings[i].journalFrom && !from.Void(i) {
			t := tails[id]
			t.replace(item.before, item.entries)
			tails[id] = t
		}
	})
	check(err)
	return tails
}

func (s *Salvage) applyLog(id ID, t tail) {
	record, stored, err := findRecord(s.Engine, id)
	if check(err); !t.holds(record.Applied) || t.last() == record.Applied {
		return
	}
	for _, e := range t.after(record.Applied.Index) {
		if len(e.data) <= stampSize {
			continue
		}
		applied, err := s.Machine.Apply(s.batch, id, record.State, stampOf(e.data), e.data[stampSize:])
		if err != nil {
			check(fmt.Errorf("apply the log of group %q: %w", id, err))
		}
		record.State = applied.State
		s.commit()
	}
	s.save(id, t.last(), record.State, stored)
}
