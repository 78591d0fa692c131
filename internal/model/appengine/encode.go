package appengine

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/protowire"

	pf "github.com/kindred-db/kindred/internal/base/protofield"
)

// Append appends entity to b as an EntityProto. Equal entities give equal bytes.
//
// EntityProto has one field for both a value's type and its meaning. Where a
// meaning would make the value read back as another type, the type is kept.
func Append(b []byte, entity *pb.Entity) ([]byte, error) { return appendEntity(b, entity, 0) }

func appendEntity(b []byte, entity *pb.Entity, depth int) ([]byte, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	type named struct {
		name  string
		value *pb.Value
	}
	properties := make([]named, 0, 16)
	for name, value := range entity.GetProperties() {
		properties = append(properties, named{name, value})
	}
	slices.SortFunc(properties, func(x, y named) int { return strings.Compare(x.name, y.name) })

	b = appendKey(b, entityKey, entity.GetKey())
	// Fields go in number order, except that an array stays in one run, so that
	// its order survives when only some of its elements are indexed.
	for _, unindexed := range []bool{false, true} {
		for _, p := range properties {
			values, multiple := elements(p.value)
			if !multiple {
				values = []*pb.Value{p.value}
			}
			if values[0].GetExcludeFromIndexes() != unindexed {
				continue
			}
			for _, v := range values {
				var err error
				if b, err = appendProperty(b, p.name, v, multiple, depth); err != nil {
					return nil, fmt.Errorf("property %.100q: %w", p.name, err)
				}
			}
		}
	}
	path := entity.GetKey().GetPath()
	return appendPath(b, entityGroup, path[:min(1, len(path))]), nil
}

// elements returns v's elements if each is stored as a Property of its own.
func elements(v *pb.Value) ([]*pb.Value, bool) {
	values := v.GetArrayValue().GetValues()
	return values, len(values) > 0 && v.GetMeaning() != meaningVector
}

func appendProperty(b []byte, name string, v *pb.Value, multiple bool, depth int) ([]byte, error) {
	tag := entityIndexed
	if v.GetExcludeFromIndexes() {
		tag = entityUnindexed
	}
	b, property := pf.Begin(b, tag)
	meaning := storedMeaning(v)
	if meaning != 0 {
		b = pf.AppendVarint(b, propertyMeaning, uint64(meaning))
	}
	if meaning == meaningBlob && v.GetMeaning() == meaningZlib {
		b = pf.AppendBytes(b, propertyMeaningURI, zlibURI)
	}
	b = pf.AppendBytes(b, propertyName, name)
	b = pf.AppendVarint(b, propertyMultiple, protowire.EncodeBool(multiple))
	b, value := pf.Begin(b, propertyValue)
	b, err := appendValue(b, v, depth)
	if err != nil {
		return nil, err
	}
	return property.End(value.End(b)), nil
}

// storedMeaning returns the meaning under which v reads back as the same type.
func storedMeaning(v *pb.Value) int32 {
	meaning := v.GetMeaning()
	selectsType := meaning == meaningBlob || meaning == meaningByteString || meaning == meaningEntity
	switch v.GetValueType().(type) {
	case *pb.Value_NullValue:
		return 0
	case *pb.Value_TimestampValue:
		return meaningTimestamp
	case *pb.Value_StringValue:
		if selectsType {
			return 0
		}
	case *pb.Value_BlobValue:
		switch {
		case meaning == meaningZlib:
			return meaningBlob
		case meaning == meaningByteString || !v.ExcludeFromIndexes:
			return meaningByteString
		}
		return meaningBlob
	case *pb.Value_GeoPointValue:
		switch meaning {
		case 0:
			return meaningPoint
		case meaningBarePoint:
			return 0
		}
	case *pb.Value_EntityValue:
		if isUser(v) {
			return 0
		}
		return meaningEntity
	case *pb.Value_ArrayValue:
		if meaning == meaningVector {
			return meaningEntity
		}
		return meaningEmptyArray
	}
	return meaning
}

func appendValue(b []byte, v *pb.Value, depth int) ([]byte, error) {
	switch t := v.GetValueType().(type) {
	case *pb.Value_NullValue:
		return b, nil
	case *pb.Value_BooleanValue:
		return pf.AppendVarint(b, valueBoolean, protowire.EncodeBool(t.BooleanValue)), nil
	case *pb.Value_IntegerValue:
		return pf.AppendVarint(b, valueInteger, uint64(t.IntegerValue)), nil
	case *pb.Value_TimestampValue:
		return pf.AppendVarint(b, valueInteger, uint64(t.TimestampValue.AsTime().UnixMicro())), nil
	case *pb.Value_DoubleValue:
		return pf.AppendFixed64(b, valueDouble, math.Float64bits(t.DoubleValue)), nil
	case *pb.Value_StringValue:
		return pf.AppendBytes(b, valueBytes, t.StringValue), nil
	case *pb.Value_BlobValue:
		return pf.AppendBytes(b, valueBytes, t.BlobValue), nil
	case *pb.Value_KeyValue:
		return appendKey(b, valueKey, t.KeyValue), nil
	case *pb.Value_GeoPointValue:
		b, group := pf.Begin(b, valuePoint)
		b = pf.AppendFixed64(b, pointLatitude, math.Float64bits(t.GeoPointValue.GetLatitude()))
		b = pf.AppendFixed64(b, pointLongitude, math.Float64bits(t.GeoPointValue.GetLongitude()))
		return group.End(b), nil
	case *pb.Value_EntityValue:
		if isUser(v) {
			return appendUser(b, t.EntityValue), nil
		}
		return appendEmbedded(b, t.EntityValue, depth)
	case *pb.Value_ArrayValue:
		if v.Meaning == meaningVector {
			return appendEmbedded(b, &pb.Entity{Properties: map[string]*pb.Value{vectorProperty: {ValueType: t}}}, depth)
		}
		if len(t.ArrayValue.GetValues()) > 0 {
			return nil, errors.New("an array holds an array")
		}
		return b, nil
	}
	return nil, errors.New("it has no value")
}

func appendEmbedded(b []byte, entity *pb.Entity, depth int) ([]byte, error) {
	b, field := pf.Begin(b, valueBytes)
	b, err := appendEntity(b, entity, depth+1)
	if err != nil {
		return nil, err
	}
	return field.End(b), nil
}

// isUser reports whether v is a legacy user that the user group holds without loss.
func isUser(v *pb.Value) bool {
	user := v.GetEntityValue()
	if v.GetMeaning() != meaningUser || user.GetKey() != nil {
		return false
	}
	held := 0
	for _, field := range userFields {
		if _, ok := user.GetProperties()[field.name].GetValueType().(*pb.Value_StringValue); ok {
			held++
		} else if field.tag <= userAuthDomain {
			return false
		}
	}
	return held == len(user.Properties)
}

func appendUser(b []byte, user *pb.Entity) []byte {
	b, group := pf.Begin(b, valueUser)
	for _, field := range userFields {
		if v, ok := user.Properties[field.name]; ok {
			b = pf.AppendBytes(b, field.tag, v.GetStringValue())
		}
		if field.tag == userAuthDomain {
			b = pf.AppendVarint(b, userGaiaID, 0) // Required, and no longer used.
		}
	}
	return group.End(b)
}
