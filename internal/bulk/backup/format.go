// Package backup writes a cluster's snapshot to one file, checks such a file, and restores it.
//
// A backup is a line that names the format, and then frames:
//
//	type (1 byte)  length (4)  payload  checksum (4)
//
// First is the header, in JSON; then pages of entities, and of reserved keys; last
// the trailer, which is written only once all else has been. Each CRC-32C runs from
// the start of the file, so a frame that is lost, repeated or out of place is caught.
package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

const (
	magicOfAny = "Kindred backup, format "
	magic      = magicOfAny + "1\n"
	// maxFrame is far above the largest page.
	maxFrame = 64 << 20
)

type frameType byte

// The values are part of the format.
const (
	headerFrame       frameType = 'H'
	entitiesFrame     frameType = 'E'
	reservationsFrame frameType = 'R'
	trailerFrame      frameType = 'T'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type frameWriter struct {
	out   io.Writer
	sum   uint32
	frame []byte
}

func (w *frameWriter) write(t frameType, payload []byte) error {
	w.frame = append(w.frame[:0], byte(t))
	w.frame = binary.BigEndian.AppendUint32(w.frame, uint32(len(payload)))
	w.frame = append(w.frame, payload...)
	w.sum = crc32.Update(w.sum, castagnoli, w.frame)
	w.frame = binary.BigEndian.AppendUint32(w.frame, w.sum)
	_, err := w.out.Write(w.frame)
	return err
}

type frameReader struct {
	name string
	in   io.Reader
	sum  uint32
	// start is the offset of the frame being read, and end that of the next.
	start, end int64
}

func (r *frameReader) damaged(format string, args ...any) error {
	return dberr.Invalidf("%s: offset %d: %s", r.name, r.start, fmt.Sprintf(format, args...))
}

// take allocates only as the bytes arrive, so a damaged length costs nothing.
func (r *frameReader) take(n int) ([]byte, error) {
	var b bytes.Buffer
	_, err := io.CopyN(&b, r.in, int64(n))
	r.end += int64(b.Len())
	if errors.Is(err, io.EOF) {
		return nil, r.damaged("the file ends at offset %d, before the backup does: it is unfinished, truncated or damaged", r.end)
	} else if err != nil {
		return nil, fmt.Errorf("%s: offset %d: %w", r.name, r.end, err)
	}
	return b.Bytes(), nil
}

func (r *frameReader) open() error {
	if first, err := r.take(len(magic)); err != nil && !dberr.Is(err, dberr.Invalid) {
		return err
	} else if string(first) != magic {
		return r.damaged("this is not a backup that this version of Kindred can read; for an export, use kindred import")
	}
	return nil
}

// next returns a payload that is the caller's to keep.
func (r *frameReader) next() (frameType, []byte, error) {
	const headSize, sumSize = 5, 4
	r.start = r.end
	head, err := r.take(headSize)
	if err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(head[1:])
	if length > maxFrame {
		return 0, nil, r.damaged("the length of a frame is damaged")
	}
	rest, err := r.take(int(length) + sumSize)
	if err != nil {
		return 0, nil, err
	}
	r.sum = crc32.Update(crc32.Update(r.sum, castagnoli, head), castagnoli, rest[:length])
	if r.sum != binary.BigEndian.Uint32(rest[length:]) {
		return 0, nil, r.damaged("the checksum does not match: the file is damaged")
	}
	return frameType(head[0]), rest[:length], nil
}

func (r *frameReader) close() error {
	r.start = r.end
	if _, err := r.take(1); err == nil {
		return r.damaged("something follows the end of the backup")
	} else if !dberr.Is(err, dberr.Invalid) {
		return err
	}
	return nil
}
