package index

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/model/entity"
)

// The first byte of an encoded value, in Datastore's order of types. Integers,
// and timestamps with them, take the tags of entity.AppendInt.
const (
	tagNull  = 0x08
	tagFalse = entity.MaxIntTag + iota
	tagTrue
	tagText
	tagDouble
	tagPoint
	tagUser
	tagKey
)

// Representation is a type as the __property__ kind names it.
type Representation struct {
	Name string
	// LastTag is the greatest first byte of its encoded values.
	LastTag byte
}

// Representations lists every type, in the order of their values.
var Representations = []Representation{
	{"NULL", tagNull},
	{"INT64", entity.MaxIntTag},
	{"BOOLEAN", tagTrue},
	{"STRING", tagText},
	{"DOUBLE", tagDouble},
	{"POINT", tagPoint},
	{"USER", tagUser},
	{"REFERENCE", tagKey},
}

// EncodeValue returns the index form of a valid value that is neither an array nor an ordinary entity.
func EncodeValue(v *pb.Value) ([]byte, error) {
	raw, err := proto.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encode value: %w", err)
	}
	var p parser
	return p.appendScalar(make([]byte, 0, len(raw)+16), p.value(raw)), p.err()
}

// AppendDouble appends the encoding of a double. NaN sorts last.
func AppendDouble(b []byte, d float64) []byte { return appendDouble(append(b, tagDouble), d) }

// EncodeText returns the index form of a string or blob.
func EncodeText(text []byte) []byte { return entity.AppendText([]byte{tagText}, text) }

// appendDouble puts NaN last, and makes the two zeros one.
func appendDouble(b []byte, d float64) []byte {
	bits := math.Float64bits(d)
	switch {
	case math.IsNaN(d):
		bits = math.MaxUint64
	case d < 0:
		bits = ^bits
	default:
		bits |= 1 << 63
	}
	return binary.BigEndian.AppendUint64(b, bits)
}

func readDouble(b []byte) float64 {
	bits := binary.BigEndian.Uint64(b)
	switch {
	case bits == math.MaxUint64:
		return math.NaN()
	case bits>>63 == 0:
		return math.Float64frombits(^bits)
	}
	return math.Float64frombits(bits &^ (1 << 63))
}

func valueLen(b []byte, flip byte) int {
	if len(b) == 0 {
		return -1
	}
	n := -1
	switch tag := b[0] ^ flip; tag {
	case tagNull, tagFalse, tagTrue:
		n = 1
	case tagDouble:
		n = 9
	case tagPoint:
		n = 17
	case tagText:
		n = extend(b, 1, flip, entity.TextLen)
	case tagUser:
		n = extend(b, extend(b, 1, flip, entity.TextLen), flip, entity.TextLen)
	case tagKey:
		n = extend(b, extend(b, 1, flip, entity.PrefixLen), flip, pathLen)
	default:
		if tag >= entity.MinIntTag && tag <= entity.MaxIntTag {
			n = entity.IntLen(tag)
		}
	}
	if n > len(b) {
		return -1
	}
	return n
}

// extend adds to n the length of the part at b[n:]. It passes on a -1 from either.
func extend(b []byte, n int, flip byte, partLen func([]byte, byte) int) int {
	if n < 0 {
		return -1
	}
	part := partLen(b[n:], flip)
	if part < 0 {
		return -1
	}
	return n + part
}

// Integer returns the number in an encoded integer or timestamp.
func Integer(value []byte) (int64, bool) {
	if value[0] < entity.MinIntTag || value[0] > entity.MaxIntTag {
		return 0, false
	}
	n, _ := entity.CutInt(string(value))
	return n, true
}

// Double returns the number in an encoded double.
func Double(value []byte) (float64, bool) {
	if value[0] != tagDouble {
		return 0, false
	}
	return readDouble(value[1:]), true
}

// Project decodes a well-formed value as a projection returns it.
func Project(value []byte) *pb.Value {
	v := &pb.Value{Meaning: entity.MeaningProjected}
	tag, body := value[0], value[1:]
	switch tag {
	case tagNull:
		v.ValueType = &pb.Value_NullValue{}
	case tagFalse, tagTrue:
		v.ValueType = &pb.Value_BooleanValue{BooleanValue: tag == tagTrue}
	case tagText:
		if text, _ := entity.CutText(string(body)); utf8.ValidString(text) {
			v.ValueType = &pb.Value_StringValue{StringValue: text}
		} else {
			v.ValueType = &pb.Value_BlobValue{BlobValue: []byte(text)}
		}
	case tagDouble:
		v.ValueType = &pb.Value_DoubleValue{DoubleValue: readDouble(body)}
	case tagPoint:
		v.ValueType = &pb.Value_GeoPointValue{GeoPointValue: &latlng.LatLng{Latitude: readDouble(body), Longitude: readDouble(body[8:])}}
	case tagUser:
		// Only its own meaning tells a client that this entity is a user.
		v.Meaning, v.ValueType = entity.MeaningUser, &pb.Value_EntityValue{EntityValue: projectUser(string(body))}
	case tagKey:
		v.ValueType = &pb.Value_KeyValue{KeyValue: entity.Key(body[:len(body)-1]).Proto()}
	default:
		n, _ := Integer(value)
		v.ValueType = &pb.Value_IntegerValue{IntegerValue: n}
	}
	return v
}

var userFields = [...]string{"email", "auth_domain"}

func projectUser(body string) *pb.Entity {
	user := &pb.Entity{Properties: map[string]*pb.Value{}}
	for _, name := range userFields {
		var text string
		text, body = entity.CutText(body)
		user.Properties[name] = &pb.Value{ValueType: &pb.Value_StringValue{StringValue: text}, ExcludeFromIndexes: true}
	}
	return user
}
