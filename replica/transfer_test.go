package replica

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestImportMakesAnyReplicaEqual(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		from, to := newStore(), newStore()
		for range 30 {
			from.writeAtRandom(random)
			to.writeAtRandom(random)
		}
		from.apply(rootOf("g"), Command{Op: OpReserve, Keys: []entity.Key{entity.EncodeKey(keyIn("g", 9))}})
		kept, stale := from.lock(keyIn("g", 1)), to.lock(keyIn("h", 1))
		for _, key := range someKeys {
			to.install(from, entity.EncodeKey(key).Root(), 1+random.IntN(200))
		}

		spaces := slices.Concat(replicated, entitiesAndIndexes)
		if !maps.Equal(rowsOf(to.engine, spaces...), rowsOf(from.engine, spaces...)) {
			t.Fatalf("seed %d: the rows differ", seed)
		}
		if !maps.Equal(to.usageByKind(""), from.usageByKind("")) {
			t.Errorf("seed %d: usage is %v, want %v", seed, to.usageByKind(""), from.usageByKind(""))
		}
		if locks := to.Locks(); len(locks) != 1 || locks[0].ID != kept.ID || to.AwaitRelease(t.Context(), stale, 0) != nil {
			t.Errorf("seed %d: the locks are %v", seed, locks)
		}
	}
}

func TestImportRemovesALargeGroupInSteps(t *testing.T) {
	s := newStore()
	for id := 1; id <= 5; id++ {
		s.put(keyIn("g", id), qt.Props{"text": qt.Unindexed(strings.Repeat("x", importBytes/2))})
	}
	if calls := s.install(newStore(), rootOf("g"), 1); calls != 3 {
		t.Errorf("it took %d calls, want 3", calls)
	}
	if left := rowsOf(s.engine, slices.Concat(replicated, entitiesAndIndexes)...); len(left) > 0 {
		t.Errorf("%d rows are left", len(left))
	}
}

// The rows that are stored never show its deletions here, so an import that started over would not end.
func TestImportGoesOnFromWhereItLeftOff(t *testing.T) {
	from, to, group := newStore(), newStore(), raftgroup.ID(rootOf("g"))
	for id := 1; id <= 10; id += 2 {
		to.put(keyIn("g", id), qt.Props{"text": qt.Unindexed(strings.Repeat("x", importBytes/2))})
		from.put(keyIn("g", id+1), qt.Props{"a": id})
	}
	before, chunk := to.engine.Snapshot(), from.chunk(group, nil, 1<<20)
	defer before.Close()
	var resume []byte
	for range 3 {
		to.batch(func(w kv.Writer) { resume = must(to.Import(w, before, group, chunk.From(resume))) })
	}
	if resume != nil {
		t.Errorf("it would go on from %q", resume)
	}
	if !maps.Equal(rowsOf(to.engine, entitiesAndIndexes...), rowsOf(from.engine, entitiesAndIndexes...)) {
		t.Error("the rows differ")
	}
	if !maps.Equal(to.usageByKind(""), from.usageByKind("")) {
		t.Errorf("usage is %v, want %v", to.usageByKind(""), from.usageByKind(""))
	}
}

func TestImportFillsAndErasesOneGroup(t *testing.T) {
	from, to, group := newStore(), newStore(), raftgroup.ID(rootOf("g"))
	for _, s := range []*store{from, to} {
		s.put(keyIn("gg", 1), qt.Props{"a": 1})
	}
	from.put(keyIn("g", 1), qt.Props{"a": 1})
	without := rowsOf(to.engine, entitiesAndIndexes...)
	to.batch(func(w kv.Writer) { must(to.Import(w, nil, group, from.chunk(group, nil, 1<<20))) })
	if !maps.Equal(rowsOf(to.engine, entitiesAndIndexes...), rowsOf(from.engine, entitiesAndIndexes...)) {
		t.Error("the filled group differs")
	}
	to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, raftgroup.Chunk{})) })
	if !maps.Equal(rowsOf(to.engine, entitiesAndIndexes...), without) {
		t.Error("erasing the group did not leave just the other")
	}
}

func TestImportedGroupHasItsPast(t *testing.T) {
	from, to := newStore(), newStore()
	var moments []hlc.Timestamp
	for n := range 12 {
		for _, group := range []string{"f", "g", "gg"} {
			from.put(keyIn(group, 1+n%3), qt.Props{"a": n})
		}
		from.commit(deleteOf(keyIn("g", 1+(n+1)%3)))
		moments = append(moments, from.stamp)
		from.stamp = from.stamp.Add(Period / 3)
	}
	for _, group := range []string{"g", "gg", "f"} {
		to.install(from, rootOf(group), 50)
		for key := range rowsOf(to.engine, kv.History) {
			if owner, _ := splitHistoryKey([]byte(key)); group == "g" && owner.Root() != rootOf("g") {
				t.Fatalf("the history of %s came with another group", owner)
			}
		}
	}
	for _, at := range moments {
		var seen [2]map[string]string
		for i, s := range []*store{from, to} {
			view := s.View(at)
			rows := must(view.Rows(t.Context(), Scope{}))
			seen[i] = rowsOf(rows.Reader, kv.Entities)
			view.Close()
		}
		if len(seen[0]) == 0 || !maps.Equal(seen[0], seen[1]) {
			t.Errorf("at %v the copy has %q, want %q", at, seen[1], seen[0])
		}
	}
}

func TestImportedGroupLacksThePastThatItsSourceCollected(t *testing.T) {
	from, to := newStore(), newStore()
	to.put(keyIn("h", 1), nil)
	from.put(keyIn("g", 1), nil)
	then := from.stamp
	from.put(keyIn("g", 1), qt.Props{"a": 1})
	check(from.Collect(Horizon{All: from.stamp.Add(2 * Period)}))
	to.install(from, rootOf("g"), 1)
	to.restart()

	view := to.View(then)
	defer view.Close()
	if _, err := view.Rows(t.Context(), Scope{}); !errors.Is(err, ErrNoHistory) {
		t.Errorf("a query of all groups: %v", err)
	}
	for name, want := range map[string]error{"g": ErrNoHistory, "h": nil} {
		_, err := view.Group(rootOf(name))
		walkErr := view.Entities("", "\xff", func(root entity.Key) bool { return root == rootOf(name) }, func(entity.Key, entity.Stored) bool { return true })
		if !errors.Is(err, want) || !errors.Is(walkErr, want) {
			t.Errorf("group %s: a lookup gives %v and a walk %v, want %v", name, err, walkErr, want)
		}
	}
}

// A query that has caught up to its time may open its view between any two chunks.
func TestPastStaysTheSameThroughoutAnImport(t *testing.T) {
	from, to, group := newStore(), newStore(), raftgroup.ID(rootOf("g"))
	from.putMany(inG, 1, 200, 1)
	to.install(from, rootOf("g"), 1<<20)
	then := to.now()
	from.putMany(inG, 50, 250, 2)
	for id := 1; id < 200; id += 7 {
		from.commit(deleteOf(inG(id)))
	}
	for chunk, more := (raftgroup.Chunk{}), true; more; more = chunk.End != nil {
		chunk = from.chunk(group, chunk.End, 1000)
		to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, chunk)) })
		to.wantRows(t, kindK, then)
	}
}

func TestImportReleasesALockOnlyOnceItsWritesShow(t *testing.T) {
	from, to, group := newStore(), newStore(), raftgroup.ID(rootOf("g"))
	l := to.lock(keyIn("g", 2))
	from.put(keyIn("g", 1), nil)
	from.put(keyIn("g", 2), nil)
	first := from.chunk(group, nil, 1)
	to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, first)) })
	if err := to.AwaitRelease(t.Context(), l, 0); !errors.Is(err, sched.ErrTimeout) {
		t.Errorf("after the first chunk, waiting for the lock gives %v", err)
	}
	to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, from.chunk(group, first.End, 1<<20))) })
	if err := to.AwaitRelease(t.Context(), l, 0); err != nil || to.LockCount() != 0 {
		t.Errorf("after the last, there are %d locks: %v", to.LockCount(), err)
	}
}

func TestHalfInstalledGroupIsNotRead(t *testing.T) {
	s := newStore()
	s.batch(func(w kv.Writer) { putRecord(w, rootOf("g"), raftgroup.Record{Installing: 7}) })
	view := s.View(0)
	defer view.Close()
	if _, err := view.Group(rootOf("g")); !errors.Is(err, ErrInstalling) {
		t.Errorf("got %v", err)
	}
}

func TestLockIsReleasedOnlyOnceItsWritesShow(t *testing.T) {
	s := newStore()
	l := s.lock(keyIn("g", 1))
	if !l.Hides(0, Scope{}) || !l.Hides(l.Stamp, Scope{Kind: "K"}) || l.Hides(l.Stamp-1, Scope{}) || l.Hides(0, Scope{Kind: "G"}) {
		t.Error("the lock must hide a write from just the reads of its entity, at or after its stamp")
	}
	s.batch(func(w kv.Writer) {
		resolve := Command{Op: OpResolve, Owner: l.Owner, At: l.Stamp}
		must(s.Apply(w, raftgroup.ID(l.Group), nil, s.stamp+1, resolve.Encode(), true))
		if err := s.AwaitRelease(t.Context(), l, 0); !errors.Is(err, sched.ErrTimeout) || s.LockCount() != 1 {
			t.Errorf("with the resolve only staged, there are %d locks: %v", s.LockCount(), err)
		}
	})
	if err := s.AwaitRelease(t.Context(), l, 0); err != nil || len(s.LocksOf(l.Group)) != 0 {
		t.Errorf("after the flush, there are %d locks: %v", s.LockCount(), err)
	}
}

// The second copy finds the deleted entity's history stored, and the entity gone, so it has nothing to log.
func TestKeptOverlayOutlivesACopyThatIsDroppedAndMadeAgain(t *testing.T) {
	from, to, group := newStore(), newStore(), raftgroup.ID(rootOf("g"))
	to.undoings.limits.worthKeeping = 0
	from.putMany(inG, 1, 4, 1)
	to.install(from, rootOf("g"), 1<<20)
	then := to.now()
	from.commit(deleteOf(inG(1)))

	// A pass brings the history, and is cut short before the entities.
	first := from.chunk(group, nil, 1<<20)
	first.End = kv.Entities.Key("")
	first.Rows = slices.DeleteFunc(first.Rows, func(row raftgroup.Row) bool { return first.Past(row.Key) })
	to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, first)) })
	to.wantRows(t, kindK, then)

	to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, raftgroup.Chunk{})) })
	to.install(from, rootOf("g"), 1)
	to.wantRows(t, kindK, then)
}

func TestErasureForgetsTheLocksOfAnUnfinishedImport(t *testing.T) {
	from, to, group := newStore(), newStore(), raftgroup.ID(rootOf("g"))
	to.lock(keyIn("g", 1))
	from.putMany(inG, 1, 4, 1)
	to.batch(func(w kv.Writer) { must(to.Import(w, to.engine, group, from.chunk(group, nil, 1))) })
	to.batch(func(w kv.Writer) { check(to.Erase(w, raftgroup.Span(entity.ProjectPrefix("p")))) })
	if to.LockCount() != 0 || len(to.locks.superseded) != 0 {
		t.Errorf("%d locks are held, and %d superseded", to.LockCount(), len(to.locks.superseded))
	}
}
