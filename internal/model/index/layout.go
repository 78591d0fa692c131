package index

import (
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// The keys of index rows are:
//
//	KindIndex       partition kind                                path
//	PropertyIndex   partition kind name value                     path
//	CompositeIndex  id partition [ancestor's path] column...
//
// A path ends in a zero byte, which sorts an entity before its descendants. The
// bytes of a descending column are inverted, and one column is always the path.
// No column starts with 0xff, so that byte can follow any columns as an upper bound.
//
// A row's value is empty if it is the entity's only row under that name or index
// (and ancestor), and one byte otherwise. So a scan can tell, without reading the
// entity, that it will not meet it again. A vector index has other values.

var severalRows = []byte{1}

func rowValue(several bool) []byte {
	if several {
		return severalRows
	}
	return nil
}

// AppendKindPrefix appends the start of a kind's rows in the kind index, or in the property index.
func AppendKindPrefix(b []byte, space kv.Space, partition, kind string) []byte {
	return entity.AppendText(append(append(b, byte(space)), partition...), kind)
}

// AppendPrefix appends the start of all of d's rows.
func (d Definition) AppendPrefix(b []byte) []byte {
	return entity.AppendInt(append(b, byte(kv.CompositeIndex)), int64(d.ID))
}

// Prefix returns the start of all of d's rows.
func (d Definition) Prefix() []byte { return d.AppendPrefix(nil) }

// AppendPath appends an encoded path as an ascending column.
func AppendPath[T ~string | ~[]byte](b []byte, path T) []byte { return append(append(b, path...), 0) }

// AppendFlipped appends a column with every byte XORed with flip.
func AppendFlipped(b, column []byte, flip byte) []byte {
	start := len(b)
	b = append(b, column...)
	if flip != 0 {
		for i := start; i < len(b); i++ {
			b[i] ^= flip
		}
	}
	return b
}

// Len returns the length of the column that starts b, or -1 if it is malformed.
func (p Property) Len(b []byte) int {
	if p.IsKey() {
		return pathLen(b, p.Flip())
	}
	return valueLen(b, p.Flip())
}

func pathLen(b []byte, flip byte) int {
	for n := 0; n < len(b); {
		if b[n] == flip {
			return n + 1
		}
		element := entity.ElementLen(b[n:], flip)
		if element < 0 {
			break
		}
		n += element
	}
	return -1
}
