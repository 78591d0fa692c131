package appengine

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/types/known/timestamppb"

	pf "github.com/kindred-db/kindred/internal/base/protofield"
	"github.com/kindred-db/kindred/internal/model/entity"
)

var errTooDeep = fmt.Errorf("entities are nested more than %d deep", maxDepth)

// Unmarshal decodes an EntityProto. The entity shares no memory with data.
func Unmarshal(data []byte) (*pb.Entity, error) { return decodeEntity(data, 0) }

func decodeEntity(data []byte, depth int) (*pb.Entity, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	entity := &pb.Entity{Properties: map[string]*pb.Value{}}
	s := pf.Scan(data)
	for s.Next() {
		switch s.Tag {
		case entityKey:
			key, err := UnmarshalKey(s.Data)
			s.Fail(err)
			if len(key.Path) > 0 {
				entity.Key = key
			}
		case entityIndexed, entityUnindexed:
			p, err := decodeProperty(s.Data)
			if err != nil {
				return nil, err
			}
			p.unindexed = s.Tag == entityUnindexed
			if err := p.addTo(entity, depth); err != nil {
				return nil, fmt.Errorf("property %.100q: %w", p.name, err)
			}
		}
	}
	return entity, s.Err()
}

// property is one Property message: a value, or one element of an array.
type property struct {
	name, value               []byte
	meaning                   int32
	zlib, multiple, unindexed bool
}

func decodeProperty(data []byte) (property, error) {
	var p property
	s := pf.Scan(data)
	for s.Next() {
		switch s.Tag {
		case propertyMeaning:
			p.meaning = int32(s.Uint)
		case propertyMeaningURI:
			p.zlib = string(s.Data) == zlibURI
		case propertyName:
			p.name = s.Data
		case propertyMultiple:
			p.multiple = s.Uint != 0
		case propertyValue:
			p.value = s.Data
		}
	}
	return p, s.Err()
}

func (p *property) addTo(entity *pb.Entity, depth int) error {
	if !utf8.Valid(p.name) {
		return errors.New("its name is not UTF-8")
	}
	value, err := p.decodeValue(depth)
	if err != nil {
		return err
	}
	// A repeated name adds an element to an array. Otherwise the last wins.
	earlier := entity.Properties[string(p.name)]
	if array := earlier.GetArrayValue(); p.multiple && array != nil && earlier.Meaning != meaningVector {
		array.Values = append(array.Values, value)
		return nil
	}
	if p.multiple {
		value = &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: []*pb.Value{value}}}}
	}
	entity.Properties[string(p.name)] = value
	return nil
}

func (p *property) decodeValue(depth int) (*pb.Value, error) {
	v := &pb.Value{Meaning: p.meaning, ExcludeFromIndexes: p.unindexed}
	s := pf.Scan(p.value)
	for s.Next() {
		if v.ValueType != nil {
			continue
		}
		switch s.Tag {
		case valueInteger:
			setInteger(v, int64(s.Uint))
		case valueBoolean:
			v.ValueType = &pb.Value_BooleanValue{BooleanValue: s.Uint != 0}
		case valueDouble:
			v.ValueType = &pb.Value_DoubleValue{DoubleValue: math.Float64frombits(s.Uint)}
		case valueBytes:
			if p.meaning == meaningEntity {
				s.Fail(setEntity(v, s.Data, depth))
			} else {
				setBytes(v, s.Data, p.zlib)
			}
		case valuePoint:
			s.Fail(setPoint(v, s.Data))
		case valueUser:
			s.Fail(setUser(v, s.Data))
		case valueKey:
			key, err := UnmarshalKey(s.Data)
			s.Fail(err)
			v.ValueType = &pb.Value_KeyValue{KeyValue: key}
		}
	}
	switch {
	case v.ValueType != nil:
		entity.DropUnfitMeaning(v)
	case p.meaning == meaningEmptyArray:
		v = &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{}}}
	default:
		v.Meaning, v.ValueType = 0, &pb.Value_NullValue{}
	}
	return v, s.Err()
}

func setInteger(v *pb.Value, n int64) {
	if v.Meaning != meaningTimestamp || n < minTimestampMicros || n > maxTimestampMicros {
		v.ValueType = &pb.Value_IntegerValue{IntegerValue: n}
		return
	}
	v.Meaning = 0
	v.ValueType = &pb.Value_TimestampValue{TimestampValue: timestamppb.New(time.UnixMicro(n))}
}

func setBytes(v *pb.Value, data []byte, zlib bool) {
	switch {
	case zlib:
		v.Meaning = meaningZlib
	case v.Meaning == meaningBlob, v.Meaning == meaningByteString && !v.ExcludeFromIndexes:
		v.Meaning = 0
	case v.Meaning == meaningByteString:
	case utf8.Valid(data):
		v.ValueType = &pb.Value_StringValue{StringValue: string(data)}
		return
	default: // App Engine let text hold any bytes.
		v.Meaning = 0
	}
	v.ValueType = &pb.Value_BlobValue{BlobValue: bytes.Clone(data)}
}

func setEntity(v *pb.Value, data []byte, depth int) error {
	entity, err := decodeEntity(data, depth+1)
	if err != nil {
		return err
	}
	if vector := entity.Properties[vectorProperty].GetArrayValue(); vector != nil {
		v.Meaning, v.ValueType = meaningVector, &pb.Value_ArrayValue{ArrayValue: vector}
		return nil
	}
	v.Meaning, v.ValueType = 0, &pb.Value_EntityValue{EntityValue: entity}
	return nil
}

func setPoint(v *pb.Value, group []byte) error {
	point := &latlng.LatLng{}
	s := pf.Scan(group)
	for s.Next() {
		switch s.Tag {
		case pointLatitude:
			point.Latitude = math.Float64frombits(s.Uint)
		case pointLongitude:
			point.Longitude = math.Float64frombits(s.Uint)
		}
	}
	switch v.Meaning {
	case meaningPoint:
		v.Meaning = 0
	case 0:
		v.Meaning = meaningBarePoint
	}
	v.ValueType = &pb.Value_GeoPointValue{GeoPointValue: point}
	return s.Err()
}

func setUser(v *pb.Value, group []byte) error {
	user := &pb.Entity{Properties: map[string]*pb.Value{}}
	s := pf.Scan(group)
	for s.Next() {
		for _, field := range userFields {
			if field.tag == s.Tag {
				text := &pb.Value{ExcludeFromIndexes: true}
				setBytes(text, s.Data, false)
				user.Properties[field.name] = text
			}
		}
	}
	v.Meaning, v.ValueType = meaningUser, &pb.Value_EntityValue{EntityValue: user}
	return s.Err()
}
