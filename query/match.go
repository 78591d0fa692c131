package query

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"sort"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

const (
	// manyValues is how many indexed values make an entity worth remembering, to spare reading it for each of them.
	manyValues      = 32
	rememberedBytes = 4 << 20
)

// matcher works out the rows of one entity from the entity itself.
type matcher struct {
	path     [1][]byte
	values   *index.Values
	branches []branchRows
	matches  bool
	// first is the entity's least row in any branch.
	first []byte

	// firsts remembers the first rows of large entities, by path.
	firsts      map[string][]byte
	firstsBytes int
	// large does the same, with all their values, for a query that may return an entity many times.
	large      map[string]*index.Values
	largeBytes int
	// spare is loaded with any entity that is not in large.
	spare *index.Values

	kept        [][]byte // backs the lists that filters have thinned
	row, column []byte
}

// branchRows stands for every combination of one value from each column. The values ascend.
type branchRows struct {
	matches bool
	columns [][][]byte
}

// examine makes an entity the matcher's subject. It reports whether that may have a row that starts with prefix.
func (r *run) examine(path, prefix []byte) bool {
	m := &r.matcher
	if first, known := m.firsts[string(path)]; known && !bytes.HasPrefix(first, prefix) {
		return false
	}
	if bytes.Equal(m.path[0], path) {
		return m.matches
	}
	m.path[0], m.matches = append(m.path[0][:0], path...), false
	m.values = m.large[string(path)]
	if m.values == nil && !r.load(path) {
		return false
	}
	m.match(r.q)
	if r.q.oncePerEntity() && len(r.q.columns) > 1 && m.values.Len() >= manyValues {
		m.rememberFirst()
	}
	return m.matches
}

// load gives the matcher an entity's values, unless it is absent or of another kind.
func (r *run) load(path []byte) bool {
	m := &r.matcher
	value := r.fetch(path)
	if value == nil || r.q.kind != "" && !hasKind(path, r.q.kind) {
		return false
	}
	if m.spare == nil {
		m.spare = &index.Values{Only: r.q.propertiesRead()}
	}
	m.values = m.spare
	if err := loadValues(m.values, value); err != nil {
		r.fail(fmt.Errorf("query %s: %w", r.q.key(path), err))
		return false
	}
	// Entities come round in turn, so one that is kept is worth as much as any that could replace it.
	if !r.q.oncePerEntity() && m.values.Len() >= manyValues && m.largeBytes < rememberedBytes {
		if m.large == nil {
			m.large = map[string]*index.Values{}
		}
		m.large[string(path)], m.spare = m.values, nil
		m.largeBytes += len(path) + m.values.Size()
	}
	return true
}

// propertiesRead names all that matching looks at, which may be few of an entity's properties.
func (q *Query) propertiesRead() []string {
	names := slices.Clone(q.aggregated)
	for _, c := range q.columns {
		names = append(names, c.Name)
	}
	for i := range q.branches {
		for _, e := range q.branches[i].equalities {
			names = append(names, e.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func loadValues(values *index.Values, row []byte) error {
	stored, err := entity.DecodeStored(row)
	if err != nil {
		return err
	}
	return values.Load(stored.Properties)
}

func hasKind(path []byte, kind string) bool {
	for n := entity.ElementLen(path, 0); n > 0 && n < len(path)-1; n = entity.ElementLen(path, 0) {
		path = path[n:]
	}
	return bytes.HasPrefix(path, entity.AppendText(make([]byte, 0, 64), kind))
}

func (m *matcher) rememberFirst() {
	if m.firsts == nil || m.firstsBytes > rememberedBytes {
		m.firsts, m.firstsBytes = map[string][]byte{}, 0
	}
	m.firsts[string(m.path[0])] = bytes.Clone(m.first)
	m.firstsBytes += len(m.path[0]) + len(m.first) + 2*rowOverhead
}

func (m *matcher) match(q *Query) {
	if m.branches == nil {
		m.branches = make([]branchRows, len(q.branches))
	}
	m.kept, m.first = m.kept[:0], m.first[:0]
	for i := range q.branches {
		rows := &m.branches[i]
		rows.matches = m.matchBranch(q, &q.branches[i], rows)
		if !rows.matches {
			continue
		}
		m.row = m.row[:0]
		for j, c := range q.columns {
			m.row = index.AppendFlipped(m.row, nth(rows.columns[j], 0, c), c.Flip())
		}
		if !m.matches || bytes.Compare(m.row, m.first) < 0 {
			m.matches, m.first = true, append(m.first[:0], m.row...)
		}
	}
}

func (m *matcher) matchBranch(q *Query, b *branch, rows *branchRows) bool {
	for _, e := range b.equalities {
		if !holds(m.values.Of(e.name), e.value) {
			return false
		}
	}
	if slices.ContainsFunc(q.aggregated, func(name string) bool { return len(m.values.Of(name)) == 0 }) {
		return false
	}
	// Every property with a range is a column, so this checks the ranges too.
	rows.columns = rows.columns[:0]
	for _, c := range q.columns {
		values := m.passing(b, c.Name)
		if len(values) == 0 {
			return false
		}
		rows.columns = append(rows.columns, values)
	}
	return true
}

// passing returns the values of a property that count in a branch whose equalities the entity meets.
func (m *matcher) passing(b *branch, name string) [][]byte {
	start := len(m.kept)
	if pinned := b.pinned(name); len(pinned) > 0 {
		for _, e := range pinned {
			m.kept = append(m.kept, e.value)
		}
		return m.kept[start:]
	}
	var values [][]byte
	switch name {
	case entity.KeyProperty:
		values = m.path[:]
	case scatterProperty:
		return scatter(m.path[0])
	default:
		values = m.values.Of(name)
	}
	within := b.rangeOf(name)
	if within == nil {
		return values
	}
	for _, value := range values {
		if within.contains(value) {
			m.kept = append(m.kept, value)
		}
	}
	return m.kept[start:]
}

// scatter gives half of all entities a value that depends only on the path, and looks random.
func scatter(path []byte) [][]byte {
	hash := sha256.Sum256(path)
	if hash[0]&1 != 0 {
		return nil
	}
	return [][]byte{index.EncodeText(hash[1:9])}
}

func holds(values [][]byte, value []byte) bool {
	_, found := slices.BinarySearchFunc(values, value, bytes.Compare)
	return found
}

// nth returns one of a column's values, counting in the column's direction.
func nth(values [][]byte, i int, c index.Property) []byte {
	if c.Descending {
		return values[len(values)-1-i]
	}
	return values[i]
}

// owns reports whether a position is a result for the entity, and the branch is the first to have it.
func (m *matcher) owns(q *Query, branch int, position []byte) bool {
	if q.oncePerEntity() && !bytes.Equal(position, m.first) {
		return false
	}
	for i := range branch {
		if m.has(q, i, position) {
			return false
		}
	}
	return m.has(q, branch, position)
}

func (m *matcher) has(q *Query, branch int, position []byte) bool {
	rows := &m.branches[branch]
	if !rows.matches {
		return false
	}
	for i, c := range q.columns {
		n := c.Len(position)
		m.column = index.AppendFlipped(m.column[:0], position[:n], c.Flip())
		if !holds(rows.columns[i], m.column) {
			return false
		}
		position = position[n:]
	}
	return true
}

// enumerate extends m.row with each combination of values, in order, from the
// given position until visit returns false. The combinations may be far too many to list.
func (m *matcher) enumerate(columns []index.Property, values [][][]byte, from []byte, visit func([]byte) bool) bool {
	if len(columns) == 0 {
		return bytes.Compare(m.row, from) < 0 || visit(m.row)
	}
	c, n := columns[0], len(m.row)
	extend := func(i int) []byte {
		m.row = index.AppendFlipped(m.row[:n], nth(values[0], i, c), c.Flip())
		return m.row
	}
	start := sort.Search(len(values[0]), func(i int) bool {
		row := extend(i)
		return bytes.Compare(row, from[:min(len(from), len(row))]) >= 0
	})
	for i := start; i < len(values[0]); i++ {
		extend(i)
		if !m.enumerate(columns[1:], values[1:], from, visit) {
			return false
		}
	}
	return true
}
