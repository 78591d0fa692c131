package logstore

import (
	"encoding/binary"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// A debt is a row that says that another seat may be behind in a group. Debts sort by
// slot and seat, so that those to one seat can be listed. The group's record names the same seats in Owed.

// debtHead is the length of a debt's key before the group's ID.
const debtHead = 1 + 2 + 1

func debtKey(to seating.Place, group seating.GroupID) []byte {
	key := binary.BigEndian.AppendUint16([]byte{byte(kv.Debts)}, uint16(to.Slot))
	return append(append(key, byte(to.Seat)), group...)
}

func splitDebtKey(key []byte) (seating.Place, seating.GroupID) {
	return seating.Place{Slot: int(binary.BigEndian.Uint16(key[1:])), Seat: seating.Seat(key[3])}, seating.GroupID(key[debtHead:])
}

// Owe records a debt to a seat that has none. since is the stamp of the first entry that it lacks, or zero.
func (g *Group) Owe(seat seating.Seat, since hlc.Timestamp) {
	g.Owed.Add(seat)
	g.store.batch.Set(debtKey(seating.Place{Slot: g.slot, Seat: seat}, g.ID), wire.AppendUint(nil, since))
	g.MarkDirty()
}

// ClearDebt removes the debt to a seat.
func (g *Group) ClearDebt(seat seating.Seat) {
	g.Owed.Remove(seat)
	g.store.batch.Delete(debtKey(seating.Place{Slot: g.slot, Seat: seat}, g.ID))
	g.MarkDirty()
}

// StageDebts changes the debts of a group that is not in memory from one set of seats to another.
// The new ones have no stamp.
func (s *Store) StageDebts(slot int, group seating.GroupID, before, after seating.SeatSet) {
	for seat := seating.FirstSeat; seat <= seating.MaxSeats; seat++ {
		switch was, is := before.Has(seat), after.Has(seat); {
		case is && !was:
			s.batch.Set(debtKey(seating.Place{Slot: slot, Seat: seat}, group), nil)
		case was && !is:
			s.batch.Delete(debtKey(seating.Place{Slot: slot, Seat: seat}, group))
		}
	}
}

// ScanDebts visits, in order, the debts to a seat from a group on, until visit returns false.
func ScanDebts(from kv.Walker, to seating.Place, start seating.GroupID, visit func(group seating.GroupID, since hlc.Timestamp) bool) error {
	it := from.Iter(debtKey(to, start), kv.PrefixEnd(debtKey(to, "")))
	for ok := it.First(); ok; ok = it.Next() {
		if _, group := splitDebtKey(it.Key()); !visit(group, hlc.Timestamp(wire.NewReader(it.Value()).Uint())) {
			break
		}
	}
	return it.Close()
}

// Creditors lists the seats to which there is any debt.
func Creditors(from kv.Walker) (owed []seating.Place, err error) {
	all := kv.Debts.Key("")
	it := from.Iter(all, kv.PrefixEnd(all))
	for ok := it.First(); ok; {
		to, _ := splitDebtKey(it.Key())
		owed = append(owed, to)
		ok = it.SeekGE(kv.PrefixEnd(debtKey(to, "")))
	}
	return owed, it.Close()
}
