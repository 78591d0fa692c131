package index

import (
	"fmt"
	"slices"
	"sync"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/vector"
)

const maxCompositeBytes = 2 << 20

// compositeRows holds the columns of one entity's rows in one composite index, in order.
type compositeRows struct {
	rows    [][]byte
	arena   []byte
	partial []byte
	path    [1][]byte
	columns []column
	// vector is the entity's, if the index is a vector index.
	vector []float64
}

type column struct {
	values [][]byte
	flip   byte
}

func (c *compositeRows) several(int) bool { return len(c.rows) > 1 }

// generate lists v's rows. If they are past the limits it lists none, and returns false.
func (c *compositeRows) generate(v *version, path string, d Definition) bool {
	c.rows, c.arena = c.rows[:0], c.arena[:0]
	if !v.exists {
		return true
	}
	count, size := c.measure(&v.values, path, d)
	if count > entity.MaxIndexEntries || size > maxCompositeBytes {
		return false
	}
	if count > 0 {
		c.partial = c.partial[:0]
		c.combine(c.columns)
	}
	return true
}

// measure finds the values of each column, and works out the number and size of
// the rows without making them. Floats cannot overflow, and are exact up to the limits.
func (c *compositeRows) measure(values *Values, path string, d Definition) (count, size float64) {
	c.path[0] = AppendPath(c.path[0][:0], path)
	c.columns = c.columns[:0]
	for _, p := range d.Properties {
		of := c.path[:]
		if !p.IsKey() {
			of = values.Of(p.Name)
		}
		if len(of) == 0 {
			return 0, 0
		}
		c.columns = append(c.columns, column{of, p.Flip()})
	}
	if !slices.ContainsFunc(d.Properties, Property.IsKey) {
		c.columns = append(c.columns, column{values: c.path[:]})
	}
	count = 1
	if d.HasVector() {
		// A malformed vector is passed over, as one of another dimension is.
		c.vector, _ = d.Vector.Append(c.vector[:0], values.properties)
		if len(c.vector) == 0 {
			return 0, 0
		}
		size = float64(vector.SketchSize(len(c.vector)))
	}
	for _, col := range c.columns {
		total := 0
		for _, value := range col.values {
			total += len(value)
		}
		n := float64(len(col.values))
		count, size = count*n, size*n+count*float64(total)
	}
	if !d.Ancestor {
		return count, size
	}
	var ancestors, prefixes float64
	for end := 0; end < len(path); {
		end = nextAncestor(path, end)
		ancestors, prefixes = ancestors+1, prefixes+float64(end)
	}
	return count * ancestors, size*ancestors + count*prefixes
}

func (c *compositeRows) combine(columns []column) {
	if len(columns) == 0 {
		start := len(c.arena)
		c.arena = append(c.arena, c.partial...)
		c.rows = append(c.rows, c.arena[start:])
		return
	}
	col, n := columns[0], len(c.partial)
	for i := range col.values {
		if col.flip != 0 {
			i = len(col.values) - 1 - i
		}
		c.partial = AppendFlipped(c.partial[:n], col.values[i], col.flip)
		c.combine(columns[1:])
	}
}

// nextAncestor returns the end of the path element that starts at end.
func nextAncestor(path string, end int) int {
	if n := entity.ElementLen(path[end:], 0); n > 0 {
		return end + n
	}
	return len(path)
}

var scratch = sync.Pool{New: func() any { return new(version) }}

// CompositeBytes returns the size of an entity's composite index entries, without making
// them. It refuses an entity that would have too many entries, or too large.
func CompositeBytes(key entity.Key, properties []byte, composites []Definition) (int, error) {
	kind := key.Kind()
	if !slices.ContainsFunc(composites, func(d Definition) bool { return d.Kind == kind }) {
		return 0, nil // Validation has counted the indexed values.
	}
	v := scratch.Get().(*version)
	defer scratch.Put(v)
	if err := v.values.Load(properties); err != nil {
		return 0, fmt.Errorf("index %s: %w", key, err)
	}
	partition, path := key.Split()
	entries, bytes := float64(v.values.Len()), 0.0
	for _, d := range composites {
		if d.Kind != kind {
			continue
		}
		count, size := v.rows.measure(&v.values, path, d)
		entries += count
		if entries > entity.MaxIndexEntries {
			return 0, dberr.Invalidf("Too many indexed properties: %s passes the limit of %d index entries with this index:\n%s", key, entity.MaxIndexEntries, d.YAML())
		}
		bytes += size
		if bytes > maxCompositeBytes {
			return 0, dberr.Invalidf("Index entries are too large: %s passes the limit of %d bytes with this index:\n%s", key, maxCompositeBytes, d.YAML())
		}
	}
	return int(bytes) + (int(entries)-v.values.Len())*(len(partition)+entity.IndexEntryOverhead), nil
}
