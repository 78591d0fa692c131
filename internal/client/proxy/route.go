package proxy

import (
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Any node answers any call, so a route is only a hint. A wrong one, or none, costs a hop.

// sampled is how many of a call's keys or slots decide its route.
const sampled = 8

// route says how much of a call each node could serve without asking another. A node that is left out scores zero.
type route []score

type score struct {
	node   string
	points int
}

func (r route) scoreOf(node string) int {
	if i := r.index(node); i >= 0 {
		return r[i].points
	}
	return 0
}

func (r route) index(node string) int {
	return slices.IndexFunc(r, func(s score) bool { return s.node == node })
}

// withSlot counts a slot's holders. For a write its home counts most, since that mostly leads.
func (r route) withSlot(holders []string, writes bool) route {
	for seat, node := range holders {
		points := 2
		if writes && seat == 0 {
			points = 3
		}
		if i := r.index(node); i >= 0 {
			r[i].points += points
		} else {
			r = append(r, score{node, points})
		}
	}
	return r
}

// atlas is a cluster's layout, as of a version of its catalog.
type atlas struct {
	version uint64
	// slots only tells a group's slot. holders has each slot's nodes.
	slots   raftgroup.Layout
	holders [][]string
}

// newAtlas returns nil for a layout that has no slot for clients.
func newAtlas(version uint64, layout opsapi.Layout) *atlas {
	if len(layout.Slots) <= raftgroup.SystemSlot+1 || layout.SlotsPerNamespace < 0 {
		return nil
	}
	a := &atlas{version, make(raftgroup.Layout, len(layout.Slots)), layout.Slots}
	a.slots.Confine(layout.SlotsPerNamespace)
	return a
}

type (
	inDatabase interface {
		GetProjectId() string
		GetDatabaseId() string
	}
	reading interface {
		inDatabase
		GetReadOptions() *pb.ReadOptions
	}
	querying interface {
		reading
		GetPartitionId() *pb.PartitionId
	}
)

// routeOf returns a request's route. With a nil atlas only a transaction has one.
func (a *atlas) routeOf(request proto.Message) route {
	if node, found := escort.Coordinator(handleOf(request)); found {
		return route{{peer.NodeID(node).String(), 1}}
	}
	if a == nil {
		return nil
	}
	var r route
	switch request := request.(type) {
	case *pb.LookupRequest:
		for _, key := range sample(request.GetKeys()) {
			r = a.withKey(r, request, key, locks(request))
		}
	case *pb.CommitRequest:
		for _, m := range sample(request.GetMutations()) {
			r = a.withKey(r, request, keyOf(m), true)
		}
	case *pb.RunQueryRequest:
		r = a.ofQuery(request, request.GetQuery())
	case *pb.RunAggregationQueryRequest:
		r = a.ofQuery(request, request.GetAggregationQuery().GetNestedQuery())
	}
	return r
}

func sample[T any](all []T) []T { return all[:min(len(all), sampled)] }

func handleOf(request proto.Message) []byte {
	switch request := request.(type) {
	case interface{ GetTransaction() []byte }:
		return request.GetTransaction()
	case reading:
		return request.GetReadOptions().GetTransaction()
	}
	return nil
}

// locks reports whether a read begins a transaction that may write. Its node will see the commit through.
func locks(read reading) bool {
	begun := read.GetReadOptions().GetNewTransaction()
	return begun != nil && begun.GetReadOnly() == nil
}

func keyOf(m *pb.Mutation) *pb.Key {
	for _, e := range []*pb.Entity{m.GetInsert(), m.GetUpdate(), m.GetUpsert()} {
		if e != nil {
			return e.GetKey()
		}
	}
	return m.GetDelete()
}

func partitionOf(request inDatabase, id *pb.PartitionId) entity.Partition {
	return entity.Partition{Project: request.GetProjectId(), Database: request.GetDatabaseId(), Namespace: id.GetNamespaceId()}
}

func (a *atlas) withKey(r route, request inDatabase, key *pb.Key, writes bool) route {
	p, path := partitionOf(request, key.GetPartitionId()), key.GetPath()
	if len(path) == 0 || path[0].GetIdType() == nil { // A node gives a new root an ID whose group it leads, if it can.
		return a.withNamespace(r, p, writes)
	}
	return r.withSlot(a.holders[a.slots.Index(raftgroup.ID(p.Key(path[0])))], writes)
}

// withNamespace counts nothing for a namespace that is too wide to be nearer one node than another.
func (a *atlas) withNamespace(r route, p entity.Partition, writes bool) route {
	if stretch := a.slots.StretchOf(p.Prefix()); stretch.Width <= sampled {
		for n := range stretch.Width {
			r = r.withSlot(a.holders[a.slots.Along(stretch, n)], writes)
		}
	}
	return r
}

func (a *atlas) ofQuery(request querying, q *pb.Query) route {
	if ancestor := ancestorIn(q.GetFilter()); ancestor != nil {
		return a.withKey(nil, request, ancestor, locks(request))
	}
	return a.withNamespace(nil, partitionOf(request, request.GetPartitionId()), false)
}

func ancestorIn(filter *pb.Filter) *pb.Key {
	if f := filter.GetPropertyFilter(); f.GetOp() == pb.PropertyFilter_HAS_ANCESTOR {
		return f.GetValue().GetKeyValue()
	}
	for _, part := range filter.GetCompositeFilter().GetFilters() {
		if key := ancestorIn(part); key != nil {
			return key
		}
	}
	return nil
}
