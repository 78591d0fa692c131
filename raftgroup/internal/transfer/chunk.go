package transfer

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Exporter reads a group's rows, as raftgroup.StateMachine says.
type Exporter interface {
	Export(r kv.Reader, group seating.GroupID, start []byte, visit func(key, value []byte) bool) error
	ExportsHistoryFrom(group seating.GroupID) hlc.Timestamp
}

// Range is the keys from Start up to End. An empty bound is no bound.
type Range struct{ Start, End []byte }

// Past reports whether a key is at or after the range's end.
func (r Range) Past(key []byte) bool { return len(r.End) > 0 && bytes.Compare(key, r.End) >= 0 }

func (r Range) appendWire(b []byte) []byte {
	b = wire.AppendBytes(b, r.Start)
	return wire.AppendBytes(b, r.End)
}

func readRange(r *wire.Reader) Range { return Range{Start: r.Bytes(), End: r.Bytes()} }

// Row is a row of the state machine's. Its value may be empty, but is not nil.
type Row struct{ Key, Value []byte }

func (row Row) appendWire(b []byte) []byte {
	b = wire.AppendBytes(b, row.Key)
	return wire.AppendBytes(b, row.Value)
}

func readRow(r *wire.Reader) Row { return Row{Key: r.Bytes(), Value: r.Bytes()} }

func (row Row) size() int { return len(row.Key) + len(row.Value) }

func (row Row) clone() Row {
	both, n := slices.Concat(row.Key, row.Value), len(row.Key)
	return Row{both[:n:n], both[n:]}
}

// Chunk is a range of a group's keys, and every row in it, in order. The zero Chunk is a whole group with no rows.
type Chunk struct {
	Range
	Rows []Row
}

// From returns the part of the chunk from a key of its range on, or all of it for no key.
func (c Chunk) From(key []byte) Chunk {
	if key == nil {
		return c
	}
	skipped, _ := slices.BinarySearchFunc(c.Rows, key, func(row Row, key []byte) int { return bytes.Compare(row.Key, key) })
	return Chunk{Range{key, c.End}, c.Rows[skipped:]}
}

// scan visits a range's rows until they have cost so much, and returns where that part of the range ends.
func scan(from kv.Reader, rows Exporter, group seating.GroupID, within Range, limit int, visit func(Row) (cost int)) (end []byte, err error) {
	end = within.End
	err = rows.Export(from, group, within.Start, func(key, value []byte) bool {
		switch {
		case within.Past(key):
			return false
		case limit <= 0:
			end = bytes.Clone(key)
			return false
		}
		limit -= visit(Row{key, value})
		return true
	})
	return end, err
}

// ReadChunk returns about limit bytes of a group's rows from a key on, or else all of them.
func ReadChunk(from kv.Reader, rows Exporter, group seating.GroupID, start []byte, limit int) (c Chunk, err error) {
	c.Start = start
	c.End, err = scan(from, rows, group, Range{Start: start}, limit, func(row Row) int {
		c.Rows = append(c.Rows, row.clone())
		return row.size()
	})
	return c, err
}

// Size returns the bytes of the chunk's rows.
func (c Chunk) Size() (size int) {
	for _, row := range c.Rows {
		size += row.size()
	}
	return size
}

// from returns the part of the chunk that starts at a key in its range.
func (c Chunk) from(start []byte) Chunk {
	first, _ := slices.BinarySearchFunc(c.Rows, start, func(row Row, key []byte) int { return bytes.Compare(row.Key, key) })
	return Chunk{Range{start, c.End}, c.Rows[first:]}
}

func (c Chunk) encode() []byte {
	b := c.appendWire(nil)
	for _, row := range c.Rows {
		b = row.appendWire(b)
	}
	return b
}

// DecodeChunk reads a chunk that a Receiver has stored. Its rows point into data.
func DecodeChunk(data []byte) (Chunk, error) {
	r := wire.NewReader(data)
	c := Chunk{Range: readRange(r)}
	for r.More() {
		c.Rows = append(c.Rows, readRow(r))
	}
	if err := r.Err(); err != nil {
		return Chunk{}, fmt.Errorf("a stored chunk of a group's rows: %w", err)
	}
	return c, nil
}
