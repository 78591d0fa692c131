package bulk_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// startPaged returns a cluster in which no node has everything, and a revert has many pages.
func startPaged(t *testing.T) *ct.Cluster {
	config := devcluster.Config{Nodes: 4}
	config.Server.Node.FeedLimits = service.FeedLimits{Listed: 4000, Fetched: 600, Line: 1000}
	return ct.Start(t, config)
}

func present(t *testing.T, c *ct.Cluster) time.Time {
	snapshot, err := remote(c, 0).Snapshot(t.Context(), opsapi.Selection{})
	ct.Check(t, err)
	return snapshot.Time()
}

func write(t *testing.T, c *ct.Cluster, key *pb.Key, properties qt.Props) {
	req := ct.Upserts(qt.Entity(key, properties))
	if properties == nil {
		req.Mutations[0].Operation = &pb.Mutation_Delete{Delete: key}
	}
	req.DatabaseId = key.GetPartitionId().GetDatabaseId()
	_, err := c.API(0).Commit(t.Context(), req)
	ct.Check(t, err)
}

func ignore(opsapi.RevertStep) error { return nil }

func beginRevert(t *testing.T, c *ct.Cluster, filter feed.Filter, to time.Time) *bulk.Revert {
	r, err := remote(c, 1).BeginRevert(t.Context(), filter, to)
	ct.Check(t, err)
	return r
}

func applied(t *testing.T, r *bulk.Revert) bulk.Actions {
	done, err := r.Apply(t.Context(), ignore)
	ct.Check(t, err)
	return done.Total()
}

// Each round goes back to any earlier moment, and so across earlier reverts.
func TestRevertAtRandom(t *testing.T) {
	c, random := startPaged(t), rand.New(rand.NewPCG(1, 0))
	pick := func(names ...string) string { return names[random.IntN(len(names))] }
	filters := []feed.Filter{
		{}, {Project: "a"}, {Namespaces: []string{"n"}}, {Project: "b", Databases: []string{"d"}},
		{Project: "a", Databases: []string{""}, Namespaces: []string{""}, Kinds: []string{"K"}}, {Kinds: []string{"K", "L"}},
	}
	type moment struct {
		at       time.Time
		entities []*pb.Entity
	}
	var moments []moment
	note := func() []*pb.Entity {
		moments = append(moments, moment{present(t, c), exported(t, remote(c, 0), opsapi.Selection{})})
		return moments[len(moments)-1].entities
	}
	note()
	for _, filter := range slices.Repeat(filters, 2) {
		for range 120 {
			key := qt.Key(pick("a", "b"), "G", 1+random.IntN(3), pick("K", "L", "M"), 1+random.IntN(2))
			key.PartitionId.DatabaseId, key.PartitionId.NamespaceId = pick("", "d"), pick("", "n")
			write(t, c, key, []qt.Props{nil, {}, {"n": random.IntN(3), "list": []any{1.5, "x"}}}[random.IntN(3)])
		}
		then, now := moments[random.IntN(len(moments))], note()
		passes := func(e *pb.Entity) bool { return filter.Passes(entity.EncodeKey(e.GetKey())) }
		want := slices.Concat(
			slices.DeleteFunc(slices.Clone(now), passes),
			slices.DeleteFunc(slices.Clone(then.entities), func(e *pb.Entity) bool { return !passes(e) }))

		r := beginRevert(t, c, filter, then.at)
		planned, err := r.Plan(t.Context(), ignore)
		ct.Check(t, err)
		wantEntities(t, exported(t, remote(c, 2), opsapi.Selection{}), now)
		if done := applied(t, r); done != planned.Total() || done.Create-done.Delete != int64(len(want)-len(now)) {
			t.Fatalf("%+v: planned %+v and did %+v, to go from %d entities to %d", filter, planned.Total(), done, len(now), len(want))
		}
		wantEntities(t, note(), want)
		wantEntities(t, exported(t, remote(c, 3), opsapi.Selection{ReadTime: then.at}), then.entities)
	}
}

func TestRevertSparesWhatIsWrittenAfterItBegins(t *testing.T) {
	c := startPaged(t)
	key := func(name string) *pb.Key { return qt.Key(ct.Project, "G", 1, "K", name) }
	old, mistake, rival := qt.Props{"v": "old"}, qt.Props{"v": "mistake"}, qt.Props{"v": "rival"}
	stories := map[string][3]qt.Props{
		"changed": {old, mistake, rival}, "changed, then deleted": {old, mistake, nil}, "deleted": {old, nil, rival},
		"made": {nil, mistake, rival}, "mended by hand": {old, mistake, old}, "right until then": {old, old, rival},
	}
	act := func(step int) {
		for name, story := range stories {
			write(t, c, key(name), story[step])
		}
	}
	act(0)
	to := present(t, c)
	act(1)
	write(t, c, key("left alone"), mistake)
	r := beginRevert(t, c, feed.Filter{}, to)
	act(2)
	var want []*pb.Entity
	for name, story := range stories {
		if story[2] != nil {
			want = append(want, qt.Entity(key(name), story[2]))
		}
	}
	// The second time, every page is a request that has been sent again.
	for range 2 {
		if done := applied(t, r); done != (bulk.Actions{Change: 1, Delete: 1, Spare: 4}) {
			t.Errorf("the revert did %+v", done)
		}
		wantEntities(t, exported(t, remote(c, 0), opsapi.Selection{}), want)
	}
}

func TestRevertThatIsInterruptedOrLosesItsNode(t *testing.T) {
	c := startPaged(t)
	numbered := func(from, to int, value string) (all []*pb.Entity) {
		for id := from; id < to; id++ {
			all = append(all, qt.Entity(qt.Key(ct.Project, "K", id), qt.Props{"v": value}))
		}
		return all
	}
	c.Put(numbered(1, 100, "old")...)
	to := present(t, c)
	c.Put(numbered(50, 150, "mistake")...)

	first := beginRevert(t, c, feed.Filter{}, to)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if _, err := first.Apply(ctx, func(opsapi.RevertStep) error { interrupt(); return nil }); !errors.Is(err, context.Canceled) {
		t.Fatalf("the interrupted revert gave %v", err)
	}
	second := beginRevert(t, c, feed.Filter{}, to)
	ct.Check(t, c.Stop(t.Context(), 1))
	if done := applied(t, second); done.Written() != 100-first.Done.Load() || done.Written() == 0 || done.Spare != 0 {
		t.Errorf("after %d entities, the second run did %+v", first.Done.Load(), done)
	}
	wantEntities(t, exported(t, remote(c, 0), opsapi.Selection{}), numbered(1, 100, "old"))

	undo, err := remote(c, 0).BeginRevert(t.Context(), feed.Filter{}, first.From())
	ct.Check(t, err)
	applied(t, undo)
	wantEntities(t, exported(t, remote(c, 0), opsapi.Selection{}), append(numbered(1, 50, "old"), numbered(50, 150, "mistake")...))
}
