package raftgroup

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// journal is the one log that all groups share. A flush adds a single row,
// however many groups it served. Each item in a row says "after this position,
// the group's log is now these entries", so replaying any suffix that includes
// every tail restores every tail. Rows are therefore deleted oldest first.
//
// The journal and the debts together list every unfinished group.
type journal struct {
	// next is the number of the row being built. Rows are numbered by byte offset.
	next    uint64
	pending []byte
	rows    []uint64
}

func journalKey(row uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{byte(kv.Journal)}, row)
}

// write replaces the group's log after before, in memory and in the journal.
func (j *journal) write(g *group, before Position, entries []entry) {
	j.pending = appendTail(j.pending, g.id, before, entries)
	for i := range entries {
		entries[i].row = j.next
	}
	g.log.replace(before, entries)
}

func appendTail(b []byte, group ID, before Position, entries []entry) []byte {
	b = wire.AppendUint(appendPosition(wire.AppendBytes(b, group), before), len(entries))
	for _, e := range entries {
		b = wire.AppendBytes(wire.AppendUint(b, e.term), e.data)
	}
	return b
}

func readTail(r *wire.Reader) (ID, tail) {
	id, t := ID(r.Bytes()), tail{before: readPosition(r), entries: make([]entry, r.Count())}
	for i := range t.entries {
		t.entries[i] = entry{term: r.Uint(), data: r.Bytes()}
	}
	return id, t
}

func (j *journal) stage(w kv.Writer) {
	if len(j.pending) == 0 {
		return
	}
	w.Set(journalKey(j.next), j.pending)
	j.rows, j.next = append(j.rows, j.next), j.next+uint64(len(j.pending))
	if j.pending = j.pending[:0]; cap(j.pending) > 4<<20 {
		j.pending = nil
	}
}

// dropBefore deletes the rows that no tail needs.
func (j *journal) dropBefore(w kv.Writer, needed uint64) {
	for len(j.rows) > 0 && j.rows[0] < needed {
		w.Delete(journalKey(j.rows[0]))
		j.rows = j.rows[1:]
	}
}

// scanJournal visits the journal's items in order, and returns the rows and where the next one goes.
func scanJournal(from kv.Reader, visit func(row uint64, group ID, t tail)) (rows []uint64, next uint64, err error) {
	err = kv.Scan(from, kv.Journal.Key(""), func(key, value []byte) error {
		row := binary.BigEndian.Uint64(key[1:])
		rows, next = append(rows, row), row+uint64(len(value))
		for r := wire.NewReader(bytes.Clone(value)); r.More(); {
			id, t := readTail(r)
			if err := r.Err(); err != nil {
				return fmt.Errorf("journal row %d: %w", row, err)
			}
			for i := range t.entries {
				t.entries[i].row = row
			}
			visit(row, id, t)
		}
		return nil
	})
	return rows, next, err
}

func (h *Host) replayJournal() {
	rows, next, err := scanJournal(h.Engine, func(row uint64, id ID, t tail) {
		if s := h.slotOf(id); s.seat != 0 && row >= s.held.journalFrom {
			h.load(id, s).log.replace(t.before, t.entries)
		}
	})
	check(err)
	h.journal.rows, h.journal.next = rows, max(h.journal.next, next)
	for _, g := range h.awake {
		if !g.log.holds(g.Applied) {
			check(fmt.Errorf("group %q: the journal ends at %v and lacks the applied entry %v", g.id, g.log.last(), g.Applied))
		}
		if g.kept.count > 0 {
			g.log.dropTo(g.kept.lastIndex())
		}
		// What the other seats had said was known only in memory.
		g.seatApplied, g.unannounced = [MaxSeats + 1]uint64{}, true
	}
}
