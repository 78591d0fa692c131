package index

import (
	"bytes"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Owner returns the key of the entity that an index row stands for, or "" if the
// row is malformed or belongs to a composite index that is not given.
func Owner(row []byte, composites []Definition) entity.Key {
	rest, malformed := row[1:], false
	cut := func(n int) (part []byte) {
		malformed = malformed || n < 0
		if !malformed {
			part, rest = rest[:n], rest[n:]
		}
		return part
	}
	path := Property{Name: entity.KeyProperty}
	columns, texts := []Property{path}, 1
	switch kv.Space(row[0]) {
	case kv.KindIndex:
	case kv.PropertyIndex:
		columns, texts = []Property{{}, path}, 2
	default:
		columns, texts = nil, 0
		for _, d := range composites {
			if after, ok := bytes.CutPrefix(row, d.Prefix()); ok {
				rest, columns = after, d.Columns()
				if d.Ancestor {
					columns = append([]Property{path}, columns...)
				}
			}
		}
	}
	partition := cut(entity.PrefixLen(rest, 0))
	if columns != nil && texts == 0 && bytes.HasPrefix(rest, []byte{packedMark}) {
		rest, columns = rest[1:], []Property{path}
	}
	for range texts {
		cut(entity.TextLen(rest, 0))
	}
	var key []byte
	for _, p := range columns {
		if column := cut(p.Len(rest)); p.IsKey() && len(column) > 1 {
			key = AppendFlipped(bytes.Clone(partition), column[:len(column)-1], p.Flip())
		}
	}
	if malformed {
		return ""
	}
	return entity.Key(key)
}
