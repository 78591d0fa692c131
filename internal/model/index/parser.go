package index

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kindred-db/kindred/internal/model/entity"
)

// tag is a field's number and wire type together, so that a stray field of another type matches nothing.
type tag uint64

const (
	varint  = tag(protowire.VarintType)
	fixed64 = tag(protowire.Fixed64Type)
	framed  = tag(protowire.BytesType)
)

// The fields of google.datastore.v1's messages.
const (
	entityKey      = 1<<3 | framed
	entityProperty = 3<<3 | framed
	propertyName   = 1<<3 | framed
	propertyValue  = 2<<3 | framed

	valueBoolean   = 1<<3 | varint
	valueInteger   = 2<<3 | varint
	valueDouble    = 3<<3 | fixed64
	valueKey       = 5<<3 | framed
	valueEntity    = 6<<3 | framed
	valuePoint     = 8<<3 | framed
	valueArray     = 9<<3 | framed
	valueTimestamp = 10<<3 | framed
	valueNull      = 11<<3 | varint
	valueMeaning   = 14<<3 | varint
	valueString    = 17<<3 | framed
	valueBlob      = 18<<3 | framed
	valueExcluded  = 19<<3 | varint

	arrayElement     = 1<<3 | framed
	timestampSeconds = 1<<3 | varint
	timestampNanos   = 2<<3 | varint
	pointLatitude    = 1<<3 | fixed64
	pointLongitude   = 2<<3 | fixed64

	keyPartition       = 1<<3 | framed
	keyElement         = 2<<3 | framed
	partitionProject   = 2<<3 | framed
	partitionDatabase  = 3<<3 | framed
	partitionNamespace = 4<<3 | framed
	elementKind        = 1<<3 | framed
	elementID          = 2<<3 | varint
	elementName        = 3<<3 | framed
)

var errMalformed = errors.New("stored properties are malformed")

// parser reads protobuf's wire form in place. It notes damage and reads on, so a caller checks once.
type parser struct{ failed bool }

type field struct {
	tag    tag
	number uint64
	bytes  []byte
}

func (p *parser) err() error {
	if p.failed {
		return errMalformed
	}
	return nil
}

// next takes the first field off message.
func (p *parser) next(message *[]byte) (f field) {
	b := *message
	t, n := protowire.ConsumeVarint(b)
	if n > 0 {
		f.tag, b = tag(t), b[n:]
		switch f.tag & 7 {
		case varint:
			f.number, n = protowire.ConsumeVarint(b)
		case fixed64:
			f.number, n = protowire.ConsumeFixed64(b)
		case framed:
			f.bytes, n = protowire.ConsumeBytes(b)
		default:
			number, wireType := protowire.DecodeTag(t)
			n = protowire.ConsumeFieldValue(number, wireType, b)
		}
	}
	if n < 0 {
		p.failed, *message = true, nil
		return field{}
	}
	*message = b[n:]
	return f
}

// find returns a message's field, or its default.
func (p *parser) find(message []byte, t tag) field {
	for len(message) > 0 {
		if f := p.next(&message); f.tag == t {
			return f
		}
	}
	return field{}
}

// wireValue is a pb.Value whose content is still in wire form.
type wireValue struct {
	field
	meaning  uint64
	excluded bool
}

func (p *parser) value(message []byte) (v wireValue) {
	for len(message) > 0 {
		switch f := p.next(&message); f.tag {
		case valueMeaning:
			v.meaning = f.number
		case valueExcluded:
			v.excluded = f.number != 0
		case valueNull, valueBoolean, valueInteger, valueDouble, valueTimestamp, valueString, valueBlob, valuePoint, valueKey, valueEntity, valueArray:
			v.field = f
		}
	}
	return v
}

// property leaves the value undecoded.
func (p *parser) property(message []byte) (name, value []byte) {
	for len(message) > 0 {
		switch f := p.next(&message); f.tag {
		case propertyName:
			name = f.bytes
		case propertyValue:
			value = f.bytes
		}
	}
	return name, value
}

// appendScalar appends the index form of v. An entity here is a user, and an array is an empty one.
func (p *parser) appendScalar(b []byte, v wireValue) []byte {
	switch v.tag {
	case valueInteger:
		return entity.AppendInt(b, int64(v.number))
	case valueTimestamp:
		return entity.AppendInt(b, p.microseconds(v.bytes))
	case valueBoolean:
		return append(b, tagFalse+byte(min(v.number, 1)))
	case valueString, valueBlob:
		return entity.AppendText(append(b, tagText), v.bytes)
	case valueDouble:
		return AppendDouble(b, math.Float64frombits(v.number))
	case valuePoint:
		b = appendDouble(append(b, tagPoint), math.Float64frombits(p.find(v.bytes, pointLatitude).number))
		return appendDouble(b, math.Float64frombits(p.find(v.bytes, pointLongitude).number))
	case valueEntity:
		return p.appendUser(append(b, tagUser), v.bytes)
	case valueKey:
		return p.appendKey(append(b, tagKey), v.bytes)
	}
	return append(b, tagNull)
}

func (p *parser) microseconds(timestamp []byte) int64 {
	return int64(p.find(timestamp, timestampSeconds).number*1e6 + p.find(timestamp, timestampNanos).number/1e3)
}

func (p *parser) appendUser(b, user []byte) []byte {
	for _, wanted := range userFields {
		var text []byte
		for rest := user; len(rest) > 0; {
			if f := p.next(&rest); f.tag == entityProperty {
				if name, v := p.property(f.bytes); string(name) == wanted {
					text = p.value(v).bytes
				}
			}
		}
		b = entity.AppendText(b, text)
	}
	return b
}

func (p *parser) appendKey(b, key []byte) []byte {
	partition := p.find(key, keyPartition).bytes
	for _, t := range [...]tag{partitionProject, partitionDatabase, partitionNamespace} {
		b = entity.AppendText(b, p.find(partition, t).bytes)
	}
	for len(key) > 0 {
		if f := p.next(&key); f.tag == keyElement {
			b = entity.AppendElement(b, p.find(f.bytes, elementKind).bytes, int64(p.find(f.bytes, elementID).number), p.find(f.bytes, elementName).bytes)
		}
	}
	return append(b, 0)
}
