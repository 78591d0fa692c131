package query

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/index"
)

// A cursor marks a gap in a query's order. Applications store cursors, so this format must stay readable:
//
//	version       one byte
//	names         a checksum of the columns' names
//	directions    a bit for each column, set if it descends
//	position      the first columns of a row: all of them, the distinct ones, or none
//	side          0 if the gap is before the rows that start so, 1 if it is after them
//	checksum      of all the above
//
// It holds no partition, kind or filter, so it can only narrow a query.
//
// If a query's open columns are not by name, this comes first, and the last checksum covers it too:
//
//	arranged      one byte
//	ranks         a count of the columns, and the place of each among them when they are sorted by name
const (
	cursorVersion    = 1
	cursorArranged   = 2
	cursorNamesEnd   = 1 + crc32.Size
	cursorTrailerLen = 1 + crc32.Size

	sideBefore, sideAfter = 0, 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func cursorHeader(columns []index.Property) []byte {
	names := make([]byte, 0, 64)
	for _, c := range columns {
		names = append(binary.AppendUvarint(names, uint64(len(c.Name))), c.Name...)
	}
	header := make([]byte, plainHeaderLen(columns))
	header[0] = cursorVersion
	binary.BigEndian.PutUint32(header[1:], crc32.Checksum(names, castagnoli))
	for i, c := range columns {
		header[cursorNamesEnd+i/8] |= c.Flip() & (1 << (i % 8))
	}
	return header
}

func plainHeaderLen(columns []index.Property) int { return cursorNamesEnd + (len(columns)+7)/8 }

func descends(directions []byte, column int) bool { return directions[column/8]&(1<<(column%8)) != 0 }

func arrangedCursorHeader(columns []index.Property) []byte {
	b, byName := wire.AppendUint([]byte{cursorArranged}, len(columns)), sortedByName(columns)
	for _, c := range columns {
		b = wire.AppendUint(b, slices.Index(byName, c))
	}
	return append(b, cursorHeader(columns)...)
}

// cutRanks returns the ranks that a cursor starts with, if any, and what follows them.
func cutRanks(cursor []byte) (ranks []uint64, plain []byte) {
	if len(cursor) == 0 || cursor[0] != cursorArranged {
		return nil, cursor
	}
	r := wire.NewReader(cursor[1:])
	for range r.Count() {
		ranks = append(ranks, r.Uint())
	}
	return ranks, r.Rest()
}

// group returns the columns of a row that its cursor holds.
func (q *Query) group(position []byte) []byte {
	if len(q.distinct) == 0 {
		return position
	}
	return position[:columnsLen(q.columns[:len(q.distinct)], position)]
}

func (q *Query) cursor(columns []byte, side byte) []byte {
	b := make([]byte, 0, len(q.cursorHeader)+len(columns)+cursorTrailerLen)
	b = append(b, q.cursorHeader...)
	b = append(b, columns...)
	b = append(b, side)
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// readCursor returns the least position after a cursor's gap, or nil for no cursor.
func (q *Query) readCursor(cursor []byte) ([]byte, error) {
	if len(cursor) == 0 {
		return nil, nil
	}
	damaged := func() ([]byte, error) {
		return nil, dberr.Invalidf("Error parsing protocol message: the cursor is damaged, or is not from Kindred")
	}
	_, plain := cutRanks(cursor)
	_, header := cutRanks(q.cursorHeader)
	signed := len(cursor) - crc32.Size
	if len(plain) < cursorNamesEnd+cursorTrailerLen || plain[0] != cursorVersion ||
		binary.BigEndian.Uint32(cursor[signed:]) != crc32.Checksum(cursor[:signed], castagnoli) || cursor[signed-1] > sideAfter {
		return damaged()
	}
	body, side := plain[:len(plain)-cursorTrailerLen], cursor[signed-1]
	if len(body) < len(header) || !bytes.HasPrefix(body, header[:cursorNamesEnd]) {
		return nil, cursorMismatch()
	}
	written, reversed, ok := q.cursorColumns(body[cursorNamesEnd:])
	if !ok {
		return nil, cursorMismatch()
	}
	position, rest := []byte{}, body[len(header):]
	for i := 0; len(rest) > 0; i++ {
		if i == len(written) || written[i].Len(rest) < 0 {
			return damaged()
		}
		n := written[i].Len(rest)
		if len(q.distinct) == 0 || i < len(q.distinct) {
			position = index.AppendFlipped(position, rest[:n], written[i].Flip()^q.columns[i].Flip())
		}
		rest = rest[n:]
	}
	if (side == sideAfter) != reversed {
		position = after(position)
	}
	return position, nil
}

// cursorColumns returns the columns that a cursor was written with. They fit if they
// are the query's own, or those with every one up to the key turned round.
func (q *Query) cursorColumns(directions []byte) (columns []index.Property, reversed, fit bool) {
	reversed = descends(directions, 0) != q.columns[0].Descending
	turned := reversed
	for i, c := range q.columns {
		if descends(directions, i) != (c.Descending != turned) {
			return nil, false, false
		}
		columns = append(columns, index.Property{Name: c.Name, Descending: descends(directions, i)})
		turned = turned && !c.IsKey()
	}
	return columns, reversed, true
}

func cursorMismatch() error {
	return dberr.Invalidf("cursor does not match query: it comes from one with another order")
}
