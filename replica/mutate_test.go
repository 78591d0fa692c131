package replica

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
)

// stage applies a commit to a writer, and leaves the store as it is.
func (s *store) stage(w kv.Writer, sent ...*pb.Mutation) (raftgroup.Applied, error) {
	group, c := s.command(sent...)
	return s.Apply(w, raftgroup.ID(group), s.record(group).State, s.stamp+1, c.Encode(), true)
}

func child(n int, properties qt.Props) *pb.Entity { return qt.Entity(keyIn("g", n+1), properties) }

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestShortCommandOverLargeEntitiesHoldsFewOfThem(t *testing.T) {
	const count, size = 64, 1_000_000
	s := newStore()
	var increments []*pb.Mutation
	for n := range count {
		s.commit(upsertOf(child(n, qt.Props{"n": n, "text": qt.Unindexed(strings.Repeat("x", size))})))
		increments = append(increments, incrementOf(child(n, nil)))
	}
	increments = append(increments, increments...) // Each entity's mutations are far apart.

	before, held := liveHeap(), 0
	if _, err := s.stage(setter{set: func(_, _ []byte) {
		if held == 0 {
			held = liveHeap() - before
		}
	}}, increments...); err != nil || held > 2*maxRetained {
		t.Errorf("the command held %d bytes as it began to write: %v", held, err)
	}

	res := s.commit(increments...)
	for n := range count {
		stored, err := readEntity(s.engine, entity.EncodeKey(child(n, nil).Key))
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

func TestEarliestRefusalIsTheOneReported(t *testing.T) {
	s := newStore()
	large := func(name string) *pb.Mutation {
		m := upsertOf(child(0, qt.Props{name: qt.Unindexed(strings.Repeat("x", 600_000))}))
		m.PropertyMask = &pb.PropertyMask{Paths: []string{name}}
		return m
	}
	absent := &pb.Mutation{Operation: &pb.Mutation_Update{Update: child(1, nil)}}
	if res := s.commit(large("a"), absent, large("b")); res.Status != Failed || !strings.Contains(res.Failure.Error(), "no entity to update") {
		t.Errorf("got %+v", res.Failure)
	}
	if res := s.commit(large("a"), large("b"), absent); res.Status != Failed || !strings.Contains(res.Failure.Error(), "too big") {
		t.Errorf("got %+v", res.Failure)
	}
}

func TestUnreadableEntityStopsTheReplica(t *testing.T) {
	s, e := newStore(), child(0, qt.Props{"n": 1})
	s.commit(upsertOf(e))
	batch := s.engine.NewBatch()
	batch.Set(kv.Entities.Key(string(entity.EncodeKey(e.Key))), entity.Stored{Version: 1, Created: 1, Properties: []byte{0xff}}.Append(nil))
	if err := batch.Commit(); err != nil {
		t.Fatal(err)
	}
	if applied, err := s.stage(batch, incrementOf(child(0, nil))); err == nil {
		t.Errorf("the replica answered %q, where the others commit", applied.Result)
	}
}
