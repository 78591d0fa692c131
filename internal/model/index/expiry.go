package index

import (
	"strings"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// An expiry index lists a kind's entities by the timestamp in one property, indexed or not. It
// serves no query. The time comes first, so that one scan finds what is due in every namespace:
//
//	CompositeIndex  id time key

// IsExpiry reports whether d is an expiry index.
func (d Definition) IsExpiry() bool { return d.Expiry != "" }

// AppendExpiryRow appends the key of an entity's row. The time is in microseconds.
func (d Definition) AppendExpiryRow(b []byte, time int64, key entity.Key) []byte {
	return append(entity.AppendInt(d.AppendPrefix(b), time), key...)
}

// SplitExpiryRow reads what AppendExpiryRow wrote.
func SplitExpiryRow(row []byte) (time int64, key entity.Key) {
	_, rest := entity.CutInt(string(row[1:]))
	time, rest = entity.CutInt(rest)
	return time, entity.Key(rest)
}

// Timestamp returns a property's value in microseconds, if that is one timestamp. A
// dotted name reaches into embedded entities, but not into arrays of them.
func Timestamp(properties []byte, name string) (time int64, found bool) {
	var p parser
	return p.findTimestamp(properties, name)
}

func (p *parser) findTimestamp(message []byte, wanted string) (time int64, found bool) {
	for len(message) > 0 && !found {
		f := p.next(&message)
		if f.tag != entityProperty {
			continue
		}
		name, encoded := p.property(f.bytes)
		if rest, named := strings.CutPrefix(wanted, string(name)); named {
			switch value := p.value(encoded); {
			case rest == "" && value.tag == valueTimestamp:
				time, found = p.microseconds(value.bytes), true
			case strings.HasPrefix(rest, ".") && value.tag == valueEntity:
				time, found = p.findTimestamp(value.bytes, rest[1:])
			}
		}
	}
	return time, found
}

func (x *Writer) updateExpiry(w kv.Writer, key entity.Key, d Definition) (rowsChanged int) {
	x.growth = append(x.growth, Growth{Index: d.ID})
	before, had := Timestamp(x.before.values.properties, d.Expiry)
	after, has := Timestamp(x.after.values.properties, d.Expiry)
	if had == has && before == after {
		return 0
	}
	if had {
		x.row = d.AppendExpiryRow(x.row[:0], before, key)
		x.stage(w, true, false, nil)
		rowsChanged++
	}
	if has {
		x.row = d.AppendExpiryRow(x.row[:0], after, key)
		x.stage(w, false, true, nil)
		rowsChanged++
	}
	return rowsChanged
}
