package gql

import (
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/model/entity"
)

// constructor is a function that makes a value, such as BLOB.
type constructor struct {
	usage string
	// build returns nil if the arguments do not fit the usage.
	build func(args []*pb.Value) *pb.Value
}

var constructors = map[string]constructor{
	"BLOB":  {"BLOB('URL-safe base64 without padding')", blob},
	"GEOPT": {"GEOPT(latitude within ±90, longitude within ±180)", geoPoint},
	"USER":  {"USER('email')", user},
	"DATETIME": {
		"a real time from year 1 to 9999, as in DATETIME('2024-05-31T13:45:00.123456Z'), " +
			"DATETIME('2024-05-31T15:45:00+02:00') or DATETIME(2024, 5, 31, 13, 45, 0)",
		dateTime,
	},
	"DATE": {"a real date, as in DATE('2024-05-31') or DATE(2024, 5, 31)", func(args []*pb.Value) *pb.Value {
		return utcTime(spell(args, 3, "%04d-%02d-%02d") + " 00:00:00")
	}},
	"TIME": {"a time of day, as in TIME('13:45:00') or TIME(13, 45, 0)", func(args []*pb.Value) *pb.Value {
		return utcTime("1970-01-01 " + spell(args, 3, "%02d:%02d:%02d"))
	}},
}

func blob(args []*pb.Value) *pb.Value {
	data, err := base64.RawURLEncoding.DecodeString(args[0].GetStringValue())
	if len(args) != 1 || !isString(args[0]) || err != nil {
		return nil
	}
	return &pb.Value{ValueType: &pb.Value_BlobValue{BlobValue: data}}
}

func geoPoint(args []*pb.Value) *pb.Value {
	if len(args) != 2 {
		return nil
	}
	point := &latlng.LatLng{Latitude: degrees(args[0]), Longitude: degrees(args[1])}
	if math.Abs(point.Latitude) <= 90 && math.Abs(point.Longitude) <= 180 {
		return &pb.Value{ValueType: &pb.Value_GeoPointValue{GeoPointValue: point}}
	}
	return nil
}

// degrees returns a number as a double, and NaN for anything else.
func degrees(v *pb.Value) float64 {
	switch t := v.GetValueType().(type) {
	case *pb.Value_IntegerValue:
		return float64(t.IntegerValue)
	case *pb.Value_DoubleValue:
		return t.DoubleValue
	}
	return math.NaN()
}

// user makes App Engine's user value, in its default authentication domain.
func user(args []*pb.Value) *pb.Value {
	email := args[0].GetStringValue()
	if len(args) != 1 || email == "" {
		return nil
	}
	unindexed := func(s string) *pb.Value {
		return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: s}, ExcludeFromIndexes: true}
	}
	return &pb.Value{Meaning: entity.MeaningUser, ValueType: &pb.Value_EntityValue{EntityValue: &pb.Entity{
		Properties: map[string]*pb.Value{"email": unindexed(email), "auth_domain": unindexed("gmail.com")},
	}}}
}

// The time package also takes forms that GQL forbids, so these come first.
var (
	rfc3339  = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,6})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$`)
	zoneless = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$`)
)

func dateTime(args []*pb.Value) *pb.Value {
	text := spell(args, 6, "%04d-%02d-%02d %02d:%02d:%02d")
	if !rfc3339.MatchString(text) {
		return utcTime(text)
	}
	if strings.HasSuffix(text, "+00:00") || strings.HasSuffix(text, "-00:00") {
		return nil // Google insists on Z.
	}
	return timestamp(time.RFC3339, strings.ToUpper(text))
}

// spell returns a lone string argument, or n integers in the given format, or "".
func spell(args []*pb.Value, n int, format string) string {
	if len(args) != n {
		if len(args) == 1 {
			return args[0].GetStringValue()
		}
		return ""
	}
	numbers := make([]any, n)
	for i, arg := range args {
		if !isInteger(arg) {
			return ""
		}
		numbers[i] = arg.GetIntegerValue()
	}
	return fmt.Sprintf(format, numbers...)
}

func utcTime(text string) *pb.Value {
	if !zoneless.MatchString(text) {
		return nil
	}
	return timestamp(time.DateTime, text)
}

func timestamp(layout, text string) *pb.Value {
	t, err := time.Parse(layout, text)
	stamp := timestamppb.New(t)
	if err != nil || t.Year() == 0 || !stamp.IsValid() {
		return nil
	}
	return &pb.Value{ValueType: &pb.Value_TimestampValue{TimestampValue: stamp}}
}
