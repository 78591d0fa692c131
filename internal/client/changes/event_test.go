package changes

import (
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEventIsEventarcs(t *testing.T) {
	key := qt.Key("shop", "Customer", "a/b~é ", "Order", 42)
	order := func(n int) *pb.Entity {
		return qt.Entity(key, qt.Props{"same": 1, "a.b": n, "address": qt.Entity(nil, qt.Props{"city": "Oslo", "floor": n})})
	}
	stored := func(n int) *entity.Stored {
		return &entity.Stored{Version: int64(n), Created: 1, Properties: must(entity.EncodeProperties(order(n).GetProperties()))}
	}
	change := feed.Change{Point: feed.Point{At: 1893456000000010, Key: entity.EncodeKey(key)}, Old: stored(1), New: stored(2)}
	e := must(newEvent(7, change, typeOf(change)))
	const path = "Customer/__esca~1b~0%C3%A9%20__/Order/__id42__"
	for name, want := range map[string]string{
		"Content-Type": "application/protobuf", "Ce-Specversion": "1.0", "Ce-Time": "2030-01-01T00:00:00.00001Z",
		"Ce-Type":    "google.cloud.datastore.entity.v1.updated",
		"Ce-Source":  "//firestore.googleapis.com/projects/shop/databases/(default)",
		"Ce-Subject": "documents/" + path, "Ce-Entity": path, "Ce-Project": "shop", "Ce-Database": "(default)", "Ce-Namespace": "(default)",
	} {
		if got := e.header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}

	var value, oldValue pb.EntityResult
	var mask pb.PropertyMask
	for body := e.body; len(body) > 0; {
		number, _, n := protowire.ConsumeTag(body)
		field, size := protowire.ConsumeBytes(body[n:])
		if err := proto.Unmarshal(field, map[protowire.Number]proto.Message{1: &value, 2: &oldValue, 3: &mask}[number]); err != nil {
			t.Fatal(err)
		}
		body = body[n+size:]
	}
	if !proto.Equal(value.GetEntity(), order(2)) || value.GetVersion() != 2 || !proto.Equal(oldValue.GetEntity(), order(1)) {
		t.Errorf("the value is %v, and the old one %v", &value, &oldValue)
	}
	if want := []string{`a\.b`, "address.floor"}; !slices.Equal(mask.GetPaths(), want) {
		t.Errorf("the mask is %q, want %q", mask.GetPaths(), want)
	}
}
