package proxy

import (
	"fmt"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/raftgroup"
)

// favourites returns the nodes that score highest, in order.
func favourites(r route) (nodes []string) {
	for _, s := range r {
		if !slices.ContainsFunc(r, func(other score) bool { return other.points > s.points }) {
			nodes = append(nodes, s.node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// ringAtlas has 12 nodes, named from "a", and seats each slot on three in a row.
func ringAtlas(perNamespace int) *atlas {
	layout := opsapi.Layout{Slots: make([][]string, 13), SlotsPerNamespace: perNamespace}
	for i := range layout.Slots {
		for j := range 3 {
			layout.Slots[i] = append(layout.Slots[i], string(rune('a'+(i+j)%12)))
		}
	}
	return newAtlas(1, layout)
}

// keyAt returns a child's key, in a group whose home is a node.
func keyAt(a *atlas, home string) *pb.Key {
	for i := 0; ; i++ {
		key := &pb.Key{PartitionId: &pb.PartitionId{NamespaceId: "tenant"}, Path: []*pb.Key_PathElement{
			{Kind: "Root", IdType: &pb.Key_PathElement_Name{Name: fmt.Sprint(i)}}, {Kind: "Child", IdType: &pb.Key_PathElement_Id{Id: 1}},
		}}
		if root := must(entity.Partition{Project: "p"}.ReadKey(key)).Root(); a.holders[a.slots.Index(raftgroup.ID(root))][0] == home {
			return key
		}
	}
}

func upsert(key *pb.Key) *pb.CommitRequest {
	return &pb.CommitRequest{ProjectId: "p", Mutations: []*pb.Mutation{{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: key}}}}}
}

func TestRoutes(t *testing.T) {
	wide, confined := ringAtlas(0), ringAtlas(3)
	b, d := keyAt(wide, "b"), keyAt(wide, "d")
	handle := escort.Escorted.On([]byte{1, 0xac, 0x02, 9})
	begins := &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: &pb.TransactionOptions{}}}
	within := &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_Transaction{Transaction: handle}}
	under := &pb.Query{Filter: &pb.Filter{FilterType: &pb.Filter_CompositeFilter{CompositeFilter: &pb.CompositeFilter{Filters: []*pb.Filter{{}, {
		FilterType: &pb.Filter_PropertyFilter{PropertyFilter: &pb.PropertyFilter{Op: pb.PropertyFilter_HAS_ANCESTOR, Value: &pb.Value{ValueType: &pb.Value_KeyValue{KeyValue: b}}}},
	}}}}}}
	global := &pb.RunQueryRequest{ProjectId: "p", PartitionId: b.GetPartitionId()}
	third := confined.holders[confined.slots.Along(confined.slots.StretchOf("p\x00\x00tenant\x00"), 2)][0]
	newRoot := &pb.Key{PartitionId: b.GetPartitionId(), Path: []*pb.Key_PathElement{{Kind: "Root"}}}
	for name, c := range map[string]struct {
		atlas   *atlas
		request proto.Message
		want    []string
	}{
		"a lookup":                  {wide, &pb.LookupRequest{ProjectId: "p", Keys: []*pb.Key{b}}, []string{"b", "c", "d"}},
		"a lookup of two groups":    {wide, &pb.LookupRequest{ProjectId: "p", Keys: []*pb.Key{b, d}}, []string{"d"}},
		"a lookup that begins":      {wide, &pb.LookupRequest{ProjectId: "p", Keys: []*pb.Key{b}, ReadOptions: begins}, []string{"b"}},
		"a lookup in a transaction": {wide, &pb.LookupRequest{ProjectId: "p", Keys: []*pb.Key{b}, ReadOptions: within}, []string{"000000000000012c"}},
		"a rollback, with no atlas": {nil, &pb.RollbackRequest{Transaction: handle}, []string{"000000000000012c"}},
		"a write":                   {wide, upsert(d), []string{"d"}},
		"a write, with no atlas":    {nil, upsert(d), nil},
		"a new root":                {wide, upsert(newRoot), nil},
		"a confined new root":       {confined, upsert(newRoot), []string{third}},
		"a write with no key":       {wide, &pb.CommitRequest{Mutations: []*pb.Mutation{{}}}, nil},
		"an ancestor query":         {wide, &pb.RunQueryRequest{ProjectId: "p", QueryType: &pb.RunQueryRequest_Query{Query: under}}, []string{"b", "c", "d"}},
		"a global query":            {wide, global, nil},
		"a confined query":          {confined, global, []string{third}},
	} {
		if got := favourites(c.atlas.routeOf(c.request)); !slices.Equal(got, c.want) {
			t.Errorf("%s goes to %v, want %v", name, got, c.want)
		}
	}
}
