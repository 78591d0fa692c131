package entity

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func FuzzMutation(f *testing.F) {
	codectest.Record(Mutation.Append, ReadMutation).Fuzz(f, map[string]Mutation{
		"016b 00 00 00 0170 00":     {Key: "k", op: opUpsert, properties: []byte("p")},
		"016b 01 03 00 00 00":       {Key: "k", op: opInsert, flags: incomplete | allocated},
		"016b 02 14 ac02 0170 0165": {Key: "k", op: opUpdate, flags: byVersion | failOnConflict, base: 300, properties: []byte("p"), edits: []byte("e")},
		"016b 03 28 05 00 00":       {Key: "k", op: opDelete, flags: byTime | chained, base: 5},
	})
}

func FuzzStored(f *testing.F) {
	codectest.Codec[Stored]{
		Encode: func(s Stored) []byte { return s.Append(nil) },
		Decode: DecodeStored,
	}.Fuzz(f, map[string]Stored{"ac02 05 7070": {Version: 300, Created: 295, Properties: []byte("pp")}})
}

func FuzzRefusal(f *testing.F) {
	codectest.Record(Refusal.Append, ReadRefusal).Fuzz(f, map[string]Refusal{
		"0c 0161 05 ac02": {reason: valueTooLong, subject: "a", found: 5, wanted: 300},
	})
}

// Replicas store the number, and a command of version 1 stores the text.
func TestEachReasonKeepsItsNumberAndItsText(t *testing.T) {
	key := string(EncodeKey(qt.Key("p", "K", 1)))
	for number, want := range []string{
		1:  `The mutation would leave an entity that is not valid: p[K: 1]`,
		2:  `the id allocated for a new entity was already in use: p[K: 1]`,
		3:  `entity already exists: p[K: 1]`,
		4:  `no entity to update: p[K: 1]`,
		5:  `Invalid base version, it is greater than the stored version`,
		6:  `the stored version (7) does not match the required base version (8)`,
		7:  `entity is too big: it has 7 bytes, and the limit is 8`,
		8:  `entity is too big: it takes 7 bytes to send, and the limit is 8`,
		9:  `Too many indexed properties: the entity has 7 values to index, and the limit is 8`,
		10: `The dotted name of property "a" is longer than 8 bytes.`,
		11: `The value "a" does not contain a value.`,
		12: `The value of property "a" is longer than 8 bytes.`,
		13: `The timestamp of property "a" is not a time in the years 1 to 9999.`,
		14: `The geo point of property "a" needs a latitude within ±90 and a longitude within ±180.`,
		15: `Nested arrays are not allowed: property "a"`,
		16: `Exclude from indexes cannot be set on a list value: property "a"`,
		17: `A meaning cannot be set on a list value: property "a"`,
		18: `Property "a" holds entities nested more than 8 deep.`,
		19: `Indexed value has meaning 7.`,
		20: `Property "a" has meaning 7: a value from a projection cannot be written.`,
		21: `The value of property "a" does not fit its meaning 7.`,
		22: `The mutation was refused for reason 22, which this version of Kindred does not know.`,
	} {
		r := Refusal{reason: reason(number), subject: "a", found: 7, wanted: 8}
		if r.reason <= nothingToUpdate {
			r.subject = key
		}
		if got := dberr.From(r); number > 0 && (got.Message != want || got.Kind == dberr.Internal) {
			t.Errorf("reason %d: %v %q, want %q", number, got.Kind, got, want)
		}
	}
}

func FuzzKey(f *testing.F) {
	codectest.Codec[*pb.Key]{
		Encode: func(k *pb.Key) []byte { return []byte(EncodeKey(k)) },
		Decode: func(data []byte) (*pb.Key, error) {
			if !Key(data).WellFormed() {
				return nil, errors.New("malformed")
			}
			return Key(data).Proto(), nil
		},
	}.Fuzz(f, map[string]*pb.Key{
		"7000 00 00  4100 1b012c  4200 226e010100  4300 0f": qt.Key("p", "A", 300, "B", "n\x00", "C", nil),
		"7000 6400 6e00  4100 17fe":                         {PartitionId: &pb.PartitionId{ProjectId: "p", DatabaseId: "d", NamespaceId: "n"}, Path: qt.Key("", "A", -2).Path},
	})
}

func TestOrderedEncodings(t *testing.T) {
	for want, got := range map[string][]byte{
		"10 8000000000000000": AppendInt(nil, math.MinInt64),
		"18":                  AppendInt(nil, -1),
		"19":                  AppendInt(nil, 0),
		"1b 0100":             AppendInt(nil, 256),
		"21 7fffffffffffffff": AppendInt(nil, math.MaxInt64),
		"61 0101 0102 02 00":  AppendText(nil, "a\x00\x01\x02"),
	} {
		if !bytes.Equal(got, codectest.Hex(t, want)) {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func FuzzOrderedEncodings(f *testing.F) {
	f.Add("a", int64(256), "a\x00", int64(-1))
	f.Add("\x01\x01", int64(math.MinInt64), "\x01\x01", int64(math.MaxInt64))
	f.Fuzz(func(t *testing.T, s1 string, n1 int64, s2 string, n2 int64) {
		first, second := AppendInt(AppendText(nil, s1), n1), AppendInt(AppendText(nil, s2), n2)
		if got, want := bytes.Compare(first, second), cmp.Or(strings.Compare(s1, s2), cmp.Compare(n1, n2)); got != want {
			t.Errorf("%x and %x compare as %d, want %d", first, second, got, want)
		}
		s, rest := CutText(string(first))
		n, rest := CutInt(rest)
		if s != s1 || n != n1 || rest != "" {
			t.Errorf("%x decodes as %q, %d and %q", first, s, n, rest)
		}
	})
}

// A transform encodes its entity again on each replica, so an upgrade of protobuf must not change these bytes.
func TestPropertiesAreEncodedInOrderOfName(t *testing.T) {
	e := qt.Entity(nil, qt.Props{"c": qt.Props{"z": nil, "y": true}, "a": qt.Unindexed("s"), "b": []any{1, 0.5}})
	want := codectest.Hex(t, `1a0c 0a0161 1207 980101 8a010173
		1a16 0a0162 1211 4a0f 0a021001 0a09 19000000000000e03f
		1a19 0a0163 1214 3212 1a07 0a0179 12020801 1a07 0a017a 12025800`)
	if got, err := EncodeProperties(e.Properties); !bytes.Equal(got, want) {
		t.Errorf("got %x, %v", got, err)
	}
	if got, err := DecodeProperties(want); !proto.Equal(got, e) {
		t.Errorf("got %v, %v", got, err)
	}
}
