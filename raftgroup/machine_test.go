package raftgroup_test

import (
	"errors"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup"
)

// words is a state machine in which a group is a set of words. A command adds one, as a row
// whose value is the entry's stamp. The group's state, and the result, is the latest word.
type words struct{}

func rowPrefix(group raftgroup.ID) []byte { return kv.Entities.Key(string(group) + "/") }

// wordsOf returns a group's words, in order and with spaces between, and their stamps.
func wordsOf(from kv.Walker, group raftgroup.ID) (text string, stamps []hlc.Timestamp) {
	var all []string
	must(kv.Scan(from, rowPrefix(group), func(key, value []byte) error {
		all = append(all, string(key[len(rowPrefix(group)):]))
		stamps = append(stamps, hlc.Timestamp(wire.NewReader(value).Int()))
		return nil
	}))
	return strings.Join(all, " "), stamps
}

var errPoison = errors.New("the command cannot be applied")

func (words) Apply(w kv.Writer, group raftgroup.ID, _ []byte, stamp hlc.Timestamp, command []byte, _ bool) (raftgroup.Applied, error) {
	if string(command) == "poison" {
		return raftgroup.Applied{}, errPoison
	}
	w.Set(append(rowPrefix(group), command...), wire.AppendUint(nil, stamp))
	return raftgroup.Applied{State: command, Result: command, Charged: true}, nil
}

func (words) Flushing(kv.Writer) {}
func (words) Flushed()           {}

func (words) LacksHistory(kv.Writer, raftgroup.ID, hlc.Timestamp) {}
func (words) ExportsHistoryFrom(raftgroup.ID) hlc.Timestamp       { return 0 }

func (words) Export(r kv.Reader, group raftgroup.ID, start []byte, visit func(key, value []byte) bool) error {
	it := r.Iter(rowPrefix(group), kv.PrefixEnd(rowPrefix(group)))
	for ok := it.SeekGE(start); ok && visit(it.Key(), it.Value()); {
		ok = it.Next()
	}
	return it.Close()
}

func (m words) Import(w kv.Writer, held kv.Reader, group raftgroup.ID, chunk raftgroup.Chunk) (resume []byte, err error) {
	if held != nil {
		err = m.Export(held, group, chunk.Start, func(key, _ []byte) bool {
			if !chunk.Past(key) {
				w.Delete(key)
			}
			return true
		})
	}
	for _, row := range chunk.Rows {
		w.Set(row.Key, row.Value)
	}
	return nil, err
}

func (words) Erase(w kv.Writer, groups raftgroup.Span) error {
	w.DeleteRange(groups.Bounds(kv.Entities.Key("")))
	return nil
}

// oneTurn is a gate that admits one proposal.
type oneTurn struct{ taken bool }

func (g *oneTurn) Take(time.Duration) time.Duration {
	if g.taken {
		return time.Hour
	}
	g.taken = true
	return 0
}

func (g *oneTurn) Refund() { g.taken = false }
