package index

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// Index rows and cursors store these.
func FuzzValue(f *testing.F) {
	projected := func(v any) *pb.Value {
		value := qt.Value(v)
		value.Meaning = entity.MeaningProjected
		return value
	}
	codectest.Codec[*pb.Value]{
		Encode: func(v *pb.Value) []byte { return must(EncodeValue(v)) },
		Decode: func(data []byte) (*pb.Value, error) {
			if (Property{}).Len(data) != len(data) {
				return nil, errors.New("malformed")
			}
			v := Project(data)
			_, err := EncodeValue(v) // The names in a key or a user may not be UTF-8.
			return v, err
		},
	}.Fuzz(f, map[string]*pb.Value{
		"08":                                   projected(nil),
		"1b 012c":                              projected(300),
		"22":                                   projected(false),
		"23":                                   projected(true),
		"24 61 0101 00":                        projected("a\x00"),
		"24 ff 00":                             projected([]byte{0xff}),
		"25 400fffffffffffff":                  projected(-1.0),
		"25 ffffffffffffffff":                  projected(math.NaN()),
		"26 bff0000000000000 c000000000000000": projected(&latlng.LatLng{Latitude: 1, Longitude: 2}),
		"27 6500 6400":                         qt.User("e", "d"),
		"28 70000000 4b00 1a01 00":             projected(qt.Key("p", "K", 1)),
	})
}

var goldenIndex = []Definition{{ID: 7, Kind: "K", Ancestor: true, Properties: []Property{{Name: "a", Descending: true}}}}

func derivedRows(key entity.Key, properties []byte) (map[string]string, error) {
	engine, rows := kv.NewMemory(), map[string]string{}
	batch := engine.NewBatch()
	_, err := new(Writer).Update(batch, key, nil, &entity.Stored{Properties: properties}, goldenIndex)
	return rows, errors.Join(err, batch.Commit(), kv.Scan(engine, nil, func(key, value []byte) error {
		rows[string(key)] = string(value)
		return nil
	}))
}

// FuzzRows starts from golden rows. Any properties must be refused, or give rows that name their entity.
func FuzzRows(f *testing.F) {
	const partition, path = " 70000000 ", " 4b00 1a01 00 "
	key := entity.EncodeKey(qt.Key("p", "K", 1))
	properties := must(entity.EncodeProperties(qt.Entity(nil, qt.Props{"a": []any{2, 3}, "b": qt.Props{"c": nil}, "d": qt.Unindexed(1)}).Properties))
	want := map[string]string{}
	for row, value := range map[string]string{
		"21" + partition + "4b00" + path:             "",
		"22" + partition + "4b00 6100 1a02" + path:   "\x01",
		"22" + partition + "4b00 6100 1a03" + path:   "\x01",
		"22" + partition + "4b00 622e6300 08" + path: "",
		"23 1a07" + partition + path + "e5fd" + path: "\x01",
		"23 1a07" + partition + path + "e5fc" + path: "\x01",
	} {
		want[string(codectest.Hex(f, row))] = value
	}
	if got, err := derivedRows(key, properties); !maps.Equal(got, want) {
		f.Errorf("got %x, %v", got, err)
	}
	f.Add(properties)
	f.Add(bytes.Repeat(properties, 2))
	f.Fuzz(func(t *testing.T, properties []byte) {
		rows, err := derivedRows(key, properties)
		if err != nil && len(rows) > 0 {
			t.Errorf("%d rows were staged before %v", len(rows), err)
		}
		for row := range rows {
			if Owner([]byte(row), goldenIndex) != key {
				t.Errorf("row %x does not name its entity", row)
			}
		}
	})
}
