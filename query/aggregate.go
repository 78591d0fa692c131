package query

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

const maxAggregations = 5

// Aggregation is a checked aggregation query. It is immutable, like a Query.
type Aggregation struct {
	q       *Query
	outputs []output
	// enough is the number of rows after which no output can change.
	enough int64
}

type function uint8

const (
	countOf function = iota
	sumOf
	averageOf
)

type output struct {
	alias    string
	function function
	upTo     int64
	property int // in Query.aggregated
}

// CompileAggregation checks an aggregation query in partition p.
func CompileAggregation(p entity.Partition, sent *pb.AggregationQuery) (*Aggregation, error) {
	q, err := Compile(p, sent.GetNestedQuery(), nil)
	if err != nil {
		return nil, err
	}
	switch n := len(sent.Aggregations); {
	case n == 0:
		return nil, dberr.Invalidf("An aggregation query needs at least one aggregation.")
	case n > maxAggregations:
		return nil, dberr.Invalidf("The maximum number of aggregations allowed in an aggregation query is %d. Received: %d", maxAggregations, n)
	}
	q.counting = true
	a := &Aggregation{q: q}
	unnamed := 0
	for _, s := range sent.Aggregations {
		o, err := a.output(s)
		if err != nil {
			return nil, err
		}
		o.alias = s.GetAlias()
		if o.alias == "" {
			unnamed++
			o.alias = fmt.Sprintf("property_%d", unnamed)
		}
		if err := entity.CheckName("alias", o.alias, false); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(a.outputs, func(other output) bool { return other.alias == o.alias }) {
			return nil, dberr.Invalidf("The alias %q is used more than once.", o.alias)
		}
		a.outputs, a.enough = append(a.outputs, o), max(a.enough, o.upTo)
	}
	if q.limit != noLimit {
		a.enough = min(a.enough, int64(q.limit))
	}
	q.followAggregated()
	return a, nil
}

// followAggregated makes summed properties part of the order, as projected ones are
// and as Google's service has them, so that a limit takes the same rows. A cursor
// was made without them, and keeps its order.
func (q *Query) followAggregated() {
	if len(q.aggregated) == 0 || len(q.projected) > 0 || q.start != nil || q.end != nil || hasColumn(q.orders, entity.KeyProperty) {
		return
	}
	last := len(q.columns) - 1
	if !q.columns[last].IsKey() || (last == 0 && len(q.inequalities) > 0) {
		return // The key already decides the order.
	}
	q.columns = withColumns(withColumns(q.columns[:last], slices.Sorted(slices.Values(q.aggregated))...), entity.KeyProperty)
	// One property alone is answered from its index, with a row for each value.
	if len(q.columns) == 2 && len(q.distinct) == 0 {
		q.projected, q.resultType = q.aggregated, pb.EntityResult_PROJECTION
	}
}

func (a *Aggregation) output(sent *pb.AggregationQuery_Aggregation) (output, error) {
	o := output{upTo: math.MaxInt64}
	var name string
	switch {
	case sent.GetCount() != nil:
		if upTo := sent.GetCount().UpTo; upTo != nil {
			o.upTo = upTo.Value
			if o.upTo < 0 {
				return o, dberr.Invalidf("The up_to of a count is negative.")
			}
		}
		return o, nil
	case sent.GetSum() != nil:
		o.function, name = sumOf, sent.GetSum().GetProperty().GetName()
	case sent.GetAvg() != nil:
		o.function, name = averageOf, sent.GetAvg().GetProperty().GetName()
	default:
		return o, dberr.Invalidf("An aggregation must be a count, a sum or an average.")
	}
	switch q := a.q; {
	case entity.Reserved(name):
		return o, dberr.Invalidf("Aggregations are not supported for the property: %.1500s", name)
	case q.nearest != nil:
		return o, dberr.Invalidf("The results of find_nearest can be counted, but not summed or averaged.")
	case q.kind == "" || q.Metadata():
		return o, dberr.Invalidf("A sum or an average needs a kind that is not a metadata kind.")
	case len(q.projected) > 0 && !slices.Contains(q.projected, name):
		return o, dberr.Invalidf("An aggregation over a projection can use only projected properties, and %.1500q is not one.", name)
	case !slices.Contains(q.aggregated, name):
		q.aggregated = append(q.aggregated, name)
	}
	o.property = slices.Index(a.q.aggregated, name)
	return o, entity.CheckName("property name", name, false)
}

// Kind is Query.Kind for the nested query.
func (a *Aggregation) Kind() string { return a.q.Kind() }

// Ancestor is Query.Ancestor for the nested query.
func (a *Aggregation) Ancestor() (entity.Key, bool) { return a.q.Ancestor() }

// Metadata is Query.Metadata for the nested query.
func (a *Aggregation) Metadata() bool { return a.q.Metadata() }

// CheckDimension is as for a Query.
func (a *Aggregation) CheckDimension(declared []index.Definition) error {
	return a.q.CheckDimension(declared)
}

// RequiredInteger is as for a Query.
func (a *Aggregation) RequiredInteger(name string) (int64, bool) { return a.q.RequiredInteger(name) }

// EntitiesOnly is as for a Query.
func (a *Aggregation) EntitiesOnly() bool { return a.q.EntitiesOnly() }

// Run returns the aggregation's only batch. The caller sets its read time.
func (a *Aggregation) Run(ctx context.Context, src Source) (*pb.AggregationResultBatch, Stats, error) {
	r, t := a.q.newRun(ctx, src), a.newTally()
	if a.plain() {
		r.tallyAll(t)
	} else {
		r.tallyWindow(t, r.feed(a.want()))
	}
	return a.finish(t, r.stats, r.close())
}

// plain reports whether the order of the rows makes no difference, so that parts of them can be tallied separately.
func (a *Aggregation) plain() bool {
	q := a.q
	return q.nearest == nil && q.offset == 0 && q.start == nil && q.end == nil && len(q.distinct) == 0 && !q.Metadata() && (q.limit == noLimit || len(q.aggregated) == 0)
}

func (a *Aggregation) want() int {
	return int(min(int64(a.q.offset)+min(a.enough, math.MaxInt32), math.MaxInt32))
}

// tally is an aggregation's running totals.
type tally struct {
	rows, enough int64
	sums         []sum
}

func (a *Aggregation) newTally() *tally {
	return &tally{enough: a.enough, sums: make([]sum, len(a.q.aggregated))}
}

func (t *tally) full() bool { return t.rows >= t.enough }

// add counts a row, given what run.numbers made of it.
func (t *tally) add(numbers []byte, exists bool) {
	if !exists {
		return
	}
	t.rows++
	r := wire.NewReader(numbers)
	for i := range t.sums {
		for range r.Count() {
			t.sums[i].add(r.Bytes())
		}
	}
}

// numbers returns a list of encoded numbers for each aggregated property. A projected
// row has one value. An entity has every value that passes a branch that it matches.
func (r *run) numbers(position []byte) ([]byte, bool) {
	q, m := r.q, &r.matcher
	if q.oncePerEntity() && !r.examine(r.pathOf(q.columns, position), nil) {
		return nil, false
	}
	r.numbersBuffer = r.numbersBuffer[:0]
	for _, name := range q.aggregated {
		values := r.valuesBuffer[:0]
		if !q.oncePerEntity() {
			values = append(values, appendColumn(nil, q.columns, position, name))
		}
		for i := 0; q.oncePerEntity() && i < len(q.branches); i++ {
			if m.branches[i].matches {
				values = append(values, m.passing(&q.branches[i], name)...)
			}
		}
		slices.SortFunc(values, bytes.Compare)
		values = slices.DeleteFunc(slices.CompactFunc(values, bytes.Equal), notNumber)
		r.valuesBuffer, r.numbersBuffer = values, wire.AppendUint(r.numbersBuffer, len(values))
		for _, value := range values {
			r.numbersBuffer = wire.AppendBytes(r.numbersBuffer, value)
		}
	}
	return r.numbersBuffer, true
}

func notNumber(value []byte) bool {
	_, isInteger := index.Integer(value)
	_, isDouble := index.Double(value)
	return !isInteger && !isDouble
}

// tallyWindow tallies the rows that the cursors, offset and limit leave.
func (t *task) tallyWindow(totals *tally, rows feed) {
	rows = t.q.foldRepresentations(rows)
	skip := t.q.offset
	for ok := !totals.full() && rows.seek(t.q.start); ok && t.step() && !t.q.pastEnd(rows.position()); ok = !totals.full() && rows.next() {
		if skip > 0 {
			skip--
		} else {
			totals.add(rows.payload())
		}
	}
}

// tallyAll tallies every row in one pass, with no sorting.
func (r *run) tallyAll(totals *tally) {
	plans := r.q.plans(r.src, true)
	if !slices.ContainsFunc(plans, func(p *plan) bool { return p.fit != allColumns }) {
		r.tallyWindow(totals, r.feedFrom(plans, 0))
		return
	}
	to := tallySink{r, totals}
	for _, p := range plans {
		if p.fit != allColumns {
			r.offerRows(p, r.entries(p), nil, to)
			continue
		}
		rows := &directStream{r: r, p: p, entries: r.entries(p), alone: true}
		r.tallyWindow(totals, feed{rows, func() ([]byte, bool) { return r.payload(rows.position()) }})
	}
}

type tallySink struct {
	r      *run
	totals *tally
}

func (s tallySink) wants([]byte) bool     { return !s.totals.full() }
func (s tallySink) offer(position []byte) { s.totals.add(s.r.payload(position)) }

func (a *Aggregation) finish(t *tally, stats Stats, err error) (*pb.AggregationResultBatch, Stats, error) {
	if err != nil {
		return nil, stats, err
	}
	values := make(map[string]*pb.Value, len(a.outputs))
	for _, o := range a.outputs {
		switch o.function {
		case countOf:
			values[o.alias] = &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: min(t.rows, t.enough, o.upTo)}}
		case sumOf:
			values[o.alias] = t.sums[o.property].total()
		case averageOf:
			values[o.alias] = t.sums[o.property].average()
		}
	}
	stats.Results = 1
	return &pb.AggregationResultBatch{
		AggregationResults: []*pb.AggregationResult{{AggregateProperties: values}},
		MoreResults:        pb.QueryResultBatch_NO_MORE_RESULTS,
	}, stats, nil
}
