package query

import (
	"bytes"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

const scatterProperty = "__scatter__"

var keyOrder = []index.Property{{Name: entity.KeyProperty}}

func hasColumn(columns []index.Property, name string) bool {
	return slices.ContainsFunc(columns, func(c index.Property) bool { return c.Name == name })
}

// withColumns appends an ascending column for each name that has none.
func withColumns(columns []index.Property, names ...string) []index.Property {
	for _, name := range names {
		if !hasColumn(columns, name) {
			columns = append(columns, index.Property{Name: name})
		}
	}
	return columns
}

// setOrders keeps the client's orders that can affect the result.
func (q *Query) setOrders(sent []*pb.PropertyOrder, conjunctions [][]term) error {
	oneEntity := fixed(entity.KeyProperty, conjunctions)
	for _, o := range sent {
		name := o.GetProperty().GetName()
		if err := entity.CheckName("property name", name, name == entity.KeyProperty || name == scatterProperty); err != nil {
			return err
		}
		if o.Direction < 0 || o.Direction > pb.PropertyOrder_DESCENDING {
			return dberr.Invalidf("The order on %q has no known direction.", name)
		}
		idle := fixed(name, conjunctions) && !slices.Contains(q.inequalities, name)
		if !idle && !oneEntity && !hasColumn(q.orders, name) && !hasColumn(q.orders, entity.KeyProperty) {
			q.orders = append(q.orders, index.Property{Name: name, Descending: o.Direction == pb.PropertyOrder_DESCENDING})
		}
	}
	return nil
}

// fixed reports whether every branch has the same equality on a property.
func fixed(name string, conjunctions [][]term) bool {
	return slices.ContainsFunc(conjunctions[0], func(t term) bool {
		same := func(u term) bool {
			return u.name == name && u.op == pb.PropertyFilter_EQUAL && bytes.Equal(u.value, t.value)
		}
		return same(t) && !slices.ContainsFunc(conjunctions[1:], func(terms []term) bool { return !slices.ContainsFunc(terms, same) })
	})
}

func (q *Query) setProjection(sent *pb.Query) error {
	if len(sent.Projection) > maxComponents || len(sent.DistinctOn) > maxComponents {
		return dberr.Invalidf("A query may project, or be distinct on, at most %d properties.", maxComponents)
	}
	for _, p := range sent.Projection {
		name := p.GetProperty().GetName()
		if err := entity.CheckName("property name", name, name == entity.KeyProperty); err != nil {
			return err
		}
		if slices.Contains(q.projected, name) {
			return dberr.Invalidf("Cannot project a property multiple times.")
		}
		if q.hasEquality(name) {
			return dberr.Invalidf("Cannot use projection on a property with an equality filter.")
		}
		q.projected, q.resultType = append(q.projected, name), pb.EntityResult_KEY_ONLY
	}
	q.projected = slices.DeleteFunc(q.projected, isKey)
	if len(q.projected) > 0 {
		q.resultType = pb.EntityResult_PROJECTION
	}
	for _, p := range sent.DistinctOn {
		name := p.GetName()
		if err := entity.CheckName("distinct_on property", name, false); err != nil {
			return err
		}
		if q.hasEquality(name) {
			return dberr.Invalidf("Cannot use distinct_on on a property with an equality filter.")
		}
		q.distinct = append(q.distinct, name)
	}
	slices.Sort(q.projected)
	slices.Sort(q.distinct)
	q.distinct = slices.Compact(q.distinct)
	return nil
}

func (q *Query) hasEquality(name string) bool {
	return slices.ContainsFunc(q.branches, func(b branch) bool { return len(b.equalTo(name)) > 0 })
}

func isKey(name string) bool { return name == entity.KeyProperty }

// impliedOrder returns the property that leads when there is an inequality and no order.
func (q *Query) impliedOrder() string {
	for _, name := range q.inequalities {
		if slices.Contains(q.distinct, name) {
			return name
		}
	}
	if i := slices.IndexFunc(q.inequalities, func(name string) bool { return !isKey(name) }); i >= 0 {
		return q.inequalities[i]
	}
	return entity.KeyProperty
}

// setColumns completes the client's orders into columns that tell any two rows apart.
func (q *Query) setColumns(*pb.Query) error {
	columns := append(make([]index.Property, 0, len(q.orders)+2), q.orders...)
	if len(q.inequalities) > 0 {
		if len(columns) == 0 {
			columns = withColumns(columns, q.impliedOrder())
		}
		if !slices.Contains(q.inequalities, columns[0].Name) {
			return dberr.Invalidf("The first sort property must be the same as the property to which the inequality filter is applied. "+
				"In your query the first sort property is %s but the inequality filter is on %s", columns[0].Name, q.inequalities[0])
		}
	}
	settled := len(columns)
	columns = withColumns(columns, q.distinct...)
	openDistinct := columnRun{settled, len(columns)}
	for _, c := range columns[:len(q.distinct)] {
		if !slices.Contains(q.distinct, c.Name) {
			return dberr.Invalidf("The distinct_on properties must come first in the order, which an inequality implies too, but %s comes before one of them.", c.Name)
		}
	}
	for _, name := range q.inequalities {
		if !isKey(name) {
			columns = withColumns(columns, name)
		}
	}
	settled = len(columns)
	columns = withColumns(columns, q.projected...)
	// Columns after the key order only the rows of one entity, and stay by name so that a cursor can be reversed.
	if !hasColumn(columns, entity.KeyProperty) {
		q.open = [...]columnRun{openDistinct, {settled, len(columns)}}
	}
	q.columns = withColumns(columns, entity.KeyProperty)
	return nil
}

// columnsLen returns the length of the given columns at the start of position, or -1 if they are not all there.
func columnsLen(columns []index.Property, position []byte) int {
	total := 0
	for _, c := range columns {
		n := c.Len(position[total:])
		if n < 0 {
			return -1
		}
		total += n
	}
	return total
}

// appendColumn appends the named column of a whole position, in ascending form.
func appendColumn(b []byte, columns []index.Property, position []byte, name string) []byte {
	for i, c := range columns {
		n := len(position)
		if i < len(columns)-1 {
			n = c.Len(position)
		}
		if c.Name == name {
			return index.AppendFlipped(b, position[:n], c.Flip())
		}
		position = position[n:]
	}
	panic("query: no column " + name)
}
