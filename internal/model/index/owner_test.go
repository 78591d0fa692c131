package index_test

import (
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

func TestEveryRowNamesItsEntity(t *testing.T) {
	key := entity.Partition{Project: "p", Namespace: "n"}.Key(
		&pb.Key_PathElement{Kind: "Book", IdType: &pb.Key_PathElement_Name{Name: "a\x00b"}},
		&pb.Key_PathElement{Kind: "Page", IdType: &pb.Key_PathElement_Id{Id: 256}})
	properties, _ := entity.EncodeProperties(map[string]*pb.Value{"link": {ValueType: &pb.Value_KeyValue{KeyValue: key.Root().Proto()}}})
	composites := []index.Definition{
		{ID: 1, Kind: "Page", Ancestor: true, Properties: []index.Property{{Name: "link", Descending: true}}},
		{ID: 2, Kind: "Page", Properties: []index.Property{{Name: entity.KeyProperty, Descending: true}, {Name: "link"}}},
	}
	store := kv.NewMemory()
	batch := store.NewBatch()
	rows, err := new(index.Writer).Update(batch, key, nil, &entity.Stored{Properties: properties}, composites)
	if err != nil || batch.Commit() != nil || rows != 5 {
		t.Fatalf("%d rows, %v", rows, err)
	}
	for _, space := range []kv.Space{kv.KindIndex, kv.PropertyIndex, kv.CompositeIndex} {
		_ = kv.Scan(store, space.Key(""), func(row, _ []byte) error {
			if got := index.Owner(row, composites); got != key {
				t.Errorf("row %q names %s", row, got)
			}
			for n := 1; n < len(row); n++ {
				if got := index.Owner(row[:n], composites); got != "" {
					t.Errorf("the broken row %q names %s", row[:n], got)
				}
			}
			return nil
		})
	}
}
