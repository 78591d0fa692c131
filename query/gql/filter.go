package gql

import (
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
)

// operator is a spelling of a filter's operator.
type operator struct {
	phrase string
	op     pb.PropertyFilter_Operator
}

// The operators that may follow a property, and those that may follow a value.
var (
	afterProperty = []operator{
		{"=", pb.PropertyFilter_EQUAL},
		{"!=", pb.PropertyFilter_NOT_EQUAL},
		{"<", pb.PropertyFilter_LESS_THAN},
		{"<=", pb.PropertyFilter_LESS_THAN_OR_EQUAL},
		{">", pb.PropertyFilter_GREATER_THAN},
		{">=", pb.PropertyFilter_GREATER_THAN_OR_EQUAL},
		{"IN", pb.PropertyFilter_IN},
		{"NOT IN", pb.PropertyFilter_NOT_IN},
		{"CONTAINS", pb.PropertyFilter_EQUAL},
		{"HAS ANCESTOR", pb.PropertyFilter_HAS_ANCESTOR},
	}
	afterValue = []operator{
		{"=", pb.PropertyFilter_EQUAL},
		{"!=", pb.PropertyFilter_NOT_EQUAL},
		{"<", pb.PropertyFilter_GREATER_THAN},
		{"<=", pb.PropertyFilter_GREATER_THAN_OR_EQUAL},
		{">", pb.PropertyFilter_LESS_THAN},
		{">=", pb.PropertyFilter_LESS_THAN_OR_EQUAL},
		{"IN", pb.PropertyFilter_EQUAL},
		{"HAS DESCENDANT", pb.PropertyFilter_HAS_ANCESTOR},
	}
)

func (p *parser) disjunction() *pb.Filter { return p.joined(pb.CompositeFilter_OR, p.conjunction) }

func (p *parser) conjunction() *pb.Filter { return p.joined(pb.CompositeFilter_AND, p.term) }

func (p *parser) joined(op pb.CompositeFilter_Operator, operand func() *pb.Filter) *pb.Filter {
	filters := []*pb.Filter{operand()}
	for p.accept(op.String()) {
		filters = append(filters, operand())
	}
	if len(filters) == 1 {
		return filters[0]
	}
	return &pb.Filter{FilterType: &pb.Filter_CompositeFilter{CompositeFilter: &pb.CompositeFilter{Op: op, Filters: filters}}}
}

func (p *parser) term() (filter *pb.Filter) {
	if p.peek(0).word == "(" {
		p.parenthesized(func() { filter = p.disjunction() })
		return filter
	}
	f := &pb.PropertyFilter{}
	switch {
	case p.peek(0).word == "ANCESTOR" && p.peek(1).word == "IS":
		p.expect("ANCESTOR IS")
		f.Property, f.Op, f.Value = &pb.PropertyReference{Name: entity.KeyProperty}, pb.PropertyFilter_HAS_ANCESTOR, p.value()
	case p.startsValue(0) && !p.atDoubleQuotedProperty():
		f.Value = p.value()
		f.Op = p.operator(afterValue)
		f.Property = p.property()
	default:
		f.Property = p.property()
		p.condition(f)
	}
	return &pb.Filter{FilterType: &pb.Filter_PropertyFilter{PropertyFilter: f}}
}

// atDoubleQuotedProperty tells App Engine's `"size" > 3` from Cloud Datastore's
// `"small" = size`: double quotes hold a name only when no bare or backquoted
// one stands on the other side.
func (p *parser) atDoubleQuotedProperty() bool {
	if t := p.peek(0); t.kind != tokenString || !t.isName() {
		return false
	}
	next, then := p.peek(1).word, p.peek(2).word
	followsOnlyNames := next == "." || next == "NOT" || next == "HAS" && then == "ANCESTOR"
	return followsOnlyNames || p.startsValue(2) || then == "("
}

// condition parses the operator and value that follow a property.
func (p *parser) condition(f *pb.PropertyFilter) {
	if p.accept("IS NULL") {
		f.Op, f.Value = pb.PropertyFilter_EQUAL, nullValue()
		return
	}
	f.Op = p.operator(afterProperty)
	takesArray := f.Op == pb.PropertyFilter_IN || f.Op == pb.PropertyFilter_NOT_IN
	start := p.peek(0)
	if takesArray && start.word == "(" {
		f.Value = p.array()
		return
	}
	f.Value = p.value()
	if takesArray && f.Value.GetArrayValue() == nil {
		p.wrong(start, "an array")
	}
}

func (p *parser) operator(choices []operator) pb.PropertyFilter_Operator {
	for _, choice := range choices {
		if p.accept(choice.phrase) {
			return choice.op
		}
	}
	p.unexpected()
	return pb.PropertyFilter_OPERATOR_UNSPECIFIED
}
