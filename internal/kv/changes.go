package kv

import (
	"encoding/binary"
	"errors"
	"iter"
)

// changes are rows that were set or deleted, in order. A batch, the write buffer and the log hold the same bytes.
// Each change is the lengths of its key and of its marked value, and then those two.
type changes []byte

// The first byte of a marked value. The rest is the row's value or, for a deleted range, its upper bound.
const (
	markDeleted = iota
	markSet
	markRange
)

const changeHeader = 4 + 4

func (c changes) add(key []byte, mark byte, value []byte) changes {
	c = binary.LittleEndian.AppendUint64(c, uint64(len(key))|uint64(1+len(value))<<32)
	return append(append(append(c, key...), mark), value...)
}

func (c changes) keyAt(offset uint32) []byte {
	end := offset + changeHeader + binary.LittleEndian.Uint32(c[offset:])
	return c[offset+changeHeader : end : end]
}

func (c changes) at(offset uint32) (key, marked []byte) {
	lengths := binary.LittleEndian.Uint64(c[offset:])
	value := offset + changeHeader + uint32(lengths)
	end := value + uint32(lengths>>32)
	return c[offset+changeHeader : value : value], c[value:end:end]
}

// all yields each change's key and marked value.
func (c changes) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, marked []byte) bool) {
		for rest := c; len(rest) > 0; {
			key, marked := rest.at(0)
			if !yield(key, marked) {
				return
			}
			rest = rest[changeHeader+len(key)+len(marked):]
		}
	}
}

var errMalformed = errors.New("a change is malformed")

// count checks changes that were read from a file.
func (c changes) count() (n int, _ error) {
	for ; len(c) >= changeHeader; n++ {
		key, marked := uint64(binary.LittleEndian.Uint32(c)), uint64(binary.LittleEndian.Uint32(c[4:]))
		if marked == 0 || changeHeader+key+marked > uint64(len(c)) || c[changeHeader+key] > markRange {
			break
		}
		c = c[changeHeader+key+marked:]
	}
	if len(c) > 0 {
		return 0, errMalformed
	}
	return n, nil
}
