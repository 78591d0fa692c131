package gql

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// ParseValue reads one literal. Keys take from partition whatever they do not name. Every error is a fault.Invalid.
func ParseValue(text string, partition *pb.PartitionId) (*pb.Value, error) {
	p := newParser(&pb.GqlQuery{QueryString: text, AllowLiterals: true}, partition)
	p.negativeIDs = true
	value := p.value()
	p.expectEnd()
	if p.err != nil {
		return nil, p.err
	}
	return value, nil
}

// FormatValue writes a value as the literal that ParseValue reads back. GQL has
// none for entities, empty arrays, NaN and the infinities, which are written only to be shown.
func FormatValue(v *pb.Value, partition *pb.PartitionId) string {
	var parts []string
	switch v := v.GetValueType().(type) {
	case *pb.Value_BooleanValue:
		return strings.ToUpper(strconv.FormatBool(v.BooleanValue))
	case *pb.Value_IntegerValue:
		return strconv.FormatInt(v.IntegerValue, 10)
	case *pb.Value_DoubleValue:
		return formatDouble(v.DoubleValue)
	case *pb.Value_StringValue:
		return QuoteString(v.StringValue)
	case *pb.Value_BlobValue:
		return "BLOB('" + base64.RawURLEncoding.EncodeToString(v.BlobValue) + "')"
	case *pb.Value_TimestampValue:
		return "DATETIME('" + v.TimestampValue.AsTime().Format(time.RFC3339Nano) + "')"
	case *pb.Value_GeoPointValue:
		return fmt.Sprintf("GEOPT(%s, %s)", formatDouble(v.GeoPointValue.GetLatitude()), formatDouble(v.GeoPointValue.GetLongitude()))
	case *pb.Value_KeyValue:
		return FormatKey(v.KeyValue, partition)
	case *pb.Value_ArrayValue:
		for _, element := range v.ArrayValue.GetValues() {
			parts = append(parts, FormatValue(element, partition))
		}
		return "ARRAY(" + strings.Join(parts, ", ") + ")"
	case *pb.Value_EntityValue:
		if key := v.EntityValue.GetKey(); key != nil {
			parts = append(parts, "__key__: "+FormatKey(key, partition))
		}
		properties := v.EntityValue.GetProperties()
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			parts = append(parts, QuoteName(name)+": "+FormatValue(properties[name], partition))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "NULL"
}

// formatDouble keeps a whole number from reading as an integer.
func formatDouble(f float64) string {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(text, ".eIN") {
		text += ".0"
	}
	return text
}
