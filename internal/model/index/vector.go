package index

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/vector"
)

// A vector index is a composite index of the entities that have a vector of its dimension. The value
// of each row is the vector's sketch. One more row for each entity, past all columns, has the vector itself:
//
//	CompositeIndex  id partition 0xff path

const packedMark = 0xff

// Vector names a property's vectors of one dimension.
type Vector struct {
	Name      string `json:"Name"`
	Dimension int    `json:"Dimension"`
}

// HasVector reports whether d is a vector index, which serves searches and no other query.
func (d Definition) HasVector() bool { return d.Vector != Vector{} }

// WithVector returns the vector index that has d's columns.
func (d Definition) WithVector(v Vector) Definition {
	d.Properties, d.Vector = d.Columns(), v
	return d
}

func (d Definition) validateVector() error {
	if d.Vector.Dimension < 1 || d.Vector.Dimension > entity.MaxVectorDimension {
		return dberr.Invalidf("The dimension of a vector index must be from 1 to %d, and is %d.", entity.MaxVectorDimension, d.Vector.Dimension)
	}
	return entity.CheckName("vector property's name", d.Vector.Name, false)
}

// AppendPackedRow appends the key of the row that has an entity's vector. path is a column.
func (d Definition) AppendPackedRow(b []byte, partition string, path []byte) []byte {
	return append(append(append(d.AppendPrefix(b), partition...), packedMark), path...)
}

// Append appends the elements of an entity's vector, if it has one that is indexed. A dotted
// name reaches into embedded entities, but not into arrays of them.
func (v Vector) Append(elements []float64, properties []byte) ([]float64, error) {
	var p parser
	elements, _ = p.appendVector(elements, properties, v)
	return elements, p.err()
}

func (p *parser) appendVector(elements []float64, message []byte, wanted Vector) (_ []float64, found bool) {
	start := len(elements)
	for len(message) > 0 && !found {
		f := p.next(&message)
		if f.tag != entityProperty {
			continue
		}
		name, encoded := p.property(f.bytes)
		rest, named := strings.CutPrefix(wanted.Name, string(name))
		if !named {
			continue
		}
		switch value := p.value(encoded); {
		case value.excluded:
		case rest == "" && value.meaning == entity.MeaningVector:
			elements = p.appendElements(elements, value.bytes)
			found = len(elements)-start == wanted.Dimension
			if !found {
				elements = elements[:start]
			}
		case strings.HasPrefix(rest, ".") && value.tag == valueEntity:
			elements, found = p.appendVector(elements, value.bytes, Vector{rest[1:], wanted.Dimension})
		}
	}
	return elements, found
}

func (p *parser) appendElements(elements []float64, array []byte) []float64 {
	for len(array) > 0 {
		if f := p.next(&array); f.tag == arrayElement {
			elements = append(elements, math.Float64frombits(p.find(f.bytes, valueDouble).number))
		}
	}
	return elements
}

// vectorChange holds the values of an entity's rows in a vector index, before and after a write. They are empty where there are no rows.
type vectorChange struct {
	packedBefore, packed, sketch []byte
}

// stageVector stages the entity's packed row, given its rows before and after, and reports whether that has changed.
func (x *Writer) stageVector(w kv.Writer, partition string, d Definition) (changed bool) {
	c, before, after := &x.vector, &x.before.rows, &x.after.rows
	pack := func(b []byte, of *compositeRows) []byte {
		if len(of.rows) == 0 {
			return b[:0]
		}
		return vector.AppendPacked(b[:0], of.vector)
	}
	c.packedBefore, c.packed, c.sketch = pack(c.packedBefore, before), pack(c.packed, after), c.sketch[:0]
	path := before.path[0]
	if len(c.packed) > 0 {
		c.sketch, path = vector.AppendSketch(c.sketch, after.vector), after.path[0]
	}
	if bytes.Equal(c.packedBefore, c.packed) {
		return false
	}
	x.row = d.AppendPackedRow(x.row[:0], partition, path)
	x.stage(w, len(c.packedBefore) > 0, len(c.packed) > 0, c.packed)
	x.grow(len(c.packed) - len(c.packedBefore))
	return true
}

// stageSketches stages the rows under the prefix in x.row. Those that stay are written only if the vector has changed.
func (x *Writer) stageSketches(w kv.Writer, d Definition, changed bool) (rowsChanged int) {
	prefix, size := len(x.row), vector.SketchSize(d.Vector.Dimension)
	diff(x.before.rows.rows, x.after.rows.rows, func(int) bool { return false }, func(int) bool { return changed }, func(columns []byte, was, set, _ bool) {
		x.row = append(x.row[:prefix], columns...)
		x.stage(w, was, set, x.vector.sketch)
		rowsChanged++
	})
	x.grow(size * (len(x.after.rows.rows) - len(x.before.rows.rows)))
	return rowsChanged
}

// OtherDimensions returns the dimensions in which some indexes keep a kind's vectors of a property, unless one has the dimension wanted.
func OtherDimensions(indexes []Definition, kind string, wanted Vector) (dimensions []int) {
	for _, d := range indexes {
		if d.Kind == kind && d.Vector.Name == wanted.Name {
			dimensions = append(dimensions, d.Vector.Dimension)
		}
	}
	if slices.Contains(dimensions, wanted.Dimension) {
		return nil
	}
	slices.Sort(dimensions)
	return slices.Compact(dimensions)
}
