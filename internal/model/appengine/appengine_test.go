package appengine

import (
	"fmt"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

// The bytes in these tests are spelt out from the schema, so that the encoder
// and the decoder cannot agree on a mistake.
const noKey, noGroup = "\x6a\x04\x6a\x00\x72\x00", "\x82\x01\x00"

func sized(tag, content string) string { return tag + string(rune(len(content))) + content }

// stored returns a Property named v, with the given leading fields and PropertyValue.
func stored(meaning, multiple, value string) string {
	return meaning + "\x1a\x01v\x20" + multiple + sized("\x2a", value)
}

func indexed(meaning, value string) string   { return sized("\x72", stored(meaning, "\x00", value)) }
func unindexed(meaning, value string) string { return sized("\x7a", stored(meaning, "\x00", value)) }

func holding(t *testing.T, value string) *pb.Entity {
	t.Helper()
	e := &pb.Entity{}
	if err := prototext.Unmarshal(fmt.Appendf(nil, `properties{key:"v" value{%s}}`, value), e); err != nil {
		t.Fatal(err)
	}
	return e
}

func TestWireForm(t *testing.T) {
	const (
		one   = "\x00\x00\x00\x00\x00\x00\xf0\x3f"
		two   = "\x00\x00\x00\x00\x00\x00\x00\x40"
		point = "\x2b\x31" + one + "\x39" + two + "\x2c"
		off   = " exclude_from_indexes:true"
	)
	for value, properties := range map[string]string{
		"null_value:NULL_VALUE":                              indexed("", ""),
		"boolean_value:true":                                 indexed("", "\x10\x01"),
		"integer_value:5 meaning:13":                         indexed("\x08\x0d", "\x08\x05"),
		"double_value:1":                                     indexed("", "\x21"+one),
		"timestamp_value{nanos:3000}":                        indexed("\x08\x07", "\x08\x03"),
		`string_value:"s" meaning:15` + off:                  unindexed("\x08\x0f", "\x1a\x01s"),
		`blob_value:"b"`:                                     indexed("\x08\x10", "\x1a\x01b"),
		`blob_value:"b"` + off:                               unindexed("\x08\x0e", "\x1a\x01b"),
		`blob_value:"b" meaning:22` + off:                    unindexed("\x08\x0e\x12\x04ZLIB", "\x1a\x01b"),
		"geo_point_value{latitude:1 longitude:2}":            indexed("\x08\x09", point),
		"geo_point_value{latitude:1 longitude:2} meaning:23": indexed("", point),
		"entity_value{}":                                     indexed("\x08\x13", sized("\x1a", noKey+noGroup)),
		"array_value{}":                                      indexed("\x08\x18", ""),
		"array_value{values{integer_value:5}}":               sized("\x72", stored("", "\x01", "\x08\x05")),

		`key_value{partition_id{project_id:"p" namespace_id:"n" database_id:"d"} path{kind:"A" id:1} path{kind:"B" name:"__bytes/w==__"}}`: indexed("",
			"\x63\x6a\x01p\x73\x7a\x01A\x80\x01\x01\x74\x73\x7a\x01B\x8a\x01\x01\xff\x74\xa2\x01\x01n\xba\x01\x01d\x64"),
		`meaning:20 entity_value{properties{key:"email" value{string_value:"e"` + off + `}}
			properties{key:"auth_domain" value{string_value:"d"` + off + `}}
			properties{key:"user_id" value{string_value:"u"` + off + `}}}`: indexed("", "\x43\x4a\x01e\x52\x01d\x90\x01\x00\x9a\x01\x01u\x44"),
	} {
		entity, wire := holding(t, value), noKey+properties+noGroup
		if got, err := Append(nil, entity); string(got) != wire {
			t.Errorf("%s:\n got %x, %v\nwant %x", value, got, err, wire)
		}
		if got, err := Unmarshal([]byte(wire)); !proto.Equal(got, entity) {
			t.Errorf("%s: got %v, %v", value, got, err)
		}
	}
}

func TestTypeOutranksMeaning(t *testing.T) {
	for _, c := range []struct {
		value   string
		meaning int
	}{
		{`string_value:"s"`, 14}, {`string_value:"s"`, 19}, {`blob_value:"b"`, 15}, {`blob_value:"\xff"`, 19},
		{"null_value:NULL_VALUE", 24}, {"timestamp_value{}", 3}, {`entity_value{properties{key:"a" value{integer_value:1}}}`, 20},
	} {
		wire, err := Append(nil, holding(t, fmt.Sprint(c.value, " meaning:", c.meaning)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Unmarshal(wire); !proto.Equal(got, holding(t, c.value)) {
			t.Errorf("%s with meaning %d: got %v, %v", c.value, c.meaning, got, err)
		}
	}
}

func TestOldData(t *testing.T) {
	const unknownField, one, two = "\x20\x01", "\x08\x01", "\x08\x02"
	element := func(value string) string { return sized("\x72", stored("", "\x01", value)) }
	for _, c := range []struct{ what, wire, want string }{
		{"a string that is not UTF-8", unknownField + indexed("", "\x1a\x01\xff"), `blob_value:"\xff"`},
		{"text that is not UTF-8", unindexed("\x08\x0f", "\x1a\x01\xff"), `blob_value:"\xff" exclude_from_indexes:true`},
		{"an email address that is not UTF-8", indexed("\x08\x08", "\x1a\x01\xff"), `blob_value:"\xff"`},
		{"null text", unindexed("\x08\x0f", ""), "null_value:NULL_VALUE exclude_from_indexes:true"},
		{"a null time", indexed("\x08\x07", ""), "null_value:NULL_VALUE"},
		{"a null blob", indexed("\x08\x0e", ""), "null_value:NULL_VALUE"},
		{"a number that is called text", indexed("\x08\x0f", one), "integer_value:1"},
		{"a string that is called a time", indexed("\x08\x07", "\x1a\x01s"), `string_value:"s"`},
		{"a value after a value", indexed("", one) + indexed("", two), "integer_value:2"},
		{"a value after an array", element(one) + indexed("", two), "integer_value:2"},
		{"an array after a value", indexed("", one) + element(two) + element(one), "array_value{values{integer_value:2} values{integer_value:1}}"},
	} {
		if got, err := Unmarshal([]byte(c.wire)); !proto.Equal(got, holding(t, c.want)) {
			t.Errorf("%s: got %v, %v", c.what, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for wire, want := range map[string]string{
		"\x72\x03\x1a\x01\xff": "not UTF-8",
		indexed("", "\x2b"):    "unexpected EOF",
	} {
		if _, err := Unmarshal([]byte(wire)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%x: got %v, want %q", wire, err, want)
		}
	}
	deep := strings.Repeat(`entity_value{properties{key:"v" value{`, maxDepth+1) + "integer_value:1" + strings.Repeat("}}}", maxDepth+1)
	for value, want := range map[string]string{
		"array_value{values{array_value{values{integer_value:1}}}}": "an array holds an array",
		deep: "nested more than",
	} {
		if _, err := Append(nil, holding(t, value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", value, err, want)
		}
	}
}

// Decoding tidies old data, so it is what one round trip gives that must survive another.
func FuzzEntity(f *testing.F) {
	f.Add([]byte(noKey + indexed("\x08\x07", "\x08\x03") + noGroup))
	f.Add([]byte(noKey + unindexed("\x08\x13", sized("\x1a", noKey+indexed("", "\x1a\x01s")+noGroup)) + noGroup))
	f.Add([]byte(noKey + indexed("", "\x63\x6a\x01p\x73\x7a\x01A\x80\x01\x01\x74\x64") + noGroup))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := Unmarshal(data)
		if err != nil {
			return
		}
		written, err := Append(nil, e)
		if err != nil {
			return
		}
		again, err := Unmarshal(written)
		if err != nil {
			t.Fatalf("%v was written as %x, which does not decode: %v", e, written, err)
		}
		rewritten, err := Append(nil, again)
		if last, _ := Unmarshal(rewritten); err != nil || !proto.Equal(last, again) {
			t.Errorf("%v became %v: %v", again, last, err)
		}
	})
}
