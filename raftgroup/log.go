package raftgroup

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// entry is one entry of a group's log. Its data is a stamp and then a command.
// A new leader's first entry has neither, and a barrier has only the stamp.
type entry struct {
	term uint64
	data []byte
	// row is the journal row that holds the entry.
	row uint64
}

const stampSize = 8

func stamped(stamp hlc.Timestamp, command []byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, stampSize+len(command)), uint64(stamp)), command...)
}

func stampOf(data []byte) hlc.Timestamp { return hlc.Timestamp(binary.BigEndian.Uint64(data)) }

// tail is the part of a log that is in memory and in the journal: every entry
// not yet applied, and the applied ones that another seat may still need.
type tail struct {
	before  Position
	entries []entry
}

func (t *tail) last() Position { return t.position(t.before.Index + uint64(len(t.entries))) }

func (t *tail) covers(index uint64) bool {
	return index >= t.before.Index && index <= t.before.Index+uint64(len(t.entries))
}

// position needs an index that the tail covers.
func (t *tail) position(index uint64) Position {
	if index == t.before.Index {
		return t.before
	}
	return Position{Term: t.entries[index-t.before.Index-1].term, Index: index}
}

func (t *tail) holds(p Position) bool { return t.covers(p.Index) && t.position(p.Index) == p }

// upTo and after divide the entries at an index that the tail covers.
func (t *tail) upTo(index uint64) []entry  { return t.entries[:index-t.before.Index] }
func (t *tail) after(index uint64) []entry { return t.entries[index-t.before.Index:] }

// replace makes entries follow before. If the tail does not hold before, it starts again there.
func (t *tail) replace(before Position, entries []entry) {
	if !t.holds(before) {
		*t = tail{before: before}
	}
	if kept := t.upTo(before.Index); len(kept) > 0 {
		entries = append(kept, entries...)
	}
	t.entries = entries
}

// dropTo forgets the entries up to index.
func (t *tail) dropTo(index uint64) {
	if index > t.before.Index {
		*t = tail{before: t.position(index), entries: slices.Clone(t.after(index))}
	}
}

// firstIndex is the index of the oldest entry that can be sent to another seat.
func (g *group) firstIndex() uint64 {
	if g.kept.count > 0 {
		return g.kept.before.Index + 1
	}
	return g.log.before.Index + 1
}

func payloadKey(group ID, index uint64) []byte {
	return binary.BigEndian.AppendUint64(wire.AppendBytes([]byte{byte(kv.Payloads)}, group), index)
}

// entryAt needs an index from firstIndex to the last.
func (h *Host) entryAt(g *group, index uint64) entry {
	if index > g.log.before.Index {
		return g.log.after(index - 1)[0]
	}
	value, found, err := h.Engine.Get(payloadKey(g.id, index))
	check(err)
	if !found {
		check(fmt.Errorf("group %q: entry %d is missing from the store", g.id, index))
	}
	r := wire.NewReader(value)
	return entry{term: r.Uint(), data: r.Rest()}
}

// liveReserve is room past the payload budget for log that a live seat is about to need. Absent seats
// can spend the whole budget, and a busy group's seat would then get one snapshot after another.
const liveReserve = 256 << 20

// feedsLiveSeat reports whether a live seat needs applied entries, now or once it has its snapshot.
func (h *Host) feedsLiveSeat(g *group) bool {
	for seat := range g.slot.others {
		has := max(g.seatApplied[seat], g.seatMatched[seat])
		if h.up(g.slot, seat) && ((g.sending | g.restoring).has(seat) || has+1 >= g.firstIndex() && has < g.Applied.Index) {
			return true
		}
	}
	return false
}

// keepApplied moves the applied entries from memory to disk, or drops them past the budget.
func (h *Host) keepApplied(g *group) {
	applied := g.log.upTo(g.Applied.Index)
	if len(applied) == 0 {
		return
	}
	if g.kept.count == 0 {
		g.kept.before = g.log.before
	}
	budget := h.Limits.PayloadBytes
	if g.leads() && h.feedsLiveSeat(g) {
		budget += liveReserve
	}
	for _, e := range applied {
		key := payloadKey(g.id, g.kept.lastIndex()+1)
		size := uint64(len(key) + len(e.data))
		if h.store.keptBytes+size > budget {
			h.dropKept(g)
			break
		}
		h.store.batch.Set(key, append(wire.AppendUint(nil, e.term), e.data...))
		g.kept.count, g.kept.bytes, h.store.keptBytes = g.kept.count+1, g.kept.bytes+size, h.store.keptBytes+size
	}
	g.log.dropTo(g.Applied.Index)
	h.touch(g)
}

// longLog is where one range deletion becomes cheaper than a deletion for each entry.
const longLog = 1024

func (h *Host) dropKept(g *group) {
	if g.kept.count == 0 {
		return
	}
	h.deleteKept(g.id, g.kept)
	g.kept = keptLog{}
	h.touch(g)
}

func (h *Host) deleteKept(group ID, kept keptLog) {
	first, last := kept.before.Index+1, kept.lastIndex()
	if kept.count >= longLog {
		h.store.batch.DeleteRange(payloadKey(group, first), payloadKey(group, last+1))
	} else {
		for index := first; index <= last; index++ {
			h.store.batch.Delete(payloadKey(group, index))
		}
	}
	h.store.keptBytes -= kept.bytes
}
