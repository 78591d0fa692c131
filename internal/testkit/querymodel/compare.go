package querymodel

import (
	"cmp"
	"math"
	"slices"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

const (
	meaningProjected = 18
	meaningUser      = 20
	meaningVector    = 31
)

// typeNames are in the order of their values.
var typeNames = []string{"NULL", "INT64", "BOOLEAN", "STRING", "DOUBLE", "POINT", "USER", "REFERENCE"}

func typeName(v *pb.Value) string {
	switch v.ValueType.(type) {
	case *pb.Value_IntegerValue, *pb.Value_TimestampValue:
		return "INT64"
	case *pb.Value_BooleanValue:
		return "BOOLEAN"
	case *pb.Value_StringValue, *pb.Value_BlobValue:
		return "STRING"
	case *pb.Value_DoubleValue:
		return "DOUBLE"
	case *pb.Value_GeoPointValue:
		return "POINT"
	case *pb.Value_EntityValue:
		return "USER"
	case *pb.Value_KeyValue:
		return "REFERENCE"
	}
	return "NULL"
}

func integer(v *pb.Value) int64 {
	if t := v.GetTimestampValue(); t != nil {
		return t.AsTime().UnixMicro()
	}
	return v.GetIntegerValue()
}

func text(v *pb.Value) string { return v.GetStringValue() + string(v.GetBlobValue()) }

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// Compare orders indexed values as Datastore does.
func Compare(a, b *pb.Value) int {
	switch name := typeName(a); {
	case name != typeName(b):
		return cmp.Compare(slices.Index(typeNames, name), slices.Index(typeNames, typeName(b)))
	case name == "REFERENCE":
		return CompareKeys(a.GetKeyValue(), b.GetKeyValue())
	case name == "USER":
		x, y := a.GetEntityValue().Properties, b.GetEntityValue().Properties
		return cmp.Or(Compare(x["email"], y["email"]), Compare(x["auth_domain"], y["auth_domain"]))
	}
	// Of these, only the type's own can differ.
	return cmp.Or(
		cmp.Compare(integer(a), integer(b)),
		compareBools(a.GetBooleanValue(), b.GetBooleanValue()),
		cmp.Compare(text(a), text(b)),
		compareBools(math.IsNaN(a.GetDoubleValue()), math.IsNaN(b.GetDoubleValue())),
		cmp.Compare(a.GetDoubleValue(), b.GetDoubleValue()),
		cmp.Compare(a.GetGeoPointValue().GetLatitude(), b.GetGeoPointValue().GetLatitude()),
		cmp.Compare(a.GetGeoPointValue().GetLongitude(), b.GetGeoPointValue().GetLongitude()),
	)
}

// CompareKeys orders keys as Datastore does.
func CompareKeys(a, b *pb.Key) int {
	return cmp.Or(
		cmp.Compare(a.GetPartitionId().GetProjectId(), b.GetPartitionId().GetProjectId()),
		cmp.Compare(a.GetPartitionId().GetNamespaceId(), b.GetPartitionId().GetNamespaceId()),
		slices.CompareFunc(a.Path, b.Path, compareElements),
	)
}

func compareElements(a, b *pb.Key_PathElement) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetId(), b.GetId()))
}

// indexed returns an entity's indexed values by dotted name, its key among them.
func indexed(e *pb.Entity) map[string][]*pb.Value {
	values := map[string][]*pb.Value{}
	var add func(name string, v *pb.Value)
	addEntity := func(prefix string, e *pb.Entity) {
		if e.Key != nil {
			add(prefix+keyName, Value(e.Key))
		}
		for name, v := range e.Properties {
			add(prefix+name, v)
		}
	}
	add = func(name string, v *pb.Value) {
		switch {
		case v.ExcludeFromIndexes || v.Meaning == meaningVector:
		case len(v.GetArrayValue().GetValues()) > 0:
			for _, element := range v.GetArrayValue().Values {
				add(name, element)
			}
		case v.GetEntityValue() != nil && v.Meaning != meaningUser:
			addEntity(name+".", v.GetEntityValue())
		default:
			values[name] = append(values[name], v)
		}
	}
	addEntity("", e)
	return values
}

// projected returns a value as an index gives it back.
func projected(v *pb.Value) *pb.Value {
	result := &pb.Value{ValueType: v.ValueType}
	switch typeName(v) {
	case "USER":
		return v
	case "NULL":
		result = Value(nil)
	case "INT64":
		result = Value(int(integer(v)))
	case "STRING":
		if utf8.ValidString(text(v)) {
			result = Value(text(v))
		}
	case "DOUBLE":
		if v.GetDoubleValue() == 0 {
			result = Value(0.0)
		}
	}
	result.Meaning = meaningProjected
	return result
}
