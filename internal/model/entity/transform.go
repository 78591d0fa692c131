package entity

import (
	"cmp"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

const maxTransforms = 500

func numericOperand(t *pb.PropertyTransform) *pb.Value {
	return cmp.Or(t.GetIncrement(), t.GetMaximum(), t.GetMinimum())
}

func arrayOperand(t *pb.PropertyTransform) *pb.ArrayValue {
	return cmp.Or(t.GetAppendMissingElements(), t.GetRemoveAllFromArray())
}

func countTransforms(ts []*pb.PropertyTransform) (count int) {
	for _, t := range ts {
		count += max(1, len(arrayOperand(t).GetValues()))
	}
	return count
}

func (p Partition) checkTransform(t *pb.PropertyTransform) error {
	path, err := parsePath(t.GetProperty())
	if err != nil {
		return err
	}
	c, at := checker{partition: p}, place{name: t.Property, depth: len(path) - 1}
	switch {
	case t.GetSetToServerValue() == pb.PropertyTransform_REQUEST_TIME:
		return nil
	case arrayOperand(t) != nil:
		return c.value(arrayValue(arrayOperand(t).Values), at)
	case isNumber(numericOperand(t)):
		return c.value(numericOperand(t), at)
	}
	return dberr.Invalidf("The transform of %q needs REQUEST_TIME, an integer or double operand, or an array.", t.Property)
}

func applyTransforms(e *pb.Entity, ts []*pb.PropertyTransform, requestTime int64) ([]*pb.Value, error) {
	var results []*pb.Value
	var arrays arrayEditor
	for _, t := range ts {
		path, err := parsePath(t.Property)
		if err != nil {
			return nil, err
		}
		holder, name := descend(e, path[:len(path)-1]), path[len(path)-1]
		old := holder.Properties[name]
		var stored, result *pb.Value
		switch {
		case arrayOperand(t) != nil:
			stored, result = arrays.transform(old, t), &pb.Value{ValueType: &pb.Value_NullValue{}}
		case numericOperand(t) != nil:
			stored = transformNumber(old, t)
		default:
			stored = &pb.Value{
				ValueType:          &pb.Value_TimestampValue{TimestampValue: Timestamp(requestTime - requestTime%1000)},
				ExcludeFromIndexes: old.GetExcludeFromIndexes(),
			}
		}
		if result == nil {
			result = &pb.Value{ValueType: stored.ValueType}
		}
		setProperty(holder, name, stored)
		results = append(results, result)
	}
	return results, nil
}

// descend returns the embedded entity at path, putting one in place of whatever else is there.
func descend(e *pb.Entity, path []string) *pb.Entity {
	for _, name := range path {
		inner := e.Properties[name].GetEntityValue()
		if inner == nil {
			inner = new(pb.Entity)
			setProperty(e, name, &pb.Value{ValueType: &pb.Value_EntityValue{EntityValue: inner}})
		}
		e = inner
	}
	return e
}

func isInteger(v *pb.Value) bool {
	_, ok := v.GetValueType().(*pb.Value_IntegerValue)
	return ok
}

func isNumber(v *pb.Value) bool {
	_, isDouble := v.GetValueType().(*pb.Value_DoubleValue)
	return isDouble || isInteger(v)
}

func asDouble(v *pb.Value) float64 {
	if isInteger(v) {
		return float64(v.GetIntegerValue())
	}
	return v.GetDoubleValue()
}

// exact returns a number that is not NaN, without rounding large integers.
func exact(v *pb.Value) *big.Float {
	if isInteger(v) {
		return new(big.Float).SetInt64(v.GetIntegerValue())
	}
	return big.NewFloat(v.GetDoubleValue())
}

func transformNumber(old *pb.Value, t *pb.PropertyTransform) *pb.Value {
	operand := numericOperand(t)
	if !isNumber(old) {
		return operand
	}
	next := &pb.Value{ValueType: operand.ValueType, ExcludeFromIndexes: old.ExcludeFromIndexes || operand.ExcludeFromIndexes}
	switch {
	case t.GetIncrement() != nil && isInteger(old) && isInteger(operand):
		next.ValueType = &pb.Value_IntegerValue{IntegerValue: saturatingAdd(old.GetIntegerValue(), operand.GetIntegerValue())}
	case t.GetIncrement() != nil:
		sum := asDouble(old) + asDouble(operand)
		if math.IsNaN(sum) {
			sum = math.NaN() // Processors differ in the bits of the NaN that they make, and replicas must not.
		}
		next.ValueType = &pb.Value_DoubleValue{DoubleValue: sum}
	case math.IsNaN(asDouble(old)):
		return old
	case math.IsNaN(asDouble(operand)):
	default:
		if order := exact(operand).Cmp(exact(old)); order == 0 || order > 0 != (t.GetMaximum() != nil) {
			return old
		}
	}
	return next
}

func saturatingAdd(a, b int64) int64 {
	switch sum := a + b; {
	case b > 0 && sum < a:
		return math.MaxInt64
	case b < 0 && sum > a:
		return math.MinInt64
	default:
		return sum
	}
}

func arrayValue(elements []*pb.Value) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: elements}}}
}

// arrayEditor remembers each element's identity, since hundreds of transforms may edit one long array.
type arrayEditor struct{ identities map[*pb.Value]string }

func (a *arrayEditor) identity(v *pb.Value) string {
	id, known := a.identities[v]
	if !known {
		if a.identities == nil {
			a.identities = map[*pb.Value]string{}
		}
		id = string(appendIdentity(nil, v))
		a.identities[v] = id
	}
	return id
}

func (a *arrayEditor) transform(old *pb.Value, t *pb.PropertyTransform) *pb.Value {
	elements, operands := old.GetArrayValue().GetValues(), arrayOperand(t).Values
	present := make(map[string]bool, len(operands))
	for _, v := range operands {
		present[a.identity(v)] = false
	}
	given := func(v *pb.Value) bool {
		_, ok := present[a.identity(v)]
		return ok
	}
	if t.GetRemoveAllFromArray() != nil {
		return arrayValue(slices.DeleteFunc(elements, given))
	}
	for _, v := range elements {
		if given(v) {
			present[a.identity(v)] = true
		}
	}
	for _, v := range operands {
		if !present[a.identity(v)] {
			present[a.identity(v)] = true
			elements = append(elements, v)
		}
	}
	return arrayValue(elements)
}

// appendIdentity appends bytes that two values share exactly when array transforms take them as equal.
func appendIdentity(b []byte, v *pb.Value) []byte {
	switch t := v.ValueType.(type) {
	case *pb.Value_BooleanValue:
		return strconv.AppendBool(append(b, 'b'), t.BooleanValue)
	case *pb.Value_IntegerValue:
		return AppendInt(append(b, 'i'), t.IntegerValue)
	case *pb.Value_DoubleValue:
		return appendDoubleIdentity(b, t.DoubleValue)
	case *pb.Value_TimestampValue:
		return AppendInt(append(b, 't'), Micros(t.TimestampValue))
	case *pb.Value_StringValue:
		return AppendText(append(b, 's'), t.StringValue)
	case *pb.Value_BlobValue:
		return AppendText(append(b, 'x'), t.BlobValue)
	case *pb.Value_KeyValue:
		return AppendText(append(b, 'k'), EncodeKey(t.KeyValue))
	case *pb.Value_GeoPointValue:
		return appendDoubleIdentity(appendDoubleIdentity(append(b, 'g'), t.GeoPointValue.GetLatitude()), t.GeoPointValue.GetLongitude())
	case *pb.Value_ArrayValue:
		b = append(b, '[')
		for _, element := range t.ArrayValue.GetValues() {
			b = appendIdentity(b, element)
		}
		return append(b, ']')
	case *pb.Value_EntityValue:
		b = AppendText(append(b, '{'), EncodeKey(t.EntityValue.GetKey()))
		for _, name := range slices.Sorted(maps.Keys(t.EntityValue.GetProperties())) {
			b = appendIdentity(AppendText(append(b, ':'), name), t.EntityValue.Properties[name])
		}
		return append(b, '}')
	}
	return append(b, 'n')
}

func appendDoubleIdentity(b []byte, d float64) []byte {
	if d == math.Trunc(d) && d >= -(1<<63) && d < 1<<63 {
		return AppendInt(append(b, 'i'), int64(d))
	}
	return append(strconv.AppendFloat(append(b, 'd'), d, 'x', -1, 64), 0)
}
