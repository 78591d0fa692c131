// Package raftlog is a group's log as it stands in memory.
package raftlog

import (
	"cmp"
	"encoding/binary"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// Position names a log entry. Among committed entries, the later one is the greater.
type Position struct {
	Term  uint64 `json:"Term"`
	Index uint64 `json:"Index"`
}

// Before reports whether p is less advanced than q. The term decides first: a
// long log from an old term does not contain a short one from a newer term.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(p.Term, q.Term), cmp.Compare(p.Index, q.Index)) < 0
}

// AppendPosition appends a position to a record.
func AppendPosition(b []byte, p Position) []byte {
	b = wire.AppendUint(b, p.Term)
	return wire.AppendUint(b, p.Index)
}

// ReadPosition reads what AppendPosition wrote.
func ReadPosition(r *wire.Reader) Position { return Position{Term: r.Uint(), Index: r.Uint()} }

// Entry is one entry of a group's log.
type Entry struct {
	Term uint64
	// Data is a stamp and then a command. A no-op has only the stamp, and a new leader's first entry has neither.
	Data []byte
	// Row is the row of this node's journal that has the entry.
	Row uint64
}

const stampSize = 8

// Stamped returns the data of an entry.
func Stamped(stamp hlc.Timestamp, command []byte) []byte {
	data := make([]byte, 0, stampSize+len(command))
	return append(binary.BigEndian.AppendUint64(data, uint64(stamp)), command...)
}

// Stamp returns the time at which the leader appended the entry, or zero for a leader's first.
func (e Entry) Stamp() hlc.Timestamp {
	if len(e.Data) < stampSize {
		return 0
	}
	return hlc.Timestamp(binary.BigEndian.Uint64(e.Data))
}

// Command returns what the state machine is to apply, which may be nothing.
func (e Entry) Command() []byte { return e.Data[min(stampSize, len(e.Data)):] }

// AppendEntries appends a list of entries to a record.
func AppendEntries(b []byte, entries []Entry) []byte {
	b = wire.AppendUint(b, len(entries))
	for i := range entries {
		b = wire.AppendUint(b, entries[i].Term)
		b = wire.AppendBytes(b, entries[i].Data)
	}
	return b
}

// ReadEntries reads what AppendEntries wrote, onto the end of a slice. Their data points into the input.
func ReadEntries(r *wire.Reader, onto []Entry) []Entry {
	for range r.Count() {
		onto = append(onto, Entry{Term: r.Uint(), Data: r.Bytes()})
	}
	return onto
}
