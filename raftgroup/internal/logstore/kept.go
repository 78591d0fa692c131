package logstore

import (
	"encoding/binary"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// keptLog describes the applied entries that are stored, a row each, for seats that are behind. They end where the tail starts.
type keptLog struct {
	count, bytes uint64
	// before is the entry before the first.
	before raftlog.Position
}

func (k keptLog) lastIndex() uint64 { return k.before.Index + k.count }

func keptKey(group seating.GroupID, index uint64) []byte {
	return binary.BigEndian.AppendUint64(wire.AppendBytes([]byte{byte(kv.KeptEntries)}, group), index)
}

func appendKept(b []byte, e raftlog.Entry) []byte {
	return append(wire.AppendUint(b, e.Term), e.Data...)
}

func readKept(value []byte) raftlog.Entry {
	r := wire.NewReader(value)
	return raftlog.Entry{Term: r.Uint(), Data: r.Rest()}
}

func keptSize(key []byte, e raftlog.Entry) uint64 { return uint64(len(key) + len(e.Data)) }

// ScanKept visits every kept entry, which is valid during the visit, until visit fails.
func ScanKept(from kv.Walker, visit func(raftlog.Entry) error) error {
	return kv.Scan(from, kv.KeptEntries.Key(""), func(_, value []byte) error { return visit(readKept(value)) })
}

// FirstIndex is the index of the oldest entry that can be sent to another seat.
func (g *Group) FirstIndex() uint64 {
	if g.kept.count > 0 {
		return g.kept.before.Index + 1
	}
	return g.Log.Before.Index + 1
}

// EntryAt needs an index from FirstIndex to the last.
func (g *Group) EntryAt(index uint64) (raftlog.Entry, error) {
	if index > g.Log.Before.Index {
		return g.Log.After(index - 1)[0], nil
	}
	value, found, err := g.store.engine.Get(keptKey(g.ID, index))
	if err == nil && !found {
		err = fmt.Errorf("group %q: entry %d is missing from the store", g.ID, index)
	}
	return readKept(value), err
}

// TermAt needs an index from the one before FirstIndex to the last.
func (g *Group) TermAt(index uint64) (uint64, error) {
	switch {
	case g.Log.Covers(index):
		return g.Log.Position(index).Term, nil
	case index == g.kept.before.Index:
		return g.kept.before.Term, nil
	}
	e, err := g.EntryAt(index)
	return e.Term, err
}

// KeepApplied moves the applied entries from the tail to rows of their own. If that would take
// all groups' kept entries past a budget of bytes, it drops this group's instead.
func (g *Group) KeepApplied(budget uint64) {
	s, applied := g.store, g.Log.UpTo(g.Applied.Index)
	if len(applied) == 0 {
		return
	}
	if g.kept.count == 0 {
		g.kept.before = g.Log.Before
	}
	for _, e := range applied {
		key := keptKey(g.ID, g.kept.lastIndex()+1)
		size := keptSize(key, e)
		if s.keptBytes+size > budget {
			g.DropKept()
			break
		}
		s.batch.Set(key, appendKept(nil, e))
		g.kept.count++
		g.kept.bytes += size
		s.keptBytes += size
	}
	g.Log.DropTo(g.Applied.Index)
	g.MarkDirty()
}

// DropKept deletes the entries that KeepApplied stored.
func (g *Group) DropKept() {
	if g.kept.count > 0 {
		g.store.deleteKept(g.ID, g.kept)
		g.kept = keptLog{}
		g.MarkDirty()
	}
}

func (s *Store) deleteKept(group seating.GroupID, kept keptLog) {
	// From this length on, one range deletion is cheaper than a deletion for each entry.
	const longLog = 1024
	first, last := kept.before.Index+1, kept.lastIndex()
	if kept.count >= longLog {
		s.batch.DeleteRange(keptKey(group, first), keptKey(group, last+1))
	} else {
		for index := first; index <= last; index++ {
			s.batch.Delete(keptKey(group, index))
		}
	}
	s.keptBytes -= kept.bytes
}
