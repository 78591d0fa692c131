package raftgroup

import (
	"bytes"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// Record is all that a seat stores of a sleeping group, beside the state machine's rows.
type Record struct {
	Term uint64 `json:"Term"`
	Vote Seat   `json:"Vote"`
	// Lead is who leads Term, if that is known.
	Lead    Seat     `json:"Lead"`
	Applied Position `json:"Applied"`
	// Installing is set while a snapshot is replacing the group's rows, which are then a mixture.
	Installing uint64 `json:"Installing"`
	// HistoryFrom is when the last snapshot was installed. It brought no replaced versions.
	HistoryFrom hlc.Timestamp `json:"HistoryFrom"`
	// State is the state machine's, as of Applied.
	State []byte `json:"State"`

	// owed has a bit for each seat with a debt row.
	owed seatSet
	kept keptLog
}

// keptLog describes the applied entries that are stored for absent seats.
type keptLog struct {
	count, bytes uint64
	// before is the entry before the first.
	before Position
}

func (k keptLog) lastIndex() uint64 { return k.before.Index + k.count }

type seatSet uint8

const allSeats = ^seatSet(0)

func (s seatSet) has(seat Seat) bool { return s&(1<<seat) != 0 }
func (s *seatSet) add(seat Seat)     { *s |= 1 << seat }
func (s *seatSet) remove(seat Seat)  { *s &^= 1 << seat }

// unborn is the record that every seat assumes for a group that has none.
var unborn = Record{Term: 1, Vote: Home, Lead: Home, Applied: Position{Term: 1}}

// ReadRecord returns a group's record.
func ReadRecord(r kv.Reader, group ID) (Record, error) {
	record, _, err := findRecord(r, group)
	return record, err
}

func findRecord(r kv.Reader, group ID) (record Record, found bool, err error) {
	value, found, err := r.Get(kv.Records.Key(string(group)))
	if err != nil || !found {
		return unborn, false, err
	}
	return storedRecord(group, value)
}

// seekRecord is findRecord for many groups in order.
func seekRecord(r *kv.Seeker, group ID) (record Record, found bool, err error) {
	end := append(kv.Records.Key(string(group)), 0)
	if it := r.Iter(end[:len(end)-1], end); it.First() {
		return storedRecord(group, bytes.Clone(it.Value()))
	}
	return unborn, false, nil
}

func storedRecord(group ID, value []byte) (record Record, found bool, err error) {
	if record, err = decodeRecord(value); err != nil {
		err = fmt.Errorf("record of group %q: %w", group, err)
	}
	return record, true, err
}

func appendPosition(b []byte, p Position) []byte {
	return wire.AppendUint(wire.AppendUint(b, p.Term), p.Index)
}

func readPosition(r *wire.Reader) Position { return Position{Term: r.Uint(), Index: r.Uint()} }

func (rec *Record) append(b []byte) []byte {
	b = append(wire.AppendUint(b, rec.Term), byte(rec.Vote), byte(rec.Lead), byte(rec.owed))
	b = appendPosition(b, rec.Applied)
	b = wire.AppendUint(wire.AppendUint(b, rec.Installing), rec.HistoryFrom)
	if b = wire.AppendUint(b, rec.kept.count); rec.kept.count > 0 {
		b = appendPosition(wire.AppendUint(b, rec.kept.bytes), rec.kept.before)
	}
	return append(b, rec.State...)
}

func decodeRecord(value []byte) (Record, error) {
	r := wire.NewReader(value)
	rec := Record{Term: r.Uint(), Vote: Seat(r.Uint()), Lead: Seat(r.Uint()), owed: seatSet(r.Uint())}
	rec.Applied, rec.Installing, rec.HistoryFrom = readPosition(r), r.Uint(), hlc.Timestamp(r.Int())
	if rec.kept.count = r.Uint(); rec.kept.count > 0 {
		rec.kept.bytes, rec.kept.before = r.Uint(), readPosition(r)
	}
	rec.State = r.Rest()
	return rec, r.Err()
}
