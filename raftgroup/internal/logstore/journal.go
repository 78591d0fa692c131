package logstore

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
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

func (j *journal) add(group seating.GroupID, before raftlog.Position, entries []raftlog.Entry) {
	item := raftlog.GroupTail{Group: group, Tail: raftlog.Tail{Before: before, Entries: entries}}
	j.pending = item.AppendWire(j.pending)
	for i := range entries {
		entries[i].Row = j.next
	}
}

func (j *journal) stage(w kv.Writer) {
	const worthKeeping = 4 << 20
	if len(j.pending) == 0 {
		return
	}
	w.Set(journalKey(j.next), j.pending)
	j.rows = append(j.rows, j.next)
	j.next += uint64(len(j.pending))
	j.pending = j.pending[:0]
	if cap(j.pending) > worthKeeping {
		j.pending = nil
	}
}

// JournalEnd returns the number of the journal's next row. It grows by the bytes written.
func (s *Store) JournalEnd() uint64 { return s.journal.next }

// TrimJournal deletes the rows before the first that any tail needs.
func (s *Store) TrimJournal(needed uint64) {
	j := &s.journal
	for len(j.rows) > 0 && j.rows[0] < needed {
		s.batch.Delete(journalKey(j.rows[0]))
		j.rows = j.rows[1:]
	}
}

// RestartJournal follows a flush. It leaves the journal, which mixes all groups, with only the tails of those given.
func (s *Store) RestartJournal(groups []*Group) {
	start := s.journal.next
	for _, g := range groups {
		if len(g.Log.Entries) > 0 {
			g.Rewrite()
		}
	}
	s.TrimJournal(start)
}

// scanJournal visits, in order, the items that a node wrote since it took their groups' seats.
// It returns the rows, and where the next one goes.
func scanJournal(from kv.Reader, layout seating.Layout, held []seating.Holding, visit func(raftlog.GroupTail)) (rows []uint64, next uint64, err error) {
	for _, h := range held {
		next = max(next, h.JournalFrom)
	}
	err = kv.Scan(from, kv.Journal.Key(""), func(key, value []byte) error {
		row := binary.BigEndian.Uint64(key[1:])
		rows, next = append(rows, row), max(next, row+uint64(len(value)))
		for r := wire.NewReader(bytes.Clone(value)); r.More(); {
			var item raftlog.GroupTail
			item.ReadWire(r)
			if err := r.Err(); err != nil {
				return fmt.Errorf("journal row %d: %w", row, err)
			}
			for i := range item.Entries {
				item.Entries[i].Row = row
			}
			if h := held[layout.Index(item.Group)]; h.Stage == seating.Seated && row >= h.JournalFrom {
				visit(item)
			}
		}
		return nil
	})
	return rows, next, err
}

// ReplayJournal restores the tail of each group that has one. load returns the same Group each time for one ID.
func (s *Store) ReplayJournal(t *seating.Table, load func(seating.GroupID) *Group) (err error) {
	held := make([]seating.Holding, len(t.Slots))
	for i, slot := range t.Slots {
		held[i] = slot.Held
	}
	var replayed []*Group
	seen := map[*Group]bool{}
	s.journal.rows, s.journal.next, err = scanJournal(s.engine, t.Placed, held, func(item raftlog.GroupTail) {
		g := load(item.Group)
		g.Log.Replace(item.Before, item.Entries)
		if !seen[g] {
			seen[g], replayed = true, append(replayed, g)
		}
	})
	if err != nil {
		return err
	}
	for _, g := range replayed {
		if !g.Log.Contains(g.Applied) {
			return fmt.Errorf("group %q: the journal ends at %v and lacks the applied entry %v", g.ID, g.Log.Last(), g.Applied)
		}
		if g.kept.count > 0 {
			g.Log.DropTo(g.kept.lastIndex())
		}
	}
	return nil
}

// ReadTails returns the tails in the journal of a node that has stopped.
func ReadTails(from kv.Reader, layout seating.Layout) (map[seating.GroupID]raftlog.Tail, error) {
	held, err := ReadHoldings(from)
	if err != nil {
		return nil, err
	}
	tails := map[seating.GroupID]raftlog.Tail{}
	_, _, err = scanJournal(from, layout, held, func(item raftlog.GroupTail) {
		t := tails[item.Group]
		t.Replace(item.Before, item.Entries)
		tails[item.Group] = t
	})
	return tails, err
}
