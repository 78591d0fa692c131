package service

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
)

// The batches of one query share a snapshot, because an unfinished batch's
// cursor carries its time. Applications also store such cursors, to use days
// later for a new query, so the time holds only for a batch that follows promptly.

// pinMark is not how any of the planner's cursors begins.
const pinMark = "\xffT"

const (
	pinSize = len(pinMark) + 8 + 8 + crc32.Size
	pinTime = time.Minute
)

func pin(cursor []byte, at, now hlc.Timestamp) []byte {
	if len(cursor) == 0 {
		return nil
	}
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(pinMark), uint64(at)), uint64(now))
	return append(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), cursor...)
}

// unpin returns the planner's cursor, and the snapshot's time if it still holds.
// It leaves a damaged cursor alone, for the planner to refuse.
func unpin(cursor []byte, now hlc.Timestamp) ([]byte, hlc.Timestamp) {
	const summed = pinSize - crc32.Size
	if len(cursor) <= pinSize || !bytes.HasPrefix(cursor, []byte(pinMark)) || binary.BigEndian.Uint32(cursor[summed:]) != crc32.ChecksumIEEE(cursor[:summed]) {
		return cursor, 0
	}
	at, issued := hlc.Timestamp(binary.BigEndian.Uint64(cursor[len(pinMark):])), hlc.Timestamp(binary.BigEndian.Uint64(cursor[len(pinMark)+8:]))
	if issued.Add(pinTime) < now {
		at = 0
	}
	return cursor[pinSize:], at
}

// unpinQuery makes a query's cursors plain, and returns the time that its start cursor carried.
func (s *Service) unpinQuery(q *pb.Query) (at hlc.Timestamp) {
	if len(q.GetStartCursor())+len(q.GetEndCursor()) > 0 {
		now := s.Clock.Now()
		q.EndCursor, _ = unpin(q.GetEndCursor(), now)
		q.StartCursor, at = unpin(q.GetStartCursor(), now)
	}
	return at
}
