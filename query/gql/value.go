package gql

import (
	"strconv"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
)

// startsValue reports whether a value starts that many tokens ahead.
func (p *parser) startsValue(ahead int) bool {
	switch t := p.peek(ahead); t.kind {
	case tokenString, tokenInteger, tokenDouble, tokenBinding:
		return true
	case tokenKeyword:
		return t.word == "TRUE" || t.word == "FALSE" || t.word == "NULL"
	case tokenName:
		_, known := constructors[t.word]
		return (known || t.word == "KEY" || t.word == "ARRAY") && p.peek(ahead+1).word == "("
	default:
		return false
	}
}

// value parses a value. It returns nil only once the parser has failed.
func (p *parser) value() *pb.Value {
	start := p.peek(0)
	switch {
	case !p.startsValue(0):
		p.unexpected("a value")
		return nil
	case start.kind == tokenBinding:
		value := p.binding().GetValue()
		if value == nil {
			p.fail(start, "expected a value, but %.40s holds none", start.source)
		}
		return value
	case p.skip("ARRAY"):
		return p.array()
	case p.skip("KEY"):
		var key *pb.Key
		p.parenthesized(func() { key = p.key() })
		return &pb.Value{ValueType: &pb.Value_KeyValue{KeyValue: key}}
	case start.kind == tokenName:
		return p.construct(constructors[p.take().word], start)
	default:
		return p.literal()
	}
}

func (p *parser) literal() *pb.Value {
	t := p.peek(0)
	if !p.request.GetAllowLiterals() {
		p.fail(t, "Disallowed literal: %.40s; bind it, or set allow_literals", t.source)
		return nil
	}
	if t.kind == tokenInteger {
		return p.integer()
	}
	p.take()
	switch {
	case t.kind == tokenString:
		return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: t.text}}
	case t.kind == tokenDouble:
		f, err := strconv.ParseFloat(t.source, 64)
		if err != nil {
			p.wrong(t, "a number that fits a double")
		}
		return &pb.Value{ValueType: &pb.Value_DoubleValue{DoubleValue: f}}
	case t.word == "NULL":
		return nullValue()
	default:
		return &pb.Value{ValueType: &pb.Value_BooleanValue{BooleanValue: t.word == "TRUE"}}
	}
}

func (p *parser) integer() *pb.Value {
	t := p.take()
	n, err := strconv.ParseInt(t.source, 10, 64)
	if err != nil {
		p.wrong(t, "an integer that fits 64 bits")
	}
	return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: n}}
}

// values parses a list of values in parentheses.
func (p *parser) values() (values []*pb.Value) {
	p.parenthesized(func() {
		p.list(func() { values = append(values, p.value()) })
	})
	return values
}

func (p *parser) array() *pb.Value {
	return &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: p.values()}}}
}

func (p *parser) construct(c constructor, start token) *pb.Value {
	args := p.values()
	if p.err != nil {
		return nil
	}
	value := c.build(args)
	if value == nil {
		p.fail(start, "expected %s", c.usage)
	}
	return value
}

// binding takes a binding site and returns a copy of what is bound to it.
func (p *parser) binding() *pb.GqlQueryParameter {
	site := p.take()
	parameter, bound := p.request.GetNamedBindings()[site.text]
	if n, err := strconv.Atoi(site.text); err == nil && 1 <= n && n <= len(p.positionUsed) {
		parameter, bound = p.request.GetPositionalBindings()[n-1], true
		p.positionUsed[n-1] = true
	}
	if !bound {
		p.fail(site, "nothing is bound to %.40s", site.source)
		return nil
	}
	p.boundBytes += proto.Size(parameter)
	if p.boundBytes > maxBoundBytes {
		p.fail(site, "the bindings used add up to more than %d bytes", maxBoundBytes)
		return nil
	}
	return proto.CloneOf(parameter)
}

func nullValue() *pb.Value { return &pb.Value{ValueType: &pb.Value_NullValue{}} }

func isInteger(v *pb.Value) bool {
	_, ok := v.GetValueType().(*pb.Value_IntegerValue)
	return ok
}

func isString(v *pb.Value) bool {
	_, ok := v.GetValueType().(*pb.Value_StringValue)
	return ok
}
