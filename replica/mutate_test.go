package replica

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
)

// copyingEngine returns copies, as a store on disk does.
type copyingEngine struct{ kv.Engine }

func (e copyingEngine) Get(key []byte) ([]byte, bool, error) {
	value, found, err := e.Engine.Get(key)
	return bytes.Clone(value), found, err
}

// oneGroup applies commits to a single entity group.
type oneGroup struct {
	*Replica
	t     *testing.T
	state []byte
	stamp hlc.Timestamp
}

func newOneGroup(t *testing.T) *oneGroup {
	r, err := Open(copyingEngine{kv.NewMemory()}, sched.Real{}, hlc.New(sched.Real{}))
	if err != nil {
		t.Fatal(err)
	}
	r.DivideBy(make(raftgroup.Layout, 2))
	return &oneGroup{Replica: r, t: t}
}

func child(parent string, n int, properties qt.Props) *pb.Entity {
	return &pb.Entity{Properties: qt.Value(properties).GetEntityValue().GetProperties(), Key: &pb.Key{Path: []*pb.Key_PathElement{
		{Kind: "G", IdType: &pb.Key_PathElement_Name{Name: parent}}, {Kind: "K", IdType: &pb.Key_PathElement_Id{Id: int64(n + 1)}},
	}}}
}

func upsertOf(e *pb.Entity) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}}
}

func incrementOf(e *pb.Entity) *pb.Mutation {
	m := upsertOf(e)
	m.PropertyMask = &pb.PropertyMask{}
	m.PropertyTransforms = []*pb.PropertyTransform{{Property: "n", TransformType: &pb.PropertyTransform_Increment{Increment: qt.Value(1)}}}
	return m
}

func (g *oneGroup) stage(w kv.Writer, sent ...*pb.Mutation) (raftgroup.Applied, error) {
	mutations, err := entity.Partition{Project: "p"}.Mutations(sent, true)
	if err != nil {
		g.t.Fatal(err)
	}
	g.stamp++
	c := Command{Op: OpCommit, Owner: Owner{ID: CommitID{Expires: 1000, Nonce: uint64(g.stamp)}}, Mutations: mutations}
	return g.Apply(w, raftgroup.ID(mutations[0].Key.Root()), g.state, g.stamp, c.Encode())
}

func (g *oneGroup) commit(sent ...*pb.Mutation) Result {
	batch := g.engine.NewBatch()
	applied, err := g.stage(batch, sent...)
	if err != nil || batch.Commit() != nil {
		g.t.Fatal(err)
	}
	g.state = applied.State
	res, err := DecodeResult(applied.Result)
	if err != nil {
		g.t.Fatal(err)
	}
	return res
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestShortCommandOverLargeEntitiesHoldsFewOfThem(t *testing.T) {
	const count, size = 64, 1_000_000
	g := newOneGroup(t)
	var increments []*pb.Mutation
	for n := range count {
		g.commit(upsertOf(child("g", n, qt.Props{"n": n, "text": qt.Unindexed(strings.Repeat("x", size))})))
		increments = append(increments, incrementOf(child("g", n, nil)))
	}
	increments = append(increments, increments...) // Each entity's mutations are far apart.

	before, held := liveHeap(), 0
	if _, err := g.stage(setter{set: func(_, _ []byte) {
		if held == 0 {
			held = liveHeap() - before
		}
	}}, increments...); err != nil || held > 2*maxRetained {
		t.Errorf("the command held %d bytes as it began to write: %v", held, err)
	}

	res := g.commit(increments...)
	for n := range count {
		stored, err := readEntity(g.engine, mustKey(t, child("g", n, nil)))
		if err != nil {
			t.Fatal(err)
		}
		e, _ := entity.DecodeProperties(stored.Properties)
		got := fmt.Sprint(res.Mutations[count+n].Transforms[0].GetIntegerValue(), e.Properties["n"].GetIntegerValue(), len(e.Properties["text"].GetStringValue()))
		if want := fmt.Sprint(n+2, n+2, size); got != want {
			t.Fatalf("entity %d: result, counter and size are %s, want %s", n, got, want)
		}
	}
}

func mustKey(t *testing.T, e *pb.Entity) entity.Key {
	key, err := entity.Partition{Project: "p"}.ReadKey(e.Key)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestEarliestRefusalIsTheOneReported(t *testing.T) {
	g := newOneGroup(t)
	large := func(name string) *pb.Mutation {
		m := upsertOf(child("g", 0, qt.Props{name: qt.Unindexed(strings.Repeat("x", 600_000))}))
		m.PropertyMask = &pb.PropertyMask{Paths: []string{name}}
		return m
	}
	absent := &pb.Mutation{Operation: &pb.Mutation_Update{Update: child("g", 1, nil)}}
	if res := g.commit(large("a"), absent, large("b")); res.Status != Failed || !strings.Contains(res.Failure.Error(), "no entity to update") {
		t.Errorf("got %+v", res.Failure)
	}
	if res := g.commit(large("a"), large("b"), absent); res.Status != Failed || !strings.Contains(res.Failure.Error(), "too big") {
		t.Errorf("got %+v", res.Failure)
	}
}

func TestUnreadableEntityStopsTheReplica(t *testing.T) {
	g, e := newOneGroup(t), child("g", 0, qt.Props{"n": 1})
	g.commit(upsertOf(e))
	batch := g.engine.NewBatch()
	batch.Set(kv.Entities.Key(string(mustKey(t, e))), entity.Stored{Version: 1, Created: 1, Properties: []byte{0xff}}.Append(nil))
	if err := batch.Commit(); err != nil {
		t.Fatal(err)
	}
	if applied, err := g.stage(batch, incrementOf(child("g", 0, nil))); err == nil {
		t.Errorf("the replica answered %q, where the others commit", applied.Result)
	}
}

func TestQueryOfThePastUndoesFewRowsInMemory(t *testing.T) {
	g, values := newOneGroup(t), make([]any, 15_000)
	for i := range values {
		values[i] = i
	}
	g.commit(upsertOf(child(strings.Repeat("x", 1500), 0, nil)))
	for n, wantIndexes := range []bool{true, false} {
		g.commit(upsertOf(child(strings.Repeat("x", 1500), n+1, qt.Props{"a": values})))
		view := g.View(1)
		if rows, err := view.Rows(Scope{}); err != nil || rows.EntitiesOnly == wantIndexes {
			t.Errorf("after %d large writes, indexes are offered: %v, %v", n+1, !rows.EntitiesOnly, err)
		}
		view.Close()
	}
}
