package query

import (
	"cmp"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// A query does not say how the distinct and projected properties that it has no order on are to be sorted.
// Those columns are open. They go by name, ascending, unless a cursor has them arranged otherwise.
// So the order rests on the request alone, and every node and every batch agrees on it, whatever indexes come and go.

// columnRun is the columns from one place up to another.
type columnRun struct{ from, to int }

// FollowIndex returns the query with its open columns as a declared index has them. If that is not
// by name, it is a copy with a start cursor that says so. A query that has a cursor keeps its order.
func FollowIndex(p entity.Partition, sent *pb.Query, declared []index.Definition) *pb.Query {
	mayBeOpen := len(sent.GetDistinctOn()) > 0 || slices.ContainsFunc(sent.GetProjection(), func(p *pb.Projection) bool { return !isKey(p.GetProperty().GetName()) })
	if !mayBeOpen || len(declared) == 0 || len(sent.StartCursor)+len(sent.EndCursor) > 0 || sent.FindNearest != nil {
		return sent
	}
	q, err := Compile(p, sent, nil)
	if err != nil {
		return sent // Whoever compiles it to run it hears why.
	}
	columns := q.indexOrder(declared)
	if slices.Equal(columns, q.columns) {
		return sent
	}
	q.cursorHeader = arrangedCursorHeader(columns)
	followed := proto.CloneOf(sent)
	followed.StartCursor = q.cursor(nil, sideBefore)
	return followed
}

// indexOrder returns the columns as the first index that serves the query has them, unless another has them by name.
func (q *Query) indexOrder(declared []index.Definition) []index.Property {
	var orders [][]index.Property
	for i := range q.branches {
		if n := q.need(&q.branches[i]); len(n.tail) > 0 && !n.recommended().BuiltIn() {
			for _, tail := range n.servingTails(declared) {
				orders = append(orders, q.arrangedAs(tail))
			}
		}
	}
	if len(orders) == 0 || slices.ContainsFunc(orders, func(o []index.Property) bool { return slices.Equal(o, q.columns) }) {
		return q.columns
	}
	return orders[0]
}

// arrangedAs returns the query's columns, with each run of open ones in the order and directions of a model that has them all.
func (q *Query) arrangedAs(model []index.Property) []index.Property {
	columns := slices.Clone(q.columns)
	for _, run := range q.open {
		open := columns[run.from:run.to]
		arranged := slices.DeleteFunc(slices.Clone(model), func(c index.Property) bool { return !hasColumn(open, c.Name) })
		if len(arranged) == len(open) {
			copy(open, arranged)
		}
	}
	return columns
}

// followCursor arranges the open columns as a cursor has them. One that does not fit is refused when it is read.
func (q *Query) followCursor(sent *pb.Query) {
	cursor := sent.StartCursor
	if len(cursor) == 0 {
		cursor = sent.EndCursor
	}
	ranks, header := cutRanks(cursor)
	if len(ranks) != len(q.columns) || len(header) < plainHeaderLen(q.columns) {
		return
	}
	byName, model := sortedByName(q.columns), make([]index.Property, len(ranks))
	for i, rank := range ranks {
		if rank >= uint64(len(ranks)) || slices.Contains(ranks[:i], rank) {
			return
		}
		model[i] = index.Property{Name: byName[rank].Name, Descending: descends(header[cursorNamesEnd:], i)}
	}
	if columns := q.arrangedAs(model); !slices.Equal(columns, q.columns) {
		q.columns, q.cursorHeader = columns, arrangedCursorHeader(columns)
	}
}

func sortedByName(columns []index.Property) []index.Property {
	return slices.SortedFunc(slices.Values(columns), func(a, b index.Property) int { return cmp.Compare(a.Name, b.Name) })
}
