package wal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// A frame is its segment's salt, its data's length, a checksum and then the data.
// The length's top bit seals the segment. The checksum covers the frame's offset, the length and the data.
const (
	headerSize = 8 + 4 + 4
	sealBit    = 1 << 31
	suffix     = ".rows"
)

// salt is random, so that neither the old bytes of a reused file nor a user's data can pass for a frame.
type salt [8]byte

type segment struct {
	number uint64
	salt   salt
}

func newSegment(number uint64) segment {
	s := segment{number: number}
	_, _ = rand.Read(s.salt[:]) // It never fails.
	return s
}

func (s segment) name() string { return fmt.Sprintf("%06d-%x%s", s.number, s.salt, suffix) }

func parseSegment(name string) (s segment, ok bool) {
	number, rest, _ := strings.Cut(strings.TrimSuffix(name, suffix), "-")
	s.number, _ = strconv.ParseUint(number, 10, 64)
	decoded, _ := hex.DecodeString(rest)
	copy(s.salt[:], decoded)
	return s, s.name() == name
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(offset int64, length, data []byte) uint32 {
	return crc32.Update(crc32.Update(uint32(offset), castagnoli, length), castagnoli, data)
}

func (s salt) appendHeader(to []byte, offset int64, data []byte, seals bool) []byte {
	length := uint32(len(data))
	if seals {
		length |= sealBit
	}
	to = binary.LittleEndian.AppendUint32(append(to, s[:]...), length)
	return binary.LittleEndian.AppendUint32(to, checksum(offset, to[len(to)-4:], data))
}

// readFrame returns the frame at an offset in a file, if a whole one is there.
func (s salt) readFrame(file []byte, offset int) (data []byte, seals, ok bool) {
	rest, ok := bytes.CutPrefix(file[offset:], s[:])
	if !ok || len(rest) < 8 {
		return nil, false, false
	}
	length, data := binary.LittleEndian.Uint32(rest), rest[8:]
	if int(length&^sealBit) > len(data) {
		return nil, false, false
	}
	data = data[:length&^sealBit]
	return data, length&sealBit != 0, checksum(int64(offset), rest[:4], data) == binary.LittleEndian.Uint32(rest[4:])
}

// hasFrameAfter reports whether a whole frame starts anywhere past an offset.
func (s salt) hasFrameAfter(file []byte, offset int) bool {
	for offset < len(file) {
		skip := bytes.Index(file[offset+1:], s[:])
		if skip < 0 {
			return false
		}
		offset += 1 + skip
		if _, _, ok := s.readFrame(file, offset); ok {
			return true
		}
	}
	return false
}
