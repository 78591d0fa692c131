package e2e

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/kindredtest"
)

func TestCommitWhoseReplyCannotFitWritesNothing(t *testing.T) {
	c, ctx := kindredtest.New(t, kindredtest.Nodes(1)), t.Context()
	parent := datastore.NameKey("K", xs(1500), datastore.NameKey("K", xs(1500), nil))
	put := func(n int) error {
		_, err := c.Client.PutMulti(ctx, slices.Repeat([]*datastore.Key{datastore.IncompleteKey("K", parent)}, n), make([]struct{}, n))
		return err
	}
	expectError(t, put(1370), codes.InvalidArgument, "reply")
	if n, err := c.Client.Count(ctx, datastore.NewQuery("K")); n != 0 || err != nil {
		t.Errorf("the refused commit left %d entities: %v", n, err)
	}
	check(t, put(1350))

	// A transform's result can be longer than the transform.
	var stamps []*pb.PropertyTransform
	for i := range 500 {
		stamps = append(stamps, &pb.PropertyTransform{Property: fmt.Sprint(i), TransformType: &pb.PropertyTransform_SetToServerValue{SetToServerValue: pb.PropertyTransform_REQUEST_TIME}})
	}
	var stamped []*pb.Mutation
	for i := range 600 {
		stamped = append(stamped, upsert(key("Stamped", i+1), nil))
		stamped[i].PropertyTransforms = stamps
	}
	_, err := stubOf(t, c, 0).commit(stamped...)
	expectError(t, err, codes.InvalidArgument, "reply")
	if err := c.Client.Get(ctx, datastore.IDKey("Stamped", 1, nil), new(datastore.PropertyList)); !errors.Is(err, datastore.ErrNoSuchEntity) {
		t.Errorf("looking for a refused entity gave %v", err)
	}
}

// The limits on a key and on a call's keys leave AllocateIds no reply that cannot fit.
func TestLargestAllocationFitsItsReply(t *testing.T) {
	c := kindredtest.New(t, kindredtest.Nodes(1), kindredtest.Project(xs(100)))
	// Numbered elements take the most on the wire beyond what they count for against the limit.
	allocate := func(kindLength int) error {
		var parent *datastore.Key
		for range 99 {
			parent = datastore.IDKey(xs(52), math.MinInt64, parent)
		}
		_, err := c.Client.AllocateIDs(t.Context(), slices.Repeat([]*datastore.Key{datastore.IncompleteKey(xs(kindLength), parent)}, 500))
		return err
	}
	check(t, allocate(80))
	expectError(t, allocate(81), codes.InvalidArgument, "longer than 6144")
}
