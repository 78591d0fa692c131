package gql

import (
	"math"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func (p *parser) statement() Statement {
	query := &pb.Query{}
	var aggregations []*pb.AggregationQuery_Aggregation
	switch {
	case p.accept("SELECT"):
		if p.atCall("COUNT") || p.atCall("COUNT_UP_TO") || p.atCall("SUM") || p.atCall("AVG") {
			aggregations = p.aggregations()
			p.source(query)
		} else {
			p.selection(query)
		}
	case p.accept("AGGREGATE"):
		aggregations = p.aggregations()
		p.expect("OVER")
		p.parenthesized(func() {
			p.expect("SELECT")
			p.selection(query)
		})
	default:
		p.unexpected()
	}
	p.skip(";")
	p.expectEnd()

	if len(query.Kind) > 0 {
		p.stripKind(query.Kind[0].Name)
	}
	if aggregations == nil {
		return Statement{Query: query}
	}
	return Statement{Aggregation: &pb.AggregationQuery{
		QueryType:    &pb.AggregationQuery_NestedQuery{NestedQuery: query},
		Aggregations: aggregations,
	}}
}

func (p *parser) aggregations() (all []*pb.AggregationQuery_Aggregation) {
	p.list(func() { all = append(all, p.aggregation()) })
	return all
}

func (p *parser) aggregation() *pb.AggregationQuery_Aggregation {
	a := &pb.AggregationQuery_Aggregation{}
	switch {
	case p.accept("COUNT"):
		p.parenthesized(func() { p.expect("*") })
		a.Operator = &pb.AggregationQuery_Aggregation_Count_{Count: &pb.AggregationQuery_Aggregation_Count{}}
	case p.accept("COUNT_UP_TO"):
		count := &pb.AggregationQuery_Aggregation_Count{}
		p.parenthesized(func() { count.UpTo = wrapperspb.Int64(p.count(p.position(), "COUNT_UP_TO", math.MaxInt64)) })
		a.Operator = &pb.AggregationQuery_Aggregation_Count_{Count: count}
	case p.accept("SUM"):
		sum := &pb.AggregationQuery_Aggregation_Sum{}
		p.parenthesized(func() { sum.Property = p.property() })
		a.Operator = &pb.AggregationQuery_Aggregation_Sum_{Sum: sum}
	case p.accept("AVG"):
		avg := &pb.AggregationQuery_Aggregation_Avg{}
		p.parenthesized(func() { avg.Property = p.property() })
		a.Operator = &pb.AggregationQuery_Aggregation_Avg_{Avg: avg}
	default:
		p.unexpected()
	}
	if p.accept("AS") {
		a.Alias = p.name("an alias")
	}
	return a
}

// selection parses all of a query that follows SELECT.
func (p *parser) selection(q *pb.Query) {
	p.projection(q)
	p.source(q)
	if p.accept("ORDER BY") {
		p.list(func() {
			order := &pb.PropertyOrder{Property: p.property(), Direction: pb.PropertyOrder_ASCENDING}
			if !p.accept("ASC") && p.accept("DESC") {
				order.Direction = pb.PropertyOrder_DESCENDING
			}
			q.Order = append(q.Order, order)
		})
	}
	hasOffset := p.accept("LIMIT") && p.limit(q)
	if !hasOffset && p.accept("OFFSET") {
		p.offset(q)
	}
	// App Engine's hints chose a plan, never a result.
	if p.skip("HINT") && !p.accept("ORDER_FIRST") && !p.accept("FILTER_FIRST") {
		p.expect("ANCESTOR_FIRST")
	}
}

func (p *parser) projection(q *pb.Query) {
	distinct := p.accept("DISTINCT")
	if distinct && p.accept("ON") {
		p.parenthesized(func() {
			p.list(func() { q.DistinctOn = append(q.DistinctOn, p.property()) })
		})
		distinct = false
	}
	if !distinct && p.accept("*") {
		return
	}
	p.list(func() {
		property := p.property()
		q.Projection = append(q.Projection, &pb.Projection{Property: property})
		if distinct {
			q.DistinctOn = append(q.DistinctOn, property)
		}
	})
}

// source parses FROM and WHERE.
func (p *parser) source(q *pb.Query) {
	if p.accept("FROM") {
		q.Kind = []*pb.KindExpression{{Name: p.name("a kind")}}
	}
	if p.accept("WHERE") {
		q.Filter = p.disjunction()
	}
}

// limit parses what follows LIMIT, and reports whether that held an offset.
func (p *parser) limit(q *pb.Query) (hasOffset bool) {
	setLimit := func(at position) { q.Limit = wrapperspb.Int32(int32(p.count(at, "limit", math.MaxInt32))) }
	if p.accept("FIRST") {
		p.parenthesized(func() {
			count := p.position()
			p.expect(",")
			cursor := p.position()
			if count.isCursor() {
				count, cursor = cursor, count
			}
			setLimit(count)
			q.EndCursor = p.cursor(cursor)
		})
		return false
	}
	switch first := p.position(); {
	case first.isCursor():
		q.EndCursor = p.cursor(first)
	case p.skip(","):
		q.Offset = int32(p.count(first, "offset", math.MaxInt32))
		setLimit(p.position())
		return true
	default:
		setLimit(first)
	}
	return false
}

func (p *parser) offset(q *pb.Query) {
	at := p.position()
	if at.isCursor() {
		q.StartCursor = p.cursor(at)
		if !p.accept("+") {
			return
		}
		at = p.position()
	}
	q.Offset = int32(p.count(at, "offset", math.MaxInt32))
}

// position is an argument of LIMIT or OFFSET: an integer or a cursor.
type position struct {
	token
	parameter *pb.GqlQueryParameter
}

func (at position) isCursor() bool {
	_, ok := at.parameter.GetParameterType().(*pb.GqlQueryParameter_Cursor)
	return ok
}

func (p *parser) position() position {
	at := position{token: p.peek(0)}
	switch at.kind {
	case tokenBinding:
		at.parameter = p.binding()
	case tokenInteger:
		at.parameter = &pb.GqlQueryParameter{ParameterType: &pb.GqlQueryParameter_Value{Value: p.integer()}}
	default:
		p.unexpected("an integer", "a binding")
	}
	return at
}

func (p *parser) count(at position, what string, limit int64) int64 {
	value := at.parameter.GetValue()
	n := value.GetIntegerValue()
	switch {
	case !isInteger(value):
		p.wrong(at.token, "an integer")
	case n < 0:
		p.fail(at.token, "%s is negative", what)
	case n > limit:
		p.fail(at.token, "%s is greater than %d", what, limit)
	}
	return n
}

func (p *parser) cursor(at position) []byte {
	if !at.isCursor() {
		p.wrong(at.token, "a binding that holds a cursor")
	}
	return at.parameter.GetCursor()
}
