package retire

import (
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func listOf(ticket uint64, groups ...seating.GroupID) List {
	return List{Slot: 1, Epoch: 2, Ticket: ticket, Groups: groups}
}

func TestAListOnlyShrinksAndOnlyForItsOwnAttempt(t *testing.T) {
	var table Table
	for i, step := range []struct {
		offered List
		ok      bool
		want    []seating.GroupID
	}{
		{listOf(7, "a", "awake", "b"), true, []seating.GroupID{"a", "b"}},
		{listOf(8, "b"), false, []seating.GroupID{"a", "b"}},
		{listOf(7, "a", "new"), true, []seating.GroupID{"a"}},
		{listOf(7, "a", "awake", "b"), true, []seating.GroupID{"a"}},
	} {
		_, ok := table.Offer(step.offered, func(id seating.GroupID) bool { return id != "awake" })
		if got := table.Lists()[0].Groups; ok != step.ok || !slices.Equal(got, step.want) || table.Has("b") != slices.Contains(step.want, "b") {
			t.Fatalf("offer %d gave %t, and left %q", i, ok, got)
		}
	}
}

func TestAListOutlastsARestartUntilItEnds(t *testing.T) {
	var table Table
	engine := kv.NewMemory()
	batch := engine.NewBatch()
	expect := func(retired bool) {
		t.Helper()
		if err := batch.Commit(); err != nil {
			t.Fatal(err)
		}
		if loaded, err := Load(engine); err != nil || loaded.Has("a") != retired {
			t.Fatalf("loaded %+v (%v)", loaded, err)
		}
	}
	table.Offer(listOf(7, "a"), func(seating.GroupID) bool { return true })
	table.Store(batch, 1)
	expect(true)
	table.End(batch, 1)
	expect(false)
}

func FuzzList(f *testing.F) {
	codectest.Wire[List]().Fuzz(f, map[string]List{"01 02 07 02 0161 0162": listOf(7, "a", "b")})
}
