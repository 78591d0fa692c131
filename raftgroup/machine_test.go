package raftgroup_test

import (
	"bytes"
	"errors"
	"slices"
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

func (words) Apply(w kv.Writer, group raftgroup.ID, _ []byte, stamp hlc.Timestamp, command []byte) (raftgroup.Applied, error) {
	if string(command) == "poison" {
		return raftgroup.Applied{}, errPoison
	}
	w.Set(append(rowPrefix(group), command...), wire.AppendUint(nil, stamp))
	return raftgroup.Applied{State: command, Result: command, Charged: true}, nil
}

func (words) Flushing(kv.Writer) {}
func (words) Flushed()           {}
func (words) Salvaged(kv.Writer) {}

// Export makes a chunk of each row, so that small groups have many.
func (words) Export(r kv.Reader, group raftgroup.ID, cursor []byte, _ int) (chunk, next []byte, err error) {
	prefix := rowPrefix(group)
	it := r.Iter(slices.Concat(prefix, cursor), kv.PrefixEnd(prefix))
	chunk = []byte{}
	if it.First() {
		chunk = append(wire.AppendBytes(nil, it.Key()), it.Value()...)
		if it.Next() {
			next = bytes.Clone(it.Key()[len(prefix):])
		}
	}
	return chunk, next, it.Close()
}

// Import has nothing to remove, since a group only grows.
func (words) Import(w kv.Writer, _ raftgroup.ID, chunk []byte) (done bool, err error) {
	r := wire.NewReader(chunk)
	if r.More() {
		w.Set(r.Bytes(), r.Rest())
	}
	return true, r.Err()
}

func (m words) Replace(w kv.Writer, _ kv.Reader, group raftgroup.ID, chunk []byte) (done bool, err error) {
	if chunk == nil {
		w.DeleteRange(rowPrefix(group), kv.PrefixEnd(rowPrefix(group)))
	}
	return m.Import(w, group, chunk)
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
