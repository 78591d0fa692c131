// Package gql turns GQL text into the API's structured queries, and reads and
// writes keys in GQL's notation.
//
// It accepts Cloud Datastore's grammar, and App Engine's wherever the two do
// not disagree. It checks syntax and bindings only: whether a query may run is
// decided for GQL and structured queries alike, by the planner.
package gql

import (
	"regexp"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
)

const (
	maxTextBytes = 1 << 20
	maxNesting   = 50
	// maxTokens bounds memory, since a token of one byte takes about a hundred to hold and parse.
	// The longest filter that can run, 130 keys of 100 elements each, has some 55,000.
	maxTokens = 100_000
	// maxBoundBytes stops a short query from multiplying one large binding.
	maxBoundBytes = 10 << 20
)

// Statement is a parsed query. Exactly one field is set.
type Statement struct {
	Query       *pb.Query
	Aggregation *pb.AggregationQuery
}

// Parse translates q and substitutes its bindings. Key literals take from
// partition whatever they do not name. The result shares no memory that can
// change with either argument. Every error is a dberr.Invalid.
func Parse(q *pb.GqlQuery, partition *pb.PartitionId) (Statement, error) {
	for name := range q.GetNamedBindings() {
		if !bindingName.MatchString(name) || entity.Reserved(name) {
			return Statement{}, dberr.Invalidf("GQL binding name %.40q is invalid or reserved", name)
		}
	}
	p := newParser(q, partition)
	statement := p.statement()
	if p.err != nil {
		return Statement{}, p.err
	}
	for i, used := range p.positionUsed {
		if !used {
			return Statement{}, dberr.Invalidf("GQL positional binding @%d is given but never used", i+1)
		}
	}
	return statement, nil
}

var bindingName = regexp.MustCompile(`^[A-Za-z_$][A-Za-z_$0-9]*$`)
