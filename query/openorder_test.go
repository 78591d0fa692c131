package query

import (
	"encoding/hex"
	"fmt"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// spelledOut returns a query with an order for each of some columns.
func spelledOut(sent *pb.Query, columns []index.Property) *pb.Query {
	q := proto.CloneOf(sent)
	q.Order = qt.Select("", nil, orderTexts(columns)...).Order
	return q
}

func orderTexts(columns []index.Property) (texts []string) {
	for _, c := range columns {
		texts = append(texts, map[bool]string{true: "-"}[c.Descending]+c.Name)
	}
	return texts
}

func TestOpenOrderFollowsAnIndexThatFits(t *testing.T) {
	project := func(filter *pb.Filter, orders ...string) *pb.Query {
		return qt.Project(qt.Select("A", filter, orders...), "a", "b", "c")
	}
	for _, c := range []struct {
		q        *pb.Query
		declared []string
		want     string
	}{
		{project(nil), []string{"A c -a b"}, "c -a b __key__"},
		{project(nil), []string{"A c a b", "A b a c"}, "c a b __key__"},
		{project(nil), []string{"A c a b", "A a b c"}, "a b c __key__"},
		{project(nil), []string{"B c a b", "A c a", "A x c a b", "A c a b x", "A ancestor c a b"}, "a b c __key__"},
		{project(nil, "-b"), []string{"A b a c", "A -b c a"}, "-b c a __key__"},
		{project(nil, "__key__"), []string{"A __key__ c b a"}, "__key__ a b c"},
		{project(qt.Where("b", ">", 1)), []string{"A c b a", "A -b c a"}, "b c a __key__"},
		{project(qt.Where("x", "in", upTo(3))), []string{"A c b a", "A x b a c"}, "b a c __key__"},
		{qt.Distinct(project(nil), "a", "c"), []string{"A b c a", "A c a -b"}, "c a -b __key__"},
		{qt.Project(qt.Select("A", qt.Where("x", "=", 1)), "a"), []string{"A x -a"}, "-a __key__"},
	} {
		q := must(Compile(partition, FollowIndex(partition, c.q, defineAll(c.declared...)), nil))
		if got := fmt.Sprint(orderTexts(q.columns)); got != "["+c.want+"]" {
			t.Errorf("with %q, %v goes by %s, want %s", c.declared, c.q, got, c.want)
		}
	}
}

// Each batch finds other indexes declared, and other ones to read.
func TestRandomQueriesKeepTheOrderThatTheyBeganIn(t *testing.T) {
	rearranged := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := newWorld(t, seed, map[string]int{})
		for _, sent := range slices.DeleteFunc(w.queries, func(q *pb.Query) bool { return q.FindNearest != nil }) {
			byName := must(Compile(partition, sent, nil))
			declared := byName.MissingIndexes(nil)
			for _, d := range declared {
				tail := d.Properties[w.IntN(len(d.Properties)):]
				w.Shuffle(len(tail), func(i, j int) { tail[i], tail[j] = tail[j], tail[i] })
				tail[0].Descending = w.IntN(2) == 0
			}
			columns, model := must(Compile(partition, FollowIndex(partition, sent, declared), nil)).columns, sent
			if !slices.Equal(columns, byName.columns) {
				rearranged++
				model = spelledOut(sent, columns)
			}
			batch := must(qt.Drain(sent, func(q *pb.Query) (*pb.QueryResultBatch, error) {
				q, declared = FollowIndex(partition, q, declared), w.composites[w.IntN(len(w.composites)):]
				return w.batch(t, q)
			}))
			same := func(got *pb.EntityResult, want *pb.Entity) bool { return proto.Equal(got.Entity, want) }
			if !slices.EqualFunc(batch.EntityResults, qt.Evaluate(w.entities, model), same) {
				t.Fatalf("seed %d: %v does not give the results of %v", seed, sent, model)
			}
		}
	}
	if *seeds >= defaultSeeds && rearranged == 0 {
		t.Error("no query followed an index")
	}
}

func TestStoredCursorKeepsTheOrderOfADeletedIndex(t *testing.T) {
	s := newStore(defineAll("A b -a"), numbered(4, func(id int) qt.Props { return qt.Props{"a": id, "b": id % 2} })...)
	q := qt.Project(qt.Select("A", nil), "a", "b")
	first, stats := s.run(FollowIndex(partition, limit(proto.CloneOf(q), 1), s.composites))
	wantIDs(t, first, 4)
	const stored = "02030201000102514dea0219e5fb41001a0400010f4d1a7c"
	if got := hex.EncodeToString(first.EndCursor); got != stored || stats.IndexEntries > 2 || stats.Entities > 0 {
		t.Errorf("the cursor is %s, after reading %+v", got, stats)
	}

	s.composites, q.StartCursor = nil, must(hex.DecodeString(stored))
	rest, _ := s.run(q)
	wantIDs(t, rest, 2, 3, 1)
	q.Order = qt.Select("A", nil, "-b", "a", "-"+entity.KeyProperty).Order
	back, _ := s.run(q)
	wantIDs(t, back, 4)
}
