package exportfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// Data files and the overall metadata are LevelDB logs: blocks of fragments,
// each behind a header of checksum, length and type. Pebble's record package
// has the same framing, but takes the zeros that pad Google's blocks for damage.
const (
	blockSize  = 32 << 10
	headerSize = 7

	fragmentFull   = 1
	fragmentFirst  = 2
	fragmentMiddle = 3
	fragmentLast   = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeros      [blockSize]byte
)

// checksum covers a fragment's type and data, which lie side by side.
func checksum(typeAndData []byte) uint32 {
	c := crc32.Checksum(typeAndData, castagnoli)
	return (c>>15 | c<<17) + 0xa282ead8
}

// logReader reads the records of a log.
type logReader struct {
	name string
	in   io.Reader

	block  []byte // Shorter than blockSize only at the end of the file.
	unread []byte // The tail of block.
	end    int64  // The file offset of the end of block.
	start  int64  // The file offset of the latest record.
	joined []byte
}

func newLogReader(name string, in io.Reader) *logReader {
	return &logReader{name: name, in: in, block: make([]byte, blockSize)}
}

func (r *logReader) offset() int64 { return r.end - int64(len(r.unread)) }

// next returns a record, which is valid until the next call, or io.EOF after the last.
func (r *logReader) next() ([]byte, error) {
	r.joined = r.joined[:0]
	for first := true; ; first = false {
		if err := r.findFragment(); errors.Is(err, io.EOF) && !first {
			return nil, damaged(r.name, r.start, "the file ends inside this record; it is truncated")
		} else if err != nil {
			return nil, err
		}
		offset := r.offset()
		if first {
			r.start = offset
		}
		kind, data, err := r.takeFragment()
		switch {
		case err != nil:
			return nil, damaged(r.name, offset, "%v", err)
		case kind < fragmentFull || kind > fragmentLast || first != (kind <= fragmentFirst):
			return nil, damaged(r.name, offset, "a fragment of type %d is out of place; the file is damaged", kind)
		case kind == fragmentFull:
			return data, nil
		case len(r.joined)+len(data) > maxRecordBytes:
			return nil, damaged(r.name, r.start, "a record is longer than %d bytes", maxRecordBytes)
		}
		r.joined = append(r.joined, data...)
		if kind == fragmentLast {
			return r.joined, nil
		}
	}
}

// findFragment moves past padding, which is zeros from the end of a fragment to
// the end of a whole block. Zeros anywhere else stand where data was lost.
func (r *logReader) findFragment() error {
	padding := len(r.block) == blockSize && len(r.unread) < blockSize && bytes.Equal(r.unread, zeros[:len(r.unread)])
	if len(r.unread) > 0 && !padding {
		return nil
	}
	n, err := io.ReadFull(r.in, r.block[:blockSize])
	r.block, r.unread = r.block[:n], r.block[:n]
	r.end += int64(n)
	switch {
	case err == nil, errors.Is(err, io.ErrUnexpectedEOF):
		return nil
	case errors.Is(err, io.EOF):
		return io.EOF
	}
	return fmt.Errorf("%s: offset %d: %w", r.name, r.end, err)
}

func (r *logReader) takeFragment() (kind byte, data []byte, err error) {
	size := headerSize
	if len(r.unread) >= headerSize {
		size += int(binary.LittleEndian.Uint16(r.unread[4:]))
	}
	switch {
	case size > len(r.unread) && len(r.block) < blockSize:
		return 0, nil, errors.New("the file ends inside this record; it is truncated or damaged")
	case size > len(r.unread):
		return 0, nil, errors.New("a record overruns its block; the file is damaged")
	case binary.LittleEndian.Uint32(r.unread) != checksum(r.unread[headerSize-1:size]):
		return 0, nil, errors.New("the checksum does not match; the file is damaged")
	}
	kind, data = r.unread[headerSize-1], r.unread[headerSize:size]
	r.unread = r.unread[size:]
	return kind, data, nil
}

// appendRecord appends record to b, framed to stand at the given offset of a log.
func appendRecord(b []byte, offset int64, record []byte) []byte {
	room := blockSize - int(offset%blockSize)
	if room < headerSize {
		b, room = append(b, zeros[:room]...), blockSize
	}
	// A fragment's type depends on whether it is the last, and on whether it is the first.
	ifLast, ifMore := byte(fragmentFull), byte(fragmentFirst)
	for len(record) > room-headerSize {
		b = appendFragment(b, ifMore, record[:room-headerSize])
		record, room = record[room-headerSize:], blockSize
		ifLast, ifMore = fragmentLast, fragmentMiddle
	}
	return appendFragment(b, ifLast, record)
}

func appendFragment(b []byte, kind byte, data []byte) []byte {
	start := len(b)
	b = binary.LittleEndian.AppendUint16(append(b, 0, 0, 0, 0), uint16(len(data)))
	b = append(append(b, kind), data...)
	binary.LittleEndian.PutUint32(b[start:], checksum(b[start+headerSize-1:]))
	return b
}
