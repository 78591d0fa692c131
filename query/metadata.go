package query

import (
	"bytes"
	"fmt"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// The metadata kinds have no stored entities. Their rows come from leaping through
// the indexes, at one seek for each. A __property__ row is found once for each
// representation, whose number follows the path until foldRepresentations joins them.
const (
	namespaceKind = "__namespace__"
	kindKind      = "__kind__"
	propertyKind  = "__property__"
)

// Metadata reports whether the query lists namespaces, kinds or properties.
func (q *Query) Metadata() bool {
	return q.kind == namespaceKind || q.kind == kindKind || q.kind == propertyKind
}

func (r *run) metadata(want int) stream {
	r.stats.Indexes = []index.Definition{{Kind: r.q.kind}}
	var streams []stream
	for i := range r.q.branches {
		if keys := &r.q.branches[i].keys; !keys.empty() {
			l := r.newLister(keys)
			streams = append(streams, &sortedStream{want: want, budget: r.q.budgets.sortBytes / len(r.q.branches), fill: l.fill})
		}
	}
	return newUnion(streams)
}

// lister finds the metadata rows in a range of keys.
type lister struct {
	r    *run
	keys *valueRange
	it   kv.Iterator
	// prefix is what all the rows under it start with. A namespace or kind comes next.
	prefix []byte
}

func (r *run) newLister(keys *valueRange) *lister {
	l := &lister{r: r, keys: keys}
	p := r.q.partition
	switch {
	case r.q.kind == namespaceKind:
		l.prefix = kv.Entities.Key(entity.DatabasePrefix(p.Project, p.Database))
	case r.src.EntitiesOnly:
		l.prefix = kv.Entities.Key(r.q.prefix)
	case r.q.kind == kindKind:
		l.prefix = kv.KindIndex.Key(r.q.prefix)
	default:
		l.prefix = kv.PropertyIndex.Key(r.q.prefix)
	}
	l.it = r.iterate(l.prefix, kv.PrefixEnd(l.prefix))
	return l
}

func (l *lister) fill(to *selection) {
	if l.r.src.EntitiesOnly && l.r.q.kind != namespaceKind {
		l.readEntities(to)
		return
	}
	from, end := l.keys.bounds(nil, 0)
	if bytes.Compare(from, to.from) < 0 {
		from = to.from
	}
	for ok := l.it.SeekGE(l.start(from)); ok && l.r.step(); {
		l.r.stats.IndexEntries++
		path, representation, owner, shared := l.read(string(l.it.Key()[len(l.prefix):]))
		if bytes.Compare(path, end) >= 0 || !to.wants(path) {
			return
		}
		if keep := l.r.src.Keep; keep != nil && !keep(owner.Root()) {
			ok = l.it.Next()
			continue
		}
		l.offer(to, path, representation)
		ok = l.it.SeekGE(kv.PrefixEnd(append(slices.Clip(l.prefix), shared...)))
	}
}

// start returns a row to start from, for metadata keys at or after from.
func (l *lister) start(from []byte) []byte {
	first := kindKind
	if l.r.q.kind == namespaceKind {
		first = namespaceKind
	}
	named := entity.AppendElement(nil, first, 0, "x")
	name, isNamed := bytes.CutPrefix(from, named[:len(named)-len("x\x00")])
	if !isNamed {
		return l.prefix
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	return append(slices.Clip(l.prefix), name...)
}

// read returns the metadata row that a stored row, less the prefix, shows; the entity
// that the stored row belongs to; and the start of all stored rows that show the same.
func (l *lister) read(row string) (path, representation []byte, owner entity.Key, shared string) {
	q := l.r.q
	first, rest := entity.CutText(row)
	switch q.kind {
	case namespaceKind:
		id := int64(0)
		if first == "" {
			id = 1
		}
		return append(entity.AppendElement(nil, namespaceKind, id, first), 0), nil, entity.Key(string(l.prefix[1:]) + row), row[:len(row)-len(rest)]
	case kindKind:
		return kindPath(first), nil, q.key([]byte(rest)), row[:len(row)-len(rest)]
	}
	name, rest := entity.CutText(rest)
	n := representationOf(rest[0])
	owner = q.key([]byte(rest[index.Property{}.Len([]byte(rest)):]))
	return propertyPath(first, name), []byte{n}, owner, row[:len(row)-len(rest)] + string([]byte{index.Representations[n].LastTag})
}

// readEntities works with no index, so it reads everything in the namespace.
func (l *lister) readEntities(to *selection) {
	var values index.Values
	for ok := l.it.First(); ok && l.r.step(); ok = l.it.Next() {
		l.r.stats.Entities++
		key := entity.Key(l.it.Key()[1:])
		if keep := l.r.src.Keep; keep != nil && !keep(key.Root()) {
			continue
		}
		if l.r.q.kind == kindKind {
			l.offer(to, kindPath(key.Kind()), nil)
			continue
		}
		if err := loadValues(&values, l.it.Value()); err != nil {
			l.r.fail(fmt.Errorf("query %s: %w", key, err))
		}
		for name, value := range values.All() {
			l.offer(to, propertyPath(key.Kind(), name), []byte{representationOf(value[0])})
		}
	}
}

func (l *lister) offer(to *selection, path, representation []byte) {
	if l.keys.contains(path) {
		to.offer(append(path, representation...))
	}
}

func kindPath(kind string) []byte { return append(entity.AppendElement(nil, kindKind, 0, kind), 0) }

func propertyPath(kind, name string) []byte {
	return append(entity.AppendElement(entity.AppendElement(nil, kindKind, 0, kind), propertyKind, 0, name), 0)
}

func representationOf(tag byte) byte {
	return byte(slices.IndexFunc(index.Representations, func(r index.Representation) bool { return tag <= r.LastTag }))
}

// foldedStream yields each property once, with all its representations.
type foldedStream struct {
	rows                  stream
	more                  bool // rows is on the first row of the next property
	path, representations []byte
}

func (q *Query) foldRepresentations(rows feed) feed {
	if q.kind != propertyKind {
		return rows
	}
	s := &foldedStream{rows: rows.stream}
	return feed{s, func() ([]byte, bool) { return s.representations, true }}
}

func (s *foldedStream) position() []byte { return s.path }

// seek is only ever the first move.
func (s *foldedStream) seek(target []byte) bool {
	s.more = s.rows.seek(target)
	return s.next()
}

func (s *foldedStream) next() bool {
	if !s.more {
		return false
	}
	row := s.rows.position()
	s.path, s.representations = append(s.path[:0], row[:len(row)-1]...), s.representations[:0]
	for ; s.more && bytes.HasPrefix(s.rows.position(), s.path); s.more = s.rows.next() {
		s.representations = append(s.representations, s.rows.position()[len(s.path)])
	}
	return true
}

func describeRepresentations(numbers []byte) map[string]*pb.Value {
	var names []string
	for _, n := range numbers {
		names = append(names, index.Representations[n].Name)
	}
	slices.Sort(names)
	array := new(pb.ArrayValue)
	for _, name := range names {
		array.Values = append(array.Values, &pb.Value{ValueType: &pb.Value_StringValue{StringValue: name}})
	}
	return map[string]*pb.Value{"property_representation": {ValueType: &pb.Value_ArrayValue{ArrayValue: array}}}
}
