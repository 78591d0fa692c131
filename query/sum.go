package query

import (
	"math"
	"math/big"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/index"
)

// exactBits spans every double, from 2^-1074 to 2^1024, with room for 2^64 of them.
const exactBits = 1074 + 1024 + 64

// sum adds without rounding, so that its result does not depend on the order of
// the terms, and therefore not on the plan or on how nodes share the data.
type sum struct {
	terms      int64
	hasDoubles bool
	// The total is integers + exact, unless nonFinite, the sum of infinities and NaNs, is not zero.
	integers    int64
	nonFinite   float64
	exact, term big.Float
}

func (s *sum) add(value []byte) {
	s.terms++
	if n, ok := index.Integer(value); ok {
		s.addInteger(n)
		return
	}
	d, _ := index.Double(value)
	s.hasDoubles = true
	if math.IsInf(d, 0) || math.IsNaN(d) {
		s.nonFinite += d
		return
	}
	s.addExact(s.term.SetPrec(64).SetFloat64(d))
}

func (s *sum) addInteger(n int64) {
	if total := s.integers + n; (total > s.integers) == (n > 0) {
		s.integers = total
		return
	}
	s.addExact(s.term.SetPrec(64).SetInt64(n))
}

func (s *sum) addExact(term *big.Float) { s.exact.SetPrec(exactBits).Add(&s.exact, term) }

func (s *sum) rational() *big.Rat {
	total, _ := s.exact.Rat(nil)
	return total.Add(total, big.NewRat(s.integers, 1))
}

func (s *sum) total() *pb.Value {
	total := s.rational()
	if !s.hasDoubles && total.Num().IsInt64() {
		return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: total.Num().Int64()}}
	}
	return s.round(total)
}

func (s *sum) average() *pb.Value {
	if s.terms == 0 {
		return &pb.Value{ValueType: &pb.Value_NullValue{}}
	}
	total := s.rational()
	return s.round(total.Quo(total, big.NewRat(s.terms, 1)))
}

func (s *sum) round(finite *big.Rat) *pb.Value {
	d := s.nonFinite
	if d == 0 {
		d, _ = finite.Float64()
	}
	return &pb.Value{ValueType: &pb.Value_DoubleValue{DoubleValue: d}}
}

func (s *sum) append(b []byte) []byte {
	b = wire.AppendUint(b, s.terms)
	b = wire.AppendBool(b, s.hasDoubles)
	b = wire.AppendUint(b, s.integers)
	b = wire.AppendUint(b, math.Float64bits(s.nonFinite))
	b = wire.AppendBytes(b, s.exact.Text('p', 0))
	return b
}

// merge adds a sum that append wrote.
func (s *sum) merge(r *wire.Reader) {
	s.terms += r.Int()
	s.hasDoubles = r.Bool() || s.hasDoubles
	s.addInteger(r.Int())
	s.nonFinite += math.Float64frombits(r.Uint())
	if exact, ok := s.term.SetPrec(exactBits).SetString(r.Text()); ok && !exact.IsInf() {
		s.addExact(exact)
	} else {
		r.Fail()
	}
}
