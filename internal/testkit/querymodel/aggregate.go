package querymodel

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// Aggregate returns the result of a valid aggregation query in the default namespace. It ignores cursors.
func Aggregate(entities []*pb.Entity, a *pb.AggregationQuery) *pb.AggregationResult {
	property := func(one *pb.AggregationQuery_Aggregation) string {
		return cmp.Or(one.GetSum().GetProperty(), one.GetAvg().GetProperty()).GetName()
	}
	var required []string
	for _, one := range a.Aggregations {
		if one.GetCount() == nil {
			required = append(required, property(one))
		}
	}
	e := newEvaluation(a.GetNestedQuery())
	e.orderBySummed(required)
	rows := e.rows(entities, required)
	result := &pb.AggregationResult{AggregateProperties: map[string]*pb.Value{}}
	unnamed := 0
	for _, one := range a.Aggregations {
		value := Value(len(rows))
		if one.GetCount() == nil {
			value = total(e.numbers(rows, property(one)), one.GetAvg() != nil)
		} else if upTo := one.GetCount().UpTo; upTo != nil {
			value = Value(min(len(rows), int(upTo.Value)))
		}
		if one.Alias == "" {
			unnamed++
		}
		result.AggregateProperties[cmp.Or(one.Alias, fmt.Sprint("property_", unnamed))] = value
	}
	return result
}

// orderBySummed puts the summed properties before a key order that is only implied.
func (e *evaluation) orderBySummed(names []string) {
	asked := slices.ContainsFunc(e.q.Order, func(o *pb.PropertyOrder) bool { return o.Property.Name == keyName }) && len(forcedValues(e.q.Filter, keyName)) == 0
	keyRange := e.column(keyName) == 0 && len(inequalities(e.branches)) > 0
	if len(names) == 0 || len(e.projection) > 0 || asked || keyRange {
		return
	}
	e.orders = e.orders[:len(e.orders)-1]
	for _, name := range append(slices.Sorted(slices.Values(names)), keyName) {
		if e.column(name) < 0 {
			e.orders = append(e.orders, order{name: name})
		}
	}
	if len(e.orders) == 2 && len(e.distinct) == 0 {
		e.projection = names[:1]
	}
}

func (e *evaluation) numbers(rows []row, name string) []*pb.Value {
	var all []*pb.Value
	for _, r := range rows {
		if len(e.projection) > 0 {
			all = append(all, r.values[e.column(name)])
			continue
		}
		var own []*pb.Value
		values := indexed(r.entity)
		for _, c := range e.branches {
			sortable := !slices.ContainsFunc(e.orders, func(o order) bool { return values[o.name] == nil })
			if sortable && c.matches(values) {
				own = append(own, c.counting(name, values[name])...)
			}
		}
		all = append(all, distinctValues(own)...)
	}
	return slices.DeleteFunc(all, func(v *pb.Value) bool { return typeName(v) != "INT64" && typeName(v) != "DOUBLE" })
}

func total(numbers []*pb.Value, average bool) *pb.Value {
	sum, special, whole := new(big.Rat), 0.0, !average
	for _, v := range numbers {
		whole = whole && typeName(v) == "INT64"
		if d := v.GetDoubleValue(); math.IsNaN(d) || math.IsInf(d, 0) {
			special += d
		} else {
			sum.Add(sum, new(big.Rat).SetFloat64(d)).Add(sum, big.NewRat(integer(v), 1))
		}
	}
	switch {
	case special != 0:
		return Value(special)
	case whole && sum.Num().IsInt64():
		return Value(int(sum.Num().Int64()))
	case average && len(numbers) == 0:
		return Value(nil)
	case average:
		sum.Quo(sum, big.NewRat(int64(len(numbers)), 1))
	}
	nearest, _ := sum.Float64()
	return Value(nearest)
}
