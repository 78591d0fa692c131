package logstore

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Record is all that a seat stores of a sleeping group, beside the state machine's rows.
type Record struct {
	Term uint64       `json:"Term"`
	Vote seating.Seat `json:"Vote"`
	// Lead is who leads Term, if that is known.
	Lead    seating.Seat     `json:"Lead"`
	Applied raftlog.Position `json:"Applied"`
	// Installing is set while the group's rows are being replaced, and so are a mixture.
	// It is Partial, Received, or the ID of a state transfer of format 1, which is odd.
	Installing uint64 `json:"Installing"`
	// HistoryFrom is the time before which replaced versions may be missing, because the rows came from a node that lacked them.
	HistoryFrom hlc.Timestamp `json:"HistoryFrom"`
	// State is the state machine's, as of Applied.
	State []byte `json:"State"`

	// Owed has the seats that have a debt row.
	Owed seating.SeatSet `json:"-"`
	kept keptLog
}

const (
	// Partial is Installing for a group that is half copied or half dropped, in a slot with no seat here.
	Partial = 1
	// Received is Installing for a group whose rows are being replaced by the chunks of a state transfer.
	Received = 2
)

// Unborn returns the record of a group that has none. It does not say who leads, which depends on the slot.
func Unborn() Record { return Record{Term: 1, Applied: raftlog.Position{Term: 1}} }

// UnbornIn returns the record that a seat assumes for such a group: it is led by the home.
func UnbornIn(s *seating.Local) Record {
	record := Unborn()
	record.Vote = s.HomeSeat()
	if !s.ElectsBirths {
		record.Lead = record.Vote
	}
	return record
}

// LedBy reports whether a seat, whose record this is, won the record's term.
func (rec *Record) LedBy(seat seating.Seat) bool { return rec.Lead == seat && rec.Vote == seat }

// AppendWire appends the stored form.
func (rec *Record) AppendWire(b []byte) []byte {
	b = rec.AppendHead(b)
	b = wire.AppendUint(b, rec.Installing)
	b = wire.AppendUint(b, rec.HistoryFrom)
	b = wire.AppendUint(b, rec.kept.count)
	if rec.kept.count > 0 {
		b = wire.AppendUint(b, rec.kept.bytes)
		b = raftlog.AppendPosition(b, rec.kept.before)
	}
	return append(b, rec.State...)
}

// ReadWire reads what AppendWire wrote, to the end of the input.
func (rec *Record) ReadWire(r *wire.Reader) {
	rec.ReadHead(r)
	rec.Installing = r.Uint()
	rec.HistoryFrom = hlc.Timestamp(r.Int())
	rec.kept = keptLog{count: r.Uint()}
	if rec.kept.count > 0 {
		rec.kept.bytes = r.Uint()
		rec.kept.before = raftlog.ReadPosition(r)
	}
	rec.State = r.Rest()
}

// AppendHead appends the part of a record that means something to another node.
func (rec *Record) AppendHead(b []byte) []byte {
	b = wire.AppendUint(b, rec.Term)
	b = wire.AppendUint(b, rec.Vote)
	b = wire.AppendUint(b, rec.Lead)
	b = wire.AppendUint(b, rec.Owed)
	return raftlog.AppendPosition(b, rec.Applied)
}

// ReadHead reads what AppendHead wrote.
func (rec *Record) ReadHead(r *wire.Reader) {
	rec.Term = r.Uint()
	rec.Vote = seating.Seat(r.Uint())
	rec.Lead = seating.Seat(r.Uint())
	rec.Owed = seating.SeatSet(r.Uint())
	rec.Applied = raftlog.ReadPosition(r)
}

func recordKey(group seating.GroupID) []byte { return kv.Records.Key(string(group)) }

func decodeRecord(group seating.GroupID, value []byte) (rec Record, err error) {
	r := wire.NewReader(value)
	rec.ReadWire(r)
	if err := r.Err(); err != nil {
		return rec, fmt.Errorf("record of group %q: %w", group, err)
	}
	return rec, nil
}

// FindRecord returns a group's record, which is Unborn unless it is found.
func FindRecord(from kv.Reader, group seating.GroupID) (rec Record, found bool, err error) {
	value, found, err := from.Get(recordKey(group))
	if err != nil || !found {
		return Unborn(), false, err
	}
	rec, err = decodeRecord(group, value)
	return rec, true, err
}

// SeekRecord is FindRecord for many groups in order.
func SeekRecord(from *kv.Seeker, group seating.GroupID) (rec Record, found bool, err error) {
	end := append(recordKey(group), 0)
	it := from.Iter(end[:len(end)-1], end)
	if !it.First() {
		return Unborn(), false, nil
	}
	rec, err = decodeRecord(group, bytes.Clone(it.Value()))
	return rec, true, err
}

// StoredGroup is a record that a scan has come to, and has not decoded. It is valid during the visit.
type StoredGroup struct {
	ID    seating.GroupID
	value []byte
}

// Record decodes the record. Its State is valid during the visit.
func (g StoredGroup) Record() (Record, error) { return decodeRecord(g.ID, g.value) }

// ErrStopScan ends a scan early, with no error.
var ErrStopScan = errors.New("the scan was stopped")

// ScanGroups visits, in order, the groups from one ID up to another, which is empty for no bound, until visit fails.
func ScanGroups(from kv.Walker, start, end seating.GroupID, visit func(StoredGroup) error) (err error) {
	upper := kv.PrefixEnd(recordKey(""))
	if end != "" {
		upper = recordKey(end)
	}
	it := from.Iter(recordKey(start), upper)
	for ok := it.First(); ok; ok = err == nil && it.Next() {
		err = visit(StoredGroup{seating.GroupID(it.Key()[1:]), it.Value()})
	}
	if errors.Is(err, ErrStopScan) {
		err = nil
	}
	return errors.Join(err, it.Close())
}
