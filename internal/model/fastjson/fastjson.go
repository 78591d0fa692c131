// Package fastjson writes protobuf's standard JSON straight from the wire form.
//
// Stored entities ride in a response undecoded, as unknown fields. protojson would need
// them decoded first, and the two steps cost several times the rest of a query. Only
// the sorts of field that entities use are written here; other messages go to protojson.
package fastjson

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pf "github.com/kindred-db/kindred/internal/base/protofield"
)

// Marshal returns the JSON of what m would be after a trip through its wire form.
func Marshal(m proto.Message) ([]byte, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	return For(m).Append(make([]byte, 0, 64+2*len(encoded)), encoded)
}

// Type writes the messages of one type.
type Type struct{ schema *message }

// For returns the type of a message.
func For(m proto.Message) Type { return Type{schemaOf(m.ProtoReflect().Descriptor())} }

// Append appends the JSON of a message that is in wire form.
func (t Type) Append(b, encoded []byte) ([]byte, error) { return t.schema.append(b, encoded) }

func (m *message) append(b, encoded []byte) (_ []byte, err error) {
	switch {
	case m.timestamp:
		return appendTimestamp(b, encoded)
	case m.fields == nil:
		return m.appendDecoded(b, encoded)
	}
	b = append(b, '{')
	var last *field
	var seen uint64
	s := pf.Scan(encoded)
	for s.Next() {
		number, wireType := protowire.DecodeTag(uint64(s.Tag))
		if int(number) >= len(m.fields) || m.fields[number] == nil || m.fields[number].wireType != wireType {
			continue
		}
		switch f := m.fields[number]; {
		case f == last && f.end != "":
			b = append(b, ',')
		case seen&f.bit != 0:
			// No encoder does this, and JSON cannot say it.
			return nil, fmt.Errorf("field %d of %s comes twice", number, m.descriptor.FullName())
		default:
			if last != nil {
				b = append(append(b, last.end...), ',')
			}
			b, last, seen = append(b, f.label...), f, seen|f.bit
		}
		if b, err = last.append(b, s.Uint, s.Data); err != nil {
			return nil, err
		}
	}
	if last != nil {
		b = append(b, last.end...)
	}
	return append(b, '}'), s.Err()
}

func (m *message) appendDecoded(b, encoded []byte) ([]byte, error) {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(m.descriptor.FullName())
	if err != nil {
		return nil, err
	}
	decoded := kind.New().Interface()
	if err := proto.Unmarshal(encoded, decoded); err != nil {
		return nil, err
	}
	text, err := protojson.Marshal(decoded)
	return append(b, text...), err
}

func (f *field) append(b []byte, number uint64, data []byte) ([]byte, error) {
	switch f.kind {
	case protoreflect.MessageKind:
		if f.isMap {
			return f.appendEntry(b, data)
		}
		return f.message.append(b, data)
	case protoreflect.StringKind:
		return appendString(b, data)
	case protoreflect.BytesKind:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), data), '"'), nil
	case protoreflect.BoolKind:
		return strconv.AppendBool(b, number != 0), nil
	case protoreflect.Int64Kind:
		return append(strconv.AppendInt(append(b, '"'), int64(number), 10), '"'), nil
	case protoreflect.DoubleKind:
		return appendDouble(b, math.Float64frombits(number)), nil
	case protoreflect.EnumKind:
		if f.enum.FullName() == nullName {
			return append(b, "null"...), nil
		}
		if value := f.enum.Values().ByNumber(protoreflect.EnumNumber(number)); value != nil {
			return strconv.AppendQuote(b, string(value.Name())), nil
		}
	}
	// An int32, or an enum's value that has no name.
	return strconv.AppendInt(b, int64(int32(number)), 10), nil
}

func (f *field) appendEntry(b, entry []byte) ([]byte, error) {
	var key, value []byte
	s := pf.Scan(entry)
	for s.Next() {
		switch s.Tag {
		case 1<<3 | pf.Bytes:
			key = s.Data
		case 2<<3 | pf.Bytes:
			value = s.Data
		}
	}
	b, err := appendString(b, key)
	s.Fail(err)
	if s.Err() != nil {
		return nil, s.Err()
	}
	return f.message.append(append(b, ':'), value)
}

func appendString(b, text []byte) ([]byte, error) {
	for _, c := range text {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, err := json.Marshal(string(text))
			return append(b, quoted...), err
		}
	}
	return append(append(append(b, '"'), text...), '"'), nil
}

func appendDouble(b []byte, x float64) []byte {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return append(b, `"NaN"`...)
	case math.IsInf(x, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(x, -1):
		return append(b, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(b, x, 'e', -1, 64)
	}
	return strconv.AppendFloat(b, x, 'f', -1, 64)
}

// appendTimestamp gives the fraction no digits, or three, six or nine.
func appendTimestamp(b, encoded []byte) ([]byte, error) {
	var seconds, nanos int64
	s := pf.Scan(encoded)
	for s.Next() {
		switch s.Tag {
		case 1<<3 | pf.Varint:
			seconds = int64(s.Uint)
		case 2<<3 | pf.Varint:
			nanos = int64(s.Uint)
		}
	}
	t := time.Unix(seconds, 0).UTC()
	if year := t.Year(); year < 1 || year > 9999 || nanos < 0 || nanos >= 1e9 {
		return nil, fmt.Errorf("a timestamp of %d s and %d ns is out of range", seconds, nanos)
	}
	// This layout has a fast path in package time. Its Z makes way for the fraction.
	b = t.AppendFormat(append(b, '"'), time.RFC3339)
	b = b[:len(b)-1]
	if nanos != 0 {
		// The leading 1 keeps the zeros after it, and then becomes the point.
		fraction, point := 1e9+nanos, len(b)
		for fraction%1000 == 0 {
			fraction /= 1000
		}
		b = strconv.AppendInt(b, fraction, 10)
		b[point] = '.'
	}
	return append(b, 'Z', '"'), s.Err()
}
