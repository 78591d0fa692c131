package query

import (
	"bytes"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/index"
)

// past starts no column, so whole columns followed by it sort just after every position that starts with them.
const past = 0xff

func after(columns []byte) []byte { return append(slices.Clip(columns), past) }

// gap is the place just below or just above an encoded value. With no value it is the end of the order.
type gap struct {
	value []byte
	above bool
}

func (g gap) compare(other gap) int {
	switch order := bytes.Compare(g.value, other.value); {
	case order != 0 || g.above == other.above:
		return order
	case g.above:
		return 1
	}
	return -1
}

// append appends the gap as a bound on a column with the given flip.
func (g gap) append(b []byte, flip byte) []byte {
	b = index.AppendFlipped(b, g.value, flip)
	if g.above == (flip == 0) {
		b = append(b, past)
	}
	return b
}

// valueRange is what a branch's inequalities on one property leave.
type valueRange struct {
	name      string
	low, high gap
	excluded  [][]byte
}

func (r *valueRange) raise(low gap) {
	if r.low.value == nil || low.compare(r.low) > 0 {
		r.low = low
	}
}

func (r *valueRange) lower(high gap) {
	if r.high.value == nil || high.compare(r.high) < 0 {
		r.high = high
	}
}

func (r *valueRange) restrict(op pb.PropertyFilter_Operator, value []byte) {
	switch op {
	case pb.PropertyFilter_NOT_EQUAL, pb.PropertyFilter_NOT_IN:
		r.excluded = append(r.excluded, value)
	case pb.PropertyFilter_GREATER_THAN, pb.PropertyFilter_GREATER_THAN_OR_EQUAL:
		r.raise(gap{value, op == pb.PropertyFilter_GREATER_THAN})
	case pb.PropertyFilter_LESS_THAN, pb.PropertyFilter_LESS_THAN_OR_EQUAL:
		r.lower(gap{value, op == pb.PropertyFilter_LESS_THAN_OR_EQUAL})
	default:
		r.raise(gap{value, false})
		r.lower(gap{value, true})
	}
}

func (r *valueRange) empty() bool {
	return r.low.value != nil && r.high.value != nil && r.low.compare(r.high) >= 0
}

func (r *valueRange) contains(value []byte) bool {
	return (r.low.value == nil || r.low.compare(gap{value, false}) <= 0) &&
		(r.high.value == nil || r.high.compare(gap{value, true}) >= 0) &&
		!slices.ContainsFunc(r.excluded, func(x []byte) bool { return bytes.Equal(x, value) })
}

// bounds returns the keys [lower, upper) of the rows that have prefix and then a
// column, with the given flip, between r's ends. A nil range has no ends.
func (r *valueRange) bounds(prefix []byte, flip byte) (lower, upper []byte) {
	lower, upper = slices.Clip(prefix), after(prefix)
	if r == nil {
		return lower, upper
	}
	first, last := r.low, r.high
	if flip != 0 {
		first, last = last, first
	}
	if first.value != nil {
		lower = first.append(lower, flip)
	}
	if last.value != nil {
		upper = last.append(upper[:len(prefix)], flip)
	}
	return lower, upper
}
