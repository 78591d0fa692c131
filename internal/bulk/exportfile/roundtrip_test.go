package exportfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/cockroachdb/pebble/v2/record"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// generator makes entities with every type of value, and every meaning that the format holds.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) text() string {
	return pick(g, "a", "a.b", "é😀", "\x00\n\"<", strings.Repeat("x", 1+g.IntN(300))) + fmt.Sprint(g.IntN(10))
}

func (g generator) key() *pb.Key {
	key := &pb.Key{PartitionId: &pb.PartitionId{
		ProjectId: pick(g, "p", "example.com:q"), DatabaseId: pick(g, "", "db"), NamespaceId: pick(g, "", "ns"),
	}}
	for range 1 + g.IntN(3) {
		element := &pb.Key_PathElement{Kind: g.text(), IdType: &pb.Key_PathElement_Id{Id: int64(g.Uint64() | 1)}}
		if g.IntN(2) == 0 {
			element.IdType = &pb.Key_PathElement_Name{Name: pick(g, g.text(), "__bytes/w==__", "__bytesYQ==__")}
		}
		key.Path = append(key.Path, element)
	}
	return key
}

func (g generator) entity(depth int) *pb.Entity {
	e := &pb.Entity{Key: g.key(), Properties: map[string]*pb.Value{}}
	if depth > 0 {
		e.Key = pick(g, e.Key, nil, &pb.Key{Path: []*pb.Key_PathElement{{Kind: "Incomplete"}}})
	}
	for range g.IntN(8 - 2*depth) {
		value := g.value(depth)
		if g.IntN(4) == 0 {
			array := &pb.ArrayValue{}
			for range g.IntN(4) {
				array.Values = append(array.Values, g.value(depth))
			}
			value = &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: array}}
		}
		e.Properties[g.text()] = value
	}
	return e
}

func (g generator) value(depth int) *pb.Value {
	v := &pb.Value{ExcludeFromIndexes: g.IntN(2) == 0}
	switch g.IntN(16) {
	case 0:
		v.ValueType = &pb.Value_NullValue{}
	case 1:
		v.ValueType = &pb.Value_BooleanValue{BooleanValue: g.IntN(2) == 0}
	case 2:
		v.Meaning, v.ValueType = pick[int32](g, 0, 13, -1), &pb.Value_IntegerValue{IntegerValue: int64(g.Uint64()) >> g.IntN(64)}
		if v.Meaning == 13 { // A rating.
			v.ValueType = &pb.Value_IntegerValue{IntegerValue: g.Int64N(101)}
		}
	case 3:
		v.Meaning, v.ValueType = 7, &pb.Value_IntegerValue{IntegerValue: pick[int64](g, math.MinInt64, 253402300800_000000)}
	case 4:
		v.ValueType = &pb.Value_DoubleValue{DoubleValue: pick(g, g.NormFloat64(), 0, math.NaN(), math.Inf(-1))}
	case 5:
		micros := pick(g, -62135596800_000000, 253402300799_999999, -1, 0, g.Int64N(1<<52))
		v.ValueType = &pb.Value_TimestampValue{TimestampValue: timestamppb.New(time.UnixMicro(micros))}
	case 6:
		v.Meaning, v.ValueType = pick[int32](g, 0, 2, 15, 17), &pb.Value_StringValue{StringValue: pick(g, "", g.text())}
	case 7:
		v.Meaning, v.ValueType = pick[int32](g, 0, 22), &pb.Value_BlobValue{BlobValue: []byte(pick(g, "", "\xff", g.text()))}
	case 8:
		v.Meaning, v.ValueType = pick[int32](g, 0, 16), &pb.Value_BlobValue{BlobValue: bytes.Repeat([]byte{0xff}, pick(g, 1, 2, 3, 4, 70_000))}
		v.ExcludeFromIndexes = true
	case 9:
		point := &latlng.LatLng{Latitude: g.Float64() * 90, Longitude: g.Float64() * -180}
		v.Meaning, v.ValueType = pick[int32](g, 0, 23), &pb.Value_GeoPointValue{GeoPointValue: point}
	case 10:
		v.ValueType = &pb.Value_KeyValue{KeyValue: g.key()}
	case 11:
		user := &pb.Entity{Properties: map[string]*pb.Value{}}
		for _, name := range []string{"email", "auth_domain", "user_id", "federated_identity", "federated_provider"}[:2+g.IntN(4)] {
			user.Properties[name] = &pb.Value{ExcludeFromIndexes: true, ValueType: &pb.Value_StringValue{StringValue: g.text()}}
		}
		v.Meaning, v.ValueType = 20, &pb.Value_EntityValue{EntityValue: user}
	case 12:
		element := &pb.Value{ValueType: &pb.Value_DoubleValue{DoubleValue: g.Float64()}}
		v.Meaning, v.ValueType = 31, &pb.Value_ArrayValue{ArrayValue: &pb.ArrayValue{Values: []*pb.Value{element, element}}}
	default:
		v.ValueType = &pb.Value_EntityValue{EntityValue: g.entity(min(depth+1, 3))}
	}
	return v
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeExport writes a whole export and returns its folder.
func writeExport(t testing.TB, filter Filter, entities iter.Seq[*pb.Entity]) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "e")
	w, err := Create(dir, filter)
	must(t, err)
	for e := range entities {
		if err := w.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	_, err = w.Finish()
	must(t, errors.Join(err, w.Close()))
	return dir
}

func writeJSONLines(t testing.TB, entities iter.Seq[*pb.Entity]) string {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "e.jsonl"))
	must(t, err)
	w := NewJSONLinesWriter(f)
	for e := range entities {
		if err := w.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	must(t, errors.Join(w.Flush(), f.Close()))
	return f.Name()
}

func collect(entities iter.Seq2[*pb.Entity, error]) (all []*pb.Entity, _ error) {
	for e, err := range entities {
		if err != nil {
			return all, err
		}
		all = append(all, e)
	}
	return all, nil
}

func readAll(path string, filter Filter) ([]*pb.Entity, error) {
	s, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	s.Select(filter)
	all, err := collect(s.Entities())
	if err == nil && s.BytesRead() != s.Size() {
		err = fmt.Errorf("read %d of %d bytes", s.BytesRead(), s.Size())
	}
	return all, err
}

func checkReads(t *testing.T, path string, filter Filter, want []*pb.Entity) {
	t.Helper()
	got, err := readAll(path, filter)
	if err != nil || len(got) != len(want) {
		t.Fatalf("%s: got %d entities and %v, want %d", path, len(got), err, len(want))
	}
	for i := range want {
		if !proto.Equal(got[i], want[i]) {
			t.Fatalf("%s: entity %d:\n got %.2000v\nwant %.2000v", path, i, got[i].String(), want[i].String())
		}
	}
}

func TestEveryValueSurvivesBothFormats(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			var entities []*pb.Entity
			for range 200 {
				entities = append(entities, g.entity(0))
			}
			checkReads(t, writeExport(t, Filter{}, slices.Values(entities)), Filter{}, entities)
			checkReads(t, writeJSONLines(t, slices.Values(entities)), Filter{}, entities)
		})
	}
}

// Pebble's log is an independent implementation of the framing.
func TestFramingAgreesWithPebbleAtBlockEdges(t *testing.T) {
	for left := range 2*headerSize + 1 {
		records := [][]byte{
			bytes.Repeat([]byte{1}, blockSize-headerSize-left), []byte("next"), {}, bytes.Repeat([]byte{2}, 3*blockSize),
		}
		var ours []byte
		var theirs bytes.Buffer
		w := record.NewWriter(&theirs)
		for _, r := range records {
			ours = appendRecord(ours, int64(len(ours)), r)
			_, err := w.WriteRecord(r)
			must(t, err)
		}
		must(t, w.Close())
		if !bytes.Equal(ours, theirs.Bytes()) {
			t.Fatalf("%d bytes left in the block: the logs differ", left)
		}
		log := newLogReader("log", &theirs)
		for i, want := range records {
			if got, err := log.next(); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes left in the block: record %d has %d bytes, %v; want %d", left, i, len(got), err, len(want))
			}
		}
		if _, err := log.next(); !errors.Is(err, io.EOF) {
			t.Fatalf("%d bytes left in the block: got %v after the last record", left, err)
		}
	}
}
