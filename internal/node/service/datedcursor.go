package service

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
)

// The batches of one query share a snapshot, because an unfinished batch's
// cursor carries its time. Applications also store such cursors, to use days
// later for a new query, so the time applies only to a batch that follows promptly.

// dateMark is not how any of the planner's cursors begins.
const dateMark = "\xffT"

const (
	dateSize     = len(dateMark) + 8 + 8 + crc32.Size
	dateLifetime = time.Minute
)

// datedCursor is a cursor of the planner's, with the read time of its query.
type datedCursor struct {
	at, issued hlc.Timestamp
	plain      []byte
}

func (c datedCursor) encode() []byte {
	b := []byte(dateMark)
	b = binary.BigEndian.AppendUint64(b, uint64(c.at))
	b = binary.BigEndian.AppendUint64(b, uint64(c.issued))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return append(b, c.plain...)
}

func decodeDatedCursor(data []byte) (c datedCursor, ok bool) {
	const summed = dateSize - crc32.Size
	if len(data) <= dateSize || !bytes.HasPrefix(data, []byte(dateMark)) {
		return c, false
	}
	c.at = hlc.Timestamp(binary.BigEndian.Uint64(data[len(dateMark):]))
	c.issued = hlc.Timestamp(binary.BigEndian.Uint64(data[len(dateMark)+8:]))
	ok = binary.BigEndian.Uint32(data[summed:]) == crc32.ChecksumIEEE(data[:summed])
	c.plain = data[dateSize:]
	return c, ok
}

func dateCursor(cursor []byte, at, now hlc.Timestamp) []byte {
	if len(cursor) == 0 {
		return nil
	}
	return datedCursor{at: at, issued: now, plain: cursor}.encode()
}

// undateCursor returns the planner's cursor, and the read time if that still applies.
// It leaves a damaged cursor alone, for the planner to refuse.
func undateCursor(cursor []byte, now hlc.Timestamp) ([]byte, hlc.Timestamp) {
	c, ok := decodeDatedCursor(cursor)
	switch {
	case !ok:
		return cursor, 0
	case c.issued.Add(dateLifetime) < now:
		return c.plain, 0
	}
	return c.plain, c.at
}
