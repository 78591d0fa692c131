package index

import (
	"bytes"
	"fmt"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Writer stages index rows. It reuses its buffers, so it serves one task at a time. The zero value is ready.
type Writer struct {
	before, after version
	row           []byte
	vector        vectorChange
	exploded      []uint64
	growth        []Growth
}

// Growth is what one change added to an index, or to all the built-in ones if Index is zero. It may be negative.
type Growth struct {
	Index       uint64
	Rows, Bytes int64
}

// version is one side of a change.
type version struct {
	exists bool
	values Values
	rows   compositeRows
}

func (v *version) load(key entity.Key, s *entity.Stored) error {
	var properties []byte
	v.exists = s != nil
	if v.exists {
		properties = s.Properties
	}
	if err := v.values.Load(properties); err != nil {
		return fmt.Errorf("index %s: %w", key, err)
	}
	return nil
}

// Update stages the difference between the index rows of two versions of an entity,
// of which either may be nil. It fails, staging nothing, only if one is malformed.
func (x *Writer) Update(w kv.Writer, key entity.Key, before, after *entity.Stored, composites []Definition) (rowsChanged int, err error) {
	if err := x.load(key, before, after); err != nil {
		return 0, err
	}
	partition, path := key.Split()
	kind := key.Kind()
	x.growth = append(x.growth, Growth{})
	if x.before.exists != x.after.exists {
		x.row = AppendPath(AppendKindPrefix(x.row[:0], kv.KindIndex, partition, kind), path)
		x.stage(w, x.before.exists, x.after.exists, nil)
		rowsChanged++
	}
	x.row = AppendKindPrefix(x.row[:0], kv.PropertyIndex, partition, kind)
	prefix := len(x.row)
	diff(x.before.values.cells, x.after.values.cells, x.before.values.several, x.after.values.several, func(cell []byte, was, set, several bool) {
		x.row = AppendPath(append(x.row[:prefix], cell...), path)
		x.stage(w, was, set, rowValue(several))
		rowsChanged++
	})
	for _, d := range composites {
		if d.Kind == kind {
			rowsChanged += x.updateComposite(w, key, d)
		}
	}
	return rowsChanged, nil
}

// Build stages an entity's rows in one composite index, for a build from existing data.
func (x *Writer) Build(w kv.Writer, key entity.Key, s *entity.Stored, d Definition) (rows int, err error) {
	if key.Kind() != d.Kind {
		x.exploded, x.growth = x.exploded[:0], x.growth[:0]
		return 0, nil
	}
	if err := x.load(key, nil, s); err != nil {
		return 0, err
	}
	return x.updateComposite(w, key, d), nil
}

// Exploded returns the IDs of the indexes in which the last Update or Build gave
// the entity no rows, because it would have had too many. Such an index is
// incomplete, so it must not serve queries. The slice is valid until the next call.
func (x *Writer) Exploded() []uint64 { return x.exploded }

// Growth returns what the last Update or Build did to each index of the kind. The slice is valid until the next call.
func (x *Writer) Growth() []Growth { return x.growth }

func (x *Writer) load(key entity.Key, before, after *entity.Stored) error {
	x.exploded, x.growth = x.exploded[:0], x.growth[:0]
	if err := x.before.load(key, before); err != nil {
		return err
	}
	return x.after.load(key, after)
}

func (x *Writer) updateComposite(w kv.Writer, key entity.Key, d Definition) (rowsChanged int) {
	if d.IsExpiry() {
		return x.updateExpiry(w, key, d)
	}
	partition, path := key.Split()
	// The limit is judged for each index alone, so the old version has rows now exactly if it was given them then.
	x.before.rows.generate(&x.before, path, d)
	if !x.after.rows.generate(&x.after, path, d) {
		x.exploded = append(x.exploded, d.ID)
	}
	x.growth = append(x.growth, Growth{Index: d.ID})
	vectorChanged := d.HasVector() && x.stageVector(w, partition, d)
	x.row = append(d.AppendPrefix(x.row[:0]), partition...)
	base := len(x.row)
	for end := 0; end < len(path); {
		if d.Ancestor {
			end = nextAncestor(path, end)
			x.row = AppendPath(x.row[:base], path[:end])
		} else {
			end = len(path)
		}
		if d.HasVector() {
			rowsChanged += x.stageSketches(w, d, vectorChanged)
			continue
		}
		prefix := len(x.row)
		diff(x.before.rows.rows, x.after.rows.rows, x.before.rows.several, x.after.rows.several, func(columns []byte, was, set, several bool) {
			x.row = append(x.row[:prefix], columns...)
			x.stage(w, was, set, rowValue(several))
			rowsChanged++
		})
	}
	return rowsChanged
}

// diff visits what must be set or deleted to turn one sorted list of rows into another.
func diff(before, after [][]byte, wasSeveral, isSeveral func(int) bool, visit func(row []byte, was, set, several bool)) {
	for i, j := 0, 0; i < len(before) || j < len(after); {
		order := -1
		if i == len(before) {
			order = 1
		} else if j < len(after) {
			order = bytes.Compare(before[i], after[j])
		}
		if order < 0 {
			visit(before[i], true, false, false)
			i++
			continue
		}
		if several := isSeveral(j); order > 0 || several != wasSeveral(i) {
			visit(after[j], order == 0, true, several)
		}
		j++
		if order == 0 {
			i++
		}
	}
}

// stage sets or deletes x.row, which was there or not.
func (x *Writer) stage(w kv.Writer, was, set bool, value []byte) {
	row, g := x.row, &x.growth[len(x.growth)-1]
	if !was {
		g.Rows, g.Bytes = g.Rows+1, g.Bytes+int64(len(row))
	} else if !set {
		g.Rows, g.Bytes = g.Rows-1, g.Bytes-int64(len(row))
	}
	if set {
		w.Set(row, value)
	} else {
		w.Delete(row)
	}
}

// grow counts bytes of values towards the index that is being staged.
func (x *Writer) grow(bytes int) { x.growth[len(x.growth)-1].Bytes += int64(bytes) }
