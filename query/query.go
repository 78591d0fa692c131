// Package query checks, plans and runs Datastore queries and aggregations.
//
// Compile turns a query into branches (its filter as an OR of ANDs) and columns
// (its whole order). A row's position is its column values strung together, so
// that byte order is the query's order. Every plan yields positions, cursors hold
// them, and nodes merge by them; so no answer depends on the plan or the node.
//
// Nothing here starts a task, reads a clock or depends on the order of a map.
package query

import (
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

const (
	maxComponents = 100
	noLimit       = -1
)

// budgets bound the work and memory of a run. Tests shrink them.
type budgets struct {
	batchRows, batchBytes int
	// sortBytes is the memory that all of a run's sorts share.
	sortBytes int
	// fewRows is how many candidates are worth sorting to avoid walking an index that ignores some filters.
	fewRows int
	// tieRows is how many rows with one value a backward scan holds before it turns to read them forwards.
	tieRows int
	// pageBytes bounds one reply of RunPart.
	pageBytes int
	// candidates is how many entities a search lists before it measures the most promising.
	candidates int
}

// A batch leaves room under gRPC's 4 MiB for its own cursors and the rest of the response.
var defaultBudgets = budgets{batchRows: 5000, batchBytes: 7 << 19, sortBytes: 16 << 20, fewRows: 1000, tieRows: 16, pageBytes: 1 << 20, candidates: 1024}

// Query is a checked query. It is immutable, so any number of runs may share it.
type Query struct {
	partition entity.Partition
	prefix    string // the partition's
	kind      string
	ancestor  entity.Key
	branches  []branch
	// inequalities names the properties that have one in any branch, sorted.
	inequalities []string

	// orders are those of the client's that matter. columns start with them and always hold the key.
	orders, columns []index.Property
	// open are the distinct and the projected columns that the client gave no order for.
	open      [2]columnRun
	projected []string
	distinct  []string // the first columns, by name
	// aggregated names properties that are summed or averaged, which a matching entity must have.
	aggregated []string

	resultType pb.EntityResult_ResultType
	mask       *entity.Mask
	// counting means that rows feed an aggregation, and are not returned.
	counting bool

	// nearest is set in a search for nearest neighbours.
	nearest *nearest

	cursorHeader []byte
	startCursor  []byte
	// start and end bound the positions of the results; end is nil without an end cursor.
	start, end    []byte
	offset, limit int

	budgets budgets
}

var errMaskAndProjection = dberr.Invalidf("A query cannot have both a projection and a property mask.")

// Compile checks a query in partition p. It may round timestamps and complete keys in q's filters, in place.
func Compile(p entity.Partition, q *pb.Query, mask *pb.PropertyMask) (*Query, error) {
	if q.GetFindNearest() != nil {
		return compileNearest(p, q, mask)
	}
	c := &Query{partition: p, prefix: p.Prefix(), resultType: pb.EntityResult_FULL, budgets: defaultBudgets}
	for _, step := range [...]func(*Query, *pb.Query) error{
		(*Query).setKind, (*Query).setFilter, (*Query).setProjection, (*Query).setColumns, (*Query).checkKind, (*Query).setWindow,
	} {
		if err := step(c, q); err != nil {
			return nil, err
		}
	}
	if mask != nil && len(q.Projection) > 0 {
		return nil, errMaskAndProjection
	}
	var err error
	if c.mask, err = entity.ParseMask(mask); err != nil {
		return nil, err
	}
	return c, nil
}

// InBatchesOf returns the same query, with at most so many results in a batch.
func (q *Query) InBatchesOf(rows int) *Query {
	smaller := *q
	smaller.budgets.batchRows = min(rows, q.budgets.batchRows)
	return &smaller
}

// RequiredInteger returns the integer, or the microseconds of the timestamp, that the query's only branch wants a property to equal.
func (q *Query) RequiredInteger(name string) (int64, bool) {
	if len(q.branches) != 1 || len(q.branches[0].equalTo(name)) != 1 {
		return 0, false
	}
	return index.Integer(q.branches[0].equalTo(name)[0].value)
}

// Kind returns the kind that is queried, which is empty for all kinds.
func (q *Query) Kind() string { return q.kind }

// Ancestor returns the key under which all results lie. A metadata query has
// none, whatever its filter says, since it draws on every entity group.
func (q *Query) Ancestor() (entity.Key, bool) {
	if q.Metadata() {
		return "", false
	}
	return q.ancestor, q.ancestor != ""
}

func (q *Query) setKind(sent *pb.Query) error {
	switch {
	case sent == nil:
		return dberr.Invalidf("The request has no query.")
	case len(sent.Kind) > 1:
		return dberr.Invalidf("A query may name at most one kind.")
	case len(sent.Kind) == 0:
		return nil
	}
	q.kind = sent.Kind[0].GetName()
	return entity.CheckName("kind", q.kind, true)
}

// checkKind applies the rules of queries that can only follow keys upwards.
func (q *Query) checkKind(*pb.Query) error {
	if q.kind != "" && !q.Metadata() {
		return nil
	}
	filtered := slices.ContainsFunc(q.branches, func(b branch) bool { return len(b.equalities)+len(b.ranges) > 0 })
	ordered := !slices.Equal(q.columns, keyOrder)
	switch {
	case q.Metadata() && (filtered || ordered):
		return dberr.Invalidf("A query on %s takes only __key__ filters and ascending __key__ order, and projects only __key__.", q.kind)
	case q.Metadata() && q.kind != propertyKind && q.ancestor != "":
		return dberr.Invalidf("A query on %s cannot have an ancestor.", q.kind)
	case filtered:
		return dberr.Invalidf("kind is required for non-__key__ filters")
	case len(q.projected)+len(q.distinct) > 0:
		return dberr.Invalidf("kind is required for a projection or distinct_on")
	case ordered:
		return dberr.Invalidf("kind is required for all orders except __key__ ascending")
	}
	return nil
}

func (q *Query) setWindow(sent *pb.Query) (err error) {
	q.offset, q.limit = int(sent.Offset), noLimit
	if q.offset < 0 {
		return dberr.Invalidf("offset is negative")
	}
	if sent.Limit != nil {
		q.limit = int(sent.Limit.Value)
		if q.limit < 0 {
			return dberr.Invalidf("limit is negative")
		}
	}
	q.cursorHeader, q.startCursor = cursorHeader(q.columns), sent.StartCursor
	q.followCursor(sent)
	if q.start, err = q.readCursor(sent.StartCursor); err != nil {
		return err
	}
	q.end, err = q.readCursor(sent.EndCursor)
	return err
}

// oncePerEntity reports whether an entity gives only the first of its rows.
func (q *Query) oncePerEntity() bool { return q.resultType != pb.EntityResult_PROJECTION }
