package txn

import (
	"context"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
)

func TestOnlyWideCommitsWaitForTheBudget(t *testing.T) {
	const size = 100
	c := &admission{groups: budget.New(sched.Real{}, "groups", budget.Limit{Size: size}), bytes: budget.New(sched.Real{}, "bytes", byteLimit)}
	admit := func(count int, path ...*pb.Key_PathElement) (int, error) {
		sent := make([]*pb.Mutation, count)
		for i := range sent {
			sent[i] = &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: &pb.Entity{Key: &pb.Key{Path: path}}}}
		}
		mutations, err := entity.Partition{Project: "p"}.Mutations(sent, false)
		if err != nil {
			t.Fatal(err)
		}
		taken, err := c.admit(context.Background(), mutations)
		c.bytes.Give(taken.bytes)
		return taken.groups, err
	}
	fresh, parent := &pb.Key_PathElement{Kind: "K"}, &pb.Key_PathElement{Kind: "P", IdType: &pb.Key_PathElement_Id{Id: 1}}
	if taken, err := admit(5*size, fresh); taken != size || err != nil {
		t.Fatalf("a commit wider than the budget taken %d, with %v", taken, err)
	}
	if _, err := admit(fewGroups+1, fresh); !dberr.Is(err, dberr.Exhausted) {
		t.Errorf("a wide commit beside it gave %v", err)
	}
	if _, err := admit(fewGroups, fresh); err != nil {
		t.Errorf("a narrow commit gave %v", err)
	}
	if _, err := admit(5*size, parent, fresh); err != nil {
		t.Errorf("a large commit to one group gave %v", err)
	}
}

func TestEveryHugeGroupIsFoundInAnyOrderOfMutations(t *testing.T) {
	megabyte := map[string]*pb.Value{"b": {ValueType: &pb.Value_BlobValue{BlobValue: make([]byte, 1_000_000)}, ExcludeFromIndexes: true}}
	var sent []*pb.Mutation
	for _, parent := range []int64{1, 2, 3, 1, 2, 3, 2, 1, 1} {
		path := []*pb.Key_PathElement{{Kind: "P", IdType: &pb.Key_PathElement_Id{Id: parent}}, {Kind: "K"}}
		sent = append(sent, &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: &pb.Entity{Key: &pb.Key{Path: path}, Properties: megabyte}}})
	}
	mutations, err := entity.Partition{Project: "p"}.Mutations(sent, false)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := hugeGroups(mutations), []entity.Key{mutations[1].Key.Root(), mutations[0].Key.Root()}; !slices.Equal(got, want) {
		t.Errorf("the huge groups are %v, want %v", got, want)
	}
}
