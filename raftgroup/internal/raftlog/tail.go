package raftlog

import (
	"maps"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Tail is the end of a log: every entry not yet applied, and the applied ones that another seat may still need.
type Tail struct {
	// Before is the entry before the first.
	Before  Position
	Entries []Entry
}

// Last returns the position of the last entry.
func (t *Tail) Last() Position { return t.Position(t.Before.Index + uint64(len(t.Entries))) }

// Covers reports whether an index is that of Before or of one of the entries.
func (t *Tail) Covers(index uint64) bool {
	return index >= t.Before.Index && index <= t.Before.Index+uint64(len(t.Entries))
}

// Position needs an index that the tail covers.
func (t *Tail) Position(index uint64) Position {
	if index == t.Before.Index {
		return t.Before
	}
	return Position{Term: t.Entries[index-t.Before.Index-1].Term, Index: index}
}

// Contains reports whether the tail covers a position's index, with the same term.
func (t *Tail) Contains(p Position) bool { return t.Covers(p.Index) && t.Position(p.Index) == p }

// UpTo returns the entries up to an index that the tail covers.
func (t *Tail) UpTo(index uint64) []Entry { return t.Entries[:index-t.Before.Index] }

// After returns the entries after an index that the tail covers.
func (t *Tail) After(index uint64) []Entry { return t.Entries[index-t.Before.Index:] }

// Following returns the entries that may still commit after a committed one. A log that lacks that one has none.
func (t *Tail) Following(committed Position) []Entry {
	if !t.Contains(committed) {
		return nil
	}
	return t.After(committed.Index)
}

// FirstStamp returns the first stamp after an index, or zero if there is none.
func (t *Tail) FirstStamp(after uint64) hlc.Timestamp {
	for _, e := range t.After(max(after, t.Before.Index)) {
		if stamp := e.Stamp(); stamp != 0 {
			return stamp
		}
	}
	return 0
}

// Replace makes entries follow before. If the tail does not contain before, it starts again there.
func (t *Tail) Replace(before Position, entries []Entry) {
	if !t.Contains(before) {
		*t = Tail{Before: before}
	}
	if kept := t.UpTo(before.Index); len(kept) > 0 {
		entries = append(kept, entries...)
	}
	t.Entries = entries
}

// DropTo forgets the entries up to index.
func (t *Tail) DropTo(index uint64) {
	if index > t.Before.Index {
		*t = Tail{Before: t.Position(index), Entries: slices.Clone(t.After(index))}
	}
}

// GroupTail is a tail with its group's name, as the journal stores it and a copy sends it.
type GroupTail struct {
	Group seating.GroupID
	Tail
}

// AppendWire appends the stored form.
func (t *GroupTail) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, t.Group)
	b = AppendPosition(b, t.Before)
	return AppendEntries(b, t.Entries)
}

// ReadWire reads what AppendWire wrote.
func (t *GroupTail) ReadWire(r *wire.Reader) {
	t.Group = seating.GroupID(r.Bytes())
	t.Before = ReadPosition(r)
	t.Entries = ReadEntries(r, nil)
}

// MostAdvanced keeps, for each group, the most advanced of the tails that it is offered.
// That one has every committed entry that any of them has.
type MostAdvanced map[seating.GroupID]Tail

// Offer keeps a tail if it is the best so far.
func (m MostAdvanced) Offer(group seating.GroupID, t Tail) {
	if best := m[group]; best.Last().Before(t.Last()) {
		m[group] = t
	}
}

// Groups returns the groups, in order.
func (m MostAdvanced) Groups() []seating.GroupID { return slices.Sorted(maps.Keys(m)) }
