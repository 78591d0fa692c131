package kv

import "bytes"

// Space is the first byte of a key. It says which package owns the row.
type Space byte

// The spaces. Their values are part of the stored format.
const (
	Blanks         Space = 0x00 // kv: no rows, only the tombstones that Scrub makes tables of
	Meta           Space = 0x01 // facts about this node, by name
	Journal        Space = 0x02 // raftgroup: recent log entries of all groups, by round
	KeptEntries    Space = 0x03 // raftgroup: applied entries kept for an absent seat
	Debts          Space = 0x04 // raftgroup: groups in which another seat may be behind
	Incoming       Space = 0x05 // raftgroup: chunks of state transfers, not yet installed
	Records        Space = 0x06 // raftgroup: one row for each group
	Locks          Space = 0x10 // replica: prepared transactions
	Outcomes       Space = 0x11 // replica: recent outcomes that do not fit the record
	Reservations   Space = 0x12 // replica: keys whose IDs must not be allocated
	History        Space = 0x13 // replica: replaced versions
	NewChanges     Space = 0x14 // replica: which entities each batch changed
	Changes        Space = 0x15 // replica: the same, filed by kind
	Overlays       Space = 0x16 // replica: rows of the past, for queries of this run
	Usage          Space = 0x18 // replica: counters of what is stored
	UsageLog       Space = 0x19 // replica: changes not yet added to the counters
	Entities       Space = 0x20 // current entities, by key
	KindIndex      Space = 0x21 // index: by kind and key
	PropertyIndex  Space = 0x22 // index: by kind, property, value and key
	CompositeIndex Space = 0x23 // index: declared indexes
)

func spaceOf(key []byte) Space {
	if len(key) == 0 {
		return Blanks
	}
	return Space(key[0])
}

// neverOverwritten says that the space's owner promises to set no row that exists.
// So a row that is set and then deleted need never reach a table.
func (s Space) neverOverwritten() bool { return s == Journal }

func (s Space) overlaps(lower, upper []byte) bool {
	return bytes.Compare(lower, (s+1).Key("")) < 0 && bytes.Compare(upper, s.Key("")) > 0
}

// Key returns the key of the row called name in this space.
func (s Space) Key(name string) []byte {
	return append(append(make([]byte, 0, 1+len(name)+8), byte(s)), name...)
}
