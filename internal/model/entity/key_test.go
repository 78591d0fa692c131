package entity

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

var partition = Partition{Project: "p"}

func key(path ...any) *pb.Key { return qt.Key("p", path...) }

func wantError(t *testing.T, err error, kind dberr.Kind, text string) {
	t.Helper()
	if !dberr.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want code %d with %q", err, kind, text)
	}
}

func TestKeysKeepOrderAndAncestry(t *testing.T) {
	keys := []*pb.Key{qt.Key("", "A", 1), qt.Key("p2", "A", 1)}
	for _, id := range []int{math.MinInt64, -65537, -65536, -257, -256, -2, -1, 1, 255, 256, 1 << 40, math.MaxInt64} {
		keys = append(keys, key("A", id), key("A", id, "\x00", "\x00"))
	}
	for _, e := range qt.NewGenerator("p", 1).Entities(200) {
		keys = append(keys, e.Key)
	}
	for _, a := range keys {
		encoded, last := EncodeKey(a), a.Path[len(a.Path)-1]
		root := EncodeKey(&pb.Key{PartitionId: a.PartitionId, Path: a.Path[:1]})
		if !proto.Equal(encoded.Proto(), a) || encoded.Kind() != last.Kind || encoded.ID() != last.GetId() || encoded.Name() != last.GetName() || encoded.Root() != root {
			t.Fatalf("%v comes back as %s, with root %s", a, encoded, encoded.Root())
		}
		for _, b := range keys {
			ancestor := len(a.Path) <= len(b.Path) && qt.CompareKeys(a, &pb.Key{PartitionId: b.PartitionId, Path: b.Path[:len(a.Path)]}) == 0
			if other := EncodeKey(b); cmp.Compare(encoded, other) != qt.CompareKeys(a, b) || strings.HasPrefix(string(other), string(encoded)) != ancestor {
				t.Fatalf("%s and %s are in the wrong order or relation", encoded, other)
			}
		}
	}
}

func TestReadKeyFillsInTheDatabase(t *testing.T) {
	sent := key("__kind__", "A", "B", 2)
	sent.PartitionId = &pb.PartitionId{NamespaceId: "n"}
	got, err := Partition{Project: "p", Database: "d"}.ReadKey(sent)
	if want := `p/d/n[__kind__: "A", B: 2]`; err != nil || got.String() != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

func TestInvalidKeys(t *testing.T) {
	long := strings.Repeat("x", 1500)
	for want, k := range map[string]*pb.Key{
		"Key path is empty.":                            nil,
		"must not be incomplete: [K: ]":                 key("K", nil),
		"must not be incomplete: [L: ]":                 key("L", nil, "K", 1),
		"Key path id is invalid. Must not be zero.":     key("K", 0),
		"The kind is the empty string.":                 key("", 1),
		"The key path element name is the empty string": key("K", ""),
		`The kind "__x__" is reserved.`:                 key("__x__", 1),
		`name "____" is reserved.`:                      key("K", "____"),
		"not valid UTF-8":                               key("\xff", 1),
		"longer than 1500 bytes":                        key("K", long+"x"),
		"longer than 6144 bytes":                        key(long, long, long, long, long, 1),
		"Cannot exceed 100 elements":                    key(slices.Repeat([]any{"K", 1}, 101)...),
		"mismatched databases within request":           qt.Key("other", "K", 1),
		`namespace id "a b" is not valid`:               {PartitionId: &pb.PartitionId{NamespaceId: "a b"}},
		`namespace id "__n__" is reserved`:              {PartitionId: &pb.PartitionId{NamespaceId: "__n__"}},
	} {
		_, err := partition.ReserveKey(k)
		wantError(t, err, dberr.Invalid, want)
	}
	_, err := partition.AllocateKey(key("K", 1))
	wantError(t, err, dberr.Invalid, "must not be complete: [K: 1]")
}

func TestNewPartition(t *testing.T) {
	for _, project := range []string{"p", "example.com:app", "dev~app", "test_Project-1"} {
		if _, err := NewPartition(project, "db-1", nil); err != nil {
			t.Error(err)
		}
	}
	for _, bad := range []Partition{{}, {Project: "a/b"}, {Project: "a:"}, {Project: "a:b:c"}, {Project: "p", Database: "(default)"}, {Project: "p", Namespace: "a:b"}} {
		_, err := NewPartition(bad.Project, bad.Database, &pb.PartitionId{NamespaceId: bad.Namespace})
		wantError(t, err, dberr.Invalid, " id ")
	}
}

func TestScatteredIDs(t *testing.T) {
	for i, want := range []int64{5629499534213120, 5066549580791808, 6192449487634432} {
		if got := ScatteredID(uint64(i + 1)); got != want || !IsScattered(got) {
			t.Errorf("ID %d is %d, want %d", i+1, got, want)
		}
	}
	if last := ScatteredID(1<<51 - 1); !IsScattered(last) || IsScattered(last+1) || IsScattered(1<<52-1) {
		t.Errorf("the range of scattered IDs is wrong")
	}
}
