package index

import (
	"bytes"
	"iter"
	"slices"
	"sort"

	"github.com/kindred-db/kindred/internal/model/entity"
)

// Values holds the distinct indexed values of one entity. Its buffers are reused
// from one Load to the next, and what it returns is valid only until then.
type Values struct {
	// Only, unless it is nil, names the properties that will be asked for. Load may leave others out.
	Only []string

	parser
	properties []byte
	arena      []byte
	name       []byte // the dotted name being read
	probe      []byte
	cells      [][]byte // name and value, sorted
	values     [][]byte // the value of each cell
}

// Load reads the properties of an entity.Stored.
func (v *Values) Load(properties []byte) error {
	v.failed, v.arena, v.name, v.cells, v.values = false, v.arena[:0], v.name[:0], v.cells[:0], v.values[:0]
	v.properties = properties
	v.addEntity(properties)
	slices.SortFunc(v.cells, bytes.Compare)
	v.cells = slices.CompactFunc(v.cells, bytes.Equal)
	for _, cell := range v.cells {
		v.values = append(v.values, cell[bytes.IndexByte(cell, 0)+1:])
	}
	return v.err()
}

// Of returns a property's encoded values in ascending order.
func (v *Values) Of(name string) [][]byte {
	v.probe = entity.AppendText(v.probe[:0], name)
	start, _ := slices.BinarySearchFunc(v.cells, v.probe, bytes.Compare)
	count := sort.Search(len(v.cells)-start, func(i int) bool { return !bytes.HasPrefix(v.cells[start+i], v.probe) })
	return v.values[start : start+count : start+count]
}

// Len returns the number of values of all properties.
func (v *Values) Len() int { return len(v.cells) }

// Size is about the memory that the values take.
func (v *Values) Size() int {
	const slicesOfCell = 48
	return cap(v.arena) + slicesOfCell*cap(v.cells)
}

// several reports whether cell i shares its name with another.
func (v *Values) several(i int) bool {
	name := v.cells[i][:len(v.cells[i])-len(v.values[i])]
	return i > 0 && bytes.HasPrefix(v.cells[i-1], name) || i+1 < len(v.cells) && bytes.HasPrefix(v.cells[i+1], name)
}

// addEntity adds an entity's values under the name so far, which is empty or ends in a dot.
func (v *Values) addEntity(message []byte) {
	outer := len(v.name)
	for len(message) > 0 {
		switch f := v.next(&message); f.tag {
		case entityProperty:
			name, value := v.property(f.bytes)
			v.name = append(v.name[:outer], name...)
			if v.wanted() {
				v.add(v.value(value))
			}
		case entityKey:
			v.name = append(v.name[:outer], entity.KeyProperty...)
			v.add(wireValue{field: field{tag: valueKey, bytes: f.bytes}})
		}
	}
}

// wanted reports whether the name being read may be, or lead to, one of Only.
func (v *Values) wanted() bool {
	n := len(v.name)
	return v.Only == nil || slices.ContainsFunc(v.Only, func(name string) bool { return len(name) >= n && name[:n] == string(v.name) })
}

func (v *Values) add(value wireValue) {
	switch {
	case value.excluded || value.meaning == entity.MeaningVector:
	case value.tag == valueArray && len(value.bytes) > 0:
		for rest := value.bytes; len(rest) > 0; {
			if f := v.next(&rest); f.tag == arrayElement {
				v.add(v.value(f.bytes))
			}
		}
	case value.tag == valueEntity && value.meaning != entity.MeaningUser:
		n := len(v.name)
		v.name = append(v.name, '.')
		v.addEntity(value.bytes)
		v.name = v.name[:n]
	default:
		// If the arena moves as it grows, earlier cells keep the old one alive.
		start := len(v.arena)
		v.arena = v.appendScalar(entity.AppendText(v.arena, v.name), value)
		v.cells = append(v.cells, v.arena[start:len(v.arena):len(v.arena)])
	}
}

// All yields every name and encoded value, in order.
func (v *Values) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for i, cell := range v.cells {
			if name, _ := entity.CutText(string(cell)); !yield(name, v.values[i]) {
				return
			}
		}
	}
}
