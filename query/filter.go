package query

import (
	"bytes"
	"cmp"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

const (
	maxBranches     = 30
	maxNotIn        = 10
	maxInequalities = 10
	maxFilterDepth  = 100
)

// branch is one AND of a filter's disjunctive normal form.
type branch struct {
	equalities []equality // distinct, and sorted
	ranges     []valueRange
	// keys holds the paths that the ancestor and the __key__ filters allow.
	keys valueRange
	// keyFiltered and keyEqual say whether there is any __key__ filter, and an equality among them.
	keyFiltered, keyEqual bool
}

type equality struct {
	name  string
	value []byte
}

// equalTo returns the branch's equalities on one property.
func (b *branch) equalTo(name string) []equality {
	start := 0
	for start < len(b.equalities) && b.equalities[start].name != name {
		start++
	}
	end := start
	for end < len(b.equalities) && b.equalities[end].name == name {
		end++
	}
	return b.equalities[start:end]
}

// rangeOf returns the branch's range on a property, or nil. The key always has one.
func (b *branch) rangeOf(name string) *valueRange {
	if name == entity.KeyProperty {
		return &b.keys
	}
	for i := range b.ranges {
		if b.ranges[i].name == name {
			return &b.ranges[i]
		}
	}
	return nil
}

// pinned returns the only values that the branch's rows can have in a column, if its equalities decide that.
func (b *branch) pinned(name string) []equality {
	if b.rangeOf(name) != nil {
		return nil
	}
	return b.equalTo(name)
}

func (b *branch) impossible() bool {
	return b.keys.empty() || slices.ContainsFunc(b.ranges, func(r valueRange) bool { return r.empty() })
}

// term compares a property with one encoded value. IN keeps its operator, with a branch for each value.
type term struct {
	name  string
	op    pb.PropertyFilter_Operator
	value []byte
}

// normalizer turns a filter into lists of terms, refusing it as soon as it passes a limit.
type normalizer struct {
	q                    *Query
	components           int
	negations            int
	sawNotIn, sawChoices bool
}

func (q *Query) setFilter(sent *pb.Query) error {
	n := normalizer{q: q}
	if err := n.count(len(sent.Order)); err != nil {
		return err
	}
	conjunctions := [][]term{nil}
	if sent.Filter != nil {
		var err error
		if conjunctions, err = n.filter(sent.Filter, 0); err != nil {
			return err
		}
	}
	switch {
	case n.negations > 1:
		return dberr.Invalidf("Only a single 'NOT_EQUAL' or 'NOT_IN' is allowed per query.")
	case n.sawNotIn && n.sawChoices:
		return dberr.Invalidf("'NOT_IN' cannot be used in the same query as 'IN' or 'OR'.")
	case len(q.inequalities) > maxInequalities:
		return dberr.Invalidf("A query may have inequality filters on at most %d properties.", maxInequalities)
	}
	slices.Sort(q.inequalities)
	q.branches = make([]branch, len(conjunctions))
	for i, terms := range conjunctions {
		ancestor, err := q.branches[i].set(terms)
		if err != nil {
			return err
		}
		if ancestor != "" {
			ancestor = q.prefix + ancestor
		}
		if i > 0 && entity.Key(ancestor) != q.ancestor {
			return dberr.Invalidf("Every branch of an OR must have the same ancestor.")
		}
		q.ancestor = entity.Key(ancestor)
	}
	return q.setOrders(sent.Order, conjunctions)
}

func (n *normalizer) count(components int) error {
	n.components += components
	if n.components > maxComponents {
		return dberr.Invalidf("A query may have at most %d filters and sort orders.", maxComponents)
	}
	return nil
}

func tooManyBranches() error {
	return dberr.Invalidf("Too many disjunctions after normalization. The limit is %d.", maxBranches)
}

func (n *normalizer) filter(f *pb.Filter, depth int) ([][]term, error) {
	composite := f.GetCompositeFilter()
	switch {
	case f.GetPropertyFilter() != nil:
		return n.comparison(f.GetPropertyFilter())
	case composite == nil:
		return nil, dberr.Invalidf("A filter must be a property filter or a composite filter.")
	case composite.Op != pb.CompositeFilter_AND && composite.Op != pb.CompositeFilter_OR:
		return nil, dberr.Invalidf("A composite filter needs the operator AND or OR.")
	case len(composite.Filters) == 0:
		return nil, dberr.Invalidf("A composite filter needs at least one filter.")
	case depth == maxFilterDepth:
		return nil, dberr.Invalidf("Filters are nested more than %d deep.", maxFilterDepth)
	}
	var all [][]term
	for _, child := range composite.Filters {
		some, err := n.filter(child, depth+1)
		switch {
		case err != nil:
			return nil, err
		case all == nil:
			all = some
		case composite.Op == pb.CompositeFilter_OR:
			all, n.sawChoices = append(all, some...), true
		default:
			all = distribute(all, some)
		}
		if len(all) > maxBranches {
			return nil, tooManyBranches()
		}
	}
	return all, nil
}

func distribute(left, right [][]term) [][]term {
	product := make([][]term, 0, len(left)*len(right))
	for _, l := range left {
		for _, r := range right {
			product = append(product, slices.Concat(l, r))
		}
	}
	return product
}

func (n *normalizer) comparison(f *pb.PropertyFilter) ([][]term, error) {
	name := f.GetProperty().GetName()
	if err := n.count(1); err != nil {
		return nil, err
	}
	if err := entity.CheckName("property name", name, name == entity.KeyProperty); err != nil {
		return nil, err
	}
	operands, err := n.operands(name, f)
	if err != nil {
		return nil, err
	}
	terms := make([]term, len(operands))
	for i, operand := range operands {
		value, err := n.q.encodeOperand(name, f.Op, operand)
		if err != nil {
			return nil, err
		}
		terms[i] = term{name, f.Op, value}
	}
	if f.Op == pb.PropertyFilter_IN {
		return slices.Collect(slices.Chunk(terms, 1)), nil
	}
	return [][]term{terms}, nil
}

// operands checks and notes a filter's operator, and returns what it compares with.
func (n *normalizer) operands(name string, f *pb.PropertyFilter) ([]*pb.Value, error) {
	listed := f.GetValue().GetArrayValue().GetValues()
	operands, inequality := []*pb.Value{f.Value}, true
	switch f.Op {
	case pb.PropertyFilter_LESS_THAN, pb.PropertyFilter_LESS_THAN_OR_EQUAL, pb.PropertyFilter_GREATER_THAN, pb.PropertyFilter_GREATER_THAN_OR_EQUAL:
	case pb.PropertyFilter_EQUAL:
		inequality = false
	case pb.PropertyFilter_NOT_EQUAL:
		n.negations++
	case pb.PropertyFilter_HAS_ANCESTOR:
		inequality = false
		if name != entity.KeyProperty {
			return nil, dberr.Invalidf("HAS_ANCESTOR applies only to __key__, not to %q.", name)
		}
	case pb.PropertyFilter_IN:
		operands, inequality, n.sawChoices = listed, false, true
		if len(listed) > maxBranches {
			return nil, tooManyBranches()
		}
	case pb.PropertyFilter_NOT_IN:
		operands, n.negations, n.sawNotIn = listed, n.negations+1, true
		if len(listed) > maxNotIn {
			return nil, dberr.Invalidf("'NOT_IN' takes at most %d values.", maxNotIn)
		}
	default:
		return nil, dberr.Invalidf("The filter on %q has no known operator.", name)
	}
	if len(operands) == 0 {
		return nil, dberr.Invalidf("'%s' requires a non-empty array.", f.Op)
	}
	if inequality && !slices.Contains(n.q.inequalities, name) {
		n.q.inequalities = append(n.q.inequalities, name)
	}
	return operands, nil
}

// encodeOperand returns a value as an ascending column holds it.
func (q *Query) encodeOperand(name string, op pb.PropertyFilter_Operator, v *pb.Value) ([]byte, error) {
	if name != entity.KeyProperty {
		if err := q.partition.CheckOperand(name, v); err != nil {
			return nil, err
		}
		return index.EncodeValue(v)
	}
	if v.GetKeyValue() == nil {
		return nil, dberr.Invalidf("__key__ filter value must be a Key")
	}
	key, err := q.partition.ReadKey(v.GetKeyValue())
	if err != nil {
		return nil, err
	}
	prefix, path := key.Split()
	if prefix != q.prefix {
		role := "__key__ filter"
		if op == pb.PropertyFilter_HAS_ANCESTOR {
			role = "ancestor"
		}
		return nil, dberr.Invalidf("The query namespace is '%s' but %s namespace is '%s'.", q.partition.Namespace, role, key.Partition().Namespace)
	}
	return index.AppendPath(nil, path), nil
}

// set fills in the branch, and returns the path of its ancestor.
func (b *branch) set(terms []term) (ancestor string, err error) {
	for _, t := range terms {
		equal := t.op == pb.PropertyFilter_EQUAL || t.op == pb.PropertyFilter_IN
		switch {
		case t.op == pb.PropertyFilter_HAS_ANCESTOR:
			path := string(t.value[:len(t.value)-1])
			if ancestor != "" && ancestor != path {
				return "", dberr.Invalidf("A query may have only one ancestor.")
			}
			ancestor = path
			b.keys.raise(gap{value: t.value})
			b.keys.lower(gap{value: append([]byte(path), past)})
		case t.name == entity.KeyProperty:
			b.keyFiltered, b.keyEqual = true, b.keyEqual || equal
			b.keys.restrict(t.op, t.value)
		case equal:
			b.equalities = append(b.equalities, equality{t.name, t.value})
		default:
			if b.rangeOf(t.name) == nil {
				b.ranges = append(b.ranges, valueRange{name: t.name})
			}
			b.rangeOf(t.name).restrict(t.op, t.value)
		}
	}
	slices.SortFunc(b.equalities, compareEqualities)
	b.equalities = slices.CompactFunc(b.equalities, func(x, y equality) bool { return compareEqualities(x, y) == 0 })
	return ancestor, nil
}

func compareEqualities(x, y equality) int {
	return cmp.Or(cmp.Compare(x.name, y.name), bytes.Compare(x.value, y.value))
}
