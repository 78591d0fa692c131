package wide

import (
	"crypto/rand"
	"fmt"
	"strconv"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

const project = "wide"

// A shape makes the entity with a given number, from 0.
type shape func(number int) *pb.Entity

// child makes a key under parent, which may be nil. Its ID is one more than its number.
func child(parent *pb.Key, kind string, number int) *pb.Key {
	last := &pb.Key_PathElement{Kind: kind, IdType: &pb.Key_PathElement_Id{Id: int64(number) + 1}}
	return &pb.Key{Path: append(append([]*pb.Key_PathElement(nil), parent.GetPath()...), last)}
}

func root(kind string, number int) *pb.Key { return child(nil, kind, number) }

func integer(n int) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: int64(n)}}
}

func text(s string) *pb.Value { return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: s}} }

// noise does not compress.
func noise(size int) *pb.Value {
	b := make([]byte, size)
	_, _ = rand.Read(b) // It never fails.
	return &pb.Value{ValueType: &pb.Value_BlobValue{BlobValue: b}, ExcludeFromIndexes: true}
}

// Plain entities take these many values of tag and of shade. The two have no common factor.
const tags, shades = 10, 7

func plain(key *pb.Key, number int) *pb.Entity {
	return &pb.Entity{Key: key, Properties: map[string]*pb.Value{
		"n": integer(number), "tag": integer(number % tags), "shade": integer(number % shades), "body": noise(100),
	}}
}

func plainRoots(kind string) shape {
	return func(number int) *pb.Entity { return plain(root(kind, number), number) }
}

func plainChildren(parent *pb.Key, kind string) shape {
	return func(number int) *pb.Entity { return plain(child(parent, kind, number), number) }
}

func blobs(kind string, size int) shape {
	return func(number int) *pb.Entity {
		return &pb.Entity{Key: root(kind, number), Properties: map[string]*pb.Value{"body": noise(size)}}
	}
}

// broad has 200 indexed properties, which differ each time that it is made.
func broad(number int) *pb.Entity {
	e := &pb.Entity{Key: root("Broad", number), Properties: map[string]*pb.Value{}}
	version := rand.Text()[:8]
	for i := range 200 {
		e.Properties[fmt.Sprintf("p%03d", i)] = text(version + strconv.Itoa(i))
	}
	return e
}

// listed has an indexed array of 1,000 values.
func listed(number int) *pb.Entity {
	list := &pb.ArrayValue{}
	for i := range 1000 {
		list.Values = append(list.Values, integer(number+i))
	}
	return &pb.Entity{Key: root("Listed", number), Properties: map[string]*pb.Value{"n": integer(number), "list": {ValueType: &pb.Value_ArrayValue{ArrayValue: list}}}}
}

// deepParent leaves room for one more element of the 100 that a key may have.
var deepParent = func() (key *pb.Key) {
	for level := range 99 {
		key = child(key, "Level", level)
	}
	return key
}()

var bigParent = root("Club", 0)

// A dataset is entities that features read. It is loaded when the first needs it.
type dataset struct {
	name         string
	shape        shape
	count, batch int
}

// numbers makes count entities from first on.
func (s shape) numbers(first, count int) []*pb.Entity {
	entities := make([]*pb.Entity, count)
	for i := range entities {
		entities[i] = s(first + i)
	}
	return entities
}

func keysOf(entities []*pb.Entity) []*pb.Key {
	keys := make([]*pb.Key, len(entities))
	for i, e := range entities {
		keys[i] = e.GetKey()
	}
	return keys
}
