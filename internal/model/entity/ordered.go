package entity

import (
	"math/bits"
	"strings"
)

// The encodings here keep order, and none of their results is a prefix of
// another, so that they can be strung together into keys.

// MinIntTag and MaxIntTag bound the first byte that AppendInt writes.
const (
	MinIntTag = zeroTag - 9
	MaxIntTag = zeroTag + 8

	zeroTag = 0x19
)

// AppendText appends s and a closing zero byte. Bytes 0 and 1 become 1 1 and 1 2.
func AppendText[T ~string | ~[]byte](b []byte, s T) []byte {
	start := 0
	for i := range len(s) {
		if c := s[i]; c <= 1 {
			b = append(append(b, s[start:i]...), 1, c+1)
			start = i + 1
		}
	}
	return append(append(b, s[start:]...), 0)
}

var unescaper = strings.NewReplacer("\x01\x01", "\x00", "\x01\x02", "\x01")

// CutText reads what AppendText wrote at the start of s.
func CutText(s string) (text, rest string) {
	text, rest, _ = strings.Cut(s, "\x00")
	if strings.IndexByte(text, 1) >= 0 {
		text = unescaper.Replace(text)
	}
	return text, rest
}

// AppendInt appends a byte that gives the sign and length of v, then its significant bytes.
func AppendInt(b []byte, v int64) []byte {
	n := (bits.Len64(uint64(v^v>>63)) + 7) / 8
	if v < 0 {
		b = append(b, byte(zeroTag-1-n))
	} else {
		b = append(b, byte(zeroTag+n))
	}
	for i := n - 1; i >= 0; i-- {
		b = append(b, byte(v>>(8*i)))
	}
	return b
}

// IntLen returns the length of the encoded integer that starts with tag.
func IntLen(tag byte) int {
	if tag < zeroTag {
		return zeroTag - int(tag)
	}
	return int(tag) - zeroTag + 1
}

// CutInt reads what AppendInt wrote at the start of s.
func CutInt(s string) (v int64, rest string) {
	if s[0] < zeroTag {
		v = -1
	}
	n := min(IntLen(s[0]), len(s))
	for i := 1; i < n; i++ {
		v = v<<8 | int64(s[i])
	}
	return v, s[n:]
}
