package query

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/kindred-db/kindred/internal/base/dberr"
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
const (
	cursorVersion    = 1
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
	header := make([]byte, cursorNamesEnd+(len(columns)+7)/8)
	header[0] = cursorVersion
	binary.BigEndian.PutUint32(header[1:], crc32.Checksum(names, castagnoli))
	for i, c := range columns {
		header[cursorNamesEnd+i/8] |= c.Flip() & (1 << (i % 8))
	}
	return header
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
	signed := len(cursor) - crc32.Size
	if len(cursor) < cursorNamesEnd+cursorTrailerLen || cursor[0] != cursorVersion ||
		binary.BigEndian.Uint32(cursor[signed:]) != crc32.Checksum(cursor[:signed], castagnoli) || cursor[signed-1] > sideAfter {
		return damaged()
	}
	body, side := cursor[:signed-1], cursor[signed-1]
	if len(body) < len(q.cursorHeader) || !bytes.HasPrefix(body, q.cursorHeader[:cursorNamesEnd]) {
		return nil, cursorMismatch()
	}
	written, reversed, ok := q.cursorColumns(body[cursorNamesEnd:])
	if !ok {
		return nil, cursorMismatch()
	}
	position, rest := []byte{}, body[len(q.cursorHeader):]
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
	descends := func(i int) bool { return directions[i/8]&(1<<(i%8)) != 0 }
	reversed = descends(0) != q.columns[0].Descending
	turned := reversed
	for i, c := range q.columns {
		if descends(i) != (c.Descending != turned) {
			return nil, false, false
		}
		columns = append(columns, index.Property{Name: c.Name, Descending: descends(i)})
		turned = turned && !c.IsKey()
	}
	return columns, reversed, true
}

func cursorMismatch() error {
	return dberr.Invalidf("cursor does not match query: it comes from one with another order")
}
