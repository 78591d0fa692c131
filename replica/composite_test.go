package replica

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

var (
	byAThenB = []index.Property{{Name: "a"}, {Name: "b", Descending: true}}
	indexOfK = index.Definition{ID: 1, Kind: "K", Properties: byAThenB}
	indexOfG = index.Definition{ID: 2, Kind: "G", Ancestor: true, Properties: byAThenB}
)

func (s *store) declare(indexes ...index.Definition) {
	s.batch(func(w kv.Writer) { s.Declare(w, indexes) })
}

func (s *store) buildOneStep() (more bool) {
	s.batch(func(w kv.Writer) { more = must(s.BuildSome(w, 1)) })
	return more
}

func (s *store) finishBuilds() {
	for more := true; more; {
		more = s.buildOneStep()
	}
}

// usageByKind sums the counters, by project and kind.
func (s *store) usageByKind(prefix string) map[string]Usage {
	sums := map[string]Usage{}
	check(s.Usage(prefix, func(p entity.Partition, kind string, _ int, u Usage) {
		sums[p.Project+"/"+kind] = sums[p.Project+"/"+kind].Plus(u)
	}))
	return sums
}

// wantExactUsage compares the counters with a scan.
func (s *store) wantExactUsage(t *testing.T) {
	t.Helper()
	var got, want Usage
	for _, u := range s.usageByKind("") {
		got = got.Plus(u)
	}
	for key, value := range rowsOf(s.engine, entitiesAndIndexes...) {
		switch kv.Space(key[0]) {
		case kv.Entities:
			want.Entities++
			want.EntityBytes += int64(len(key) - 1 + len(must(entity.DecodeStored([]byte(value))).Properties))
		case kv.CompositeIndex:
			want.CompositeRows++
			want.CompositeBytes += int64(len(key))
		default:
			want.BuiltInRows++
			want.BuiltInBytes += int64(len(key))
		}
	}
	if got != want {
		t.Errorf("the counters have %+v, and the store %+v", got, want)
	}
}

func TestBuildAmidWritesAndRestartsGivesTheRowsOfAnOldIndex(t *testing.T) {
	for seed := range uint64(20) {
		early, late := newStore(), newStore()
		early.declare(indexOfK, indexOfG)
		early.finishBuilds()
		writes := map[*store]*rand.Rand{early: rand.New(rand.NewPCG(seed, 0)), late: rand.New(rand.NewPCG(seed, 0))}
		write := func() {
			for s, random := range writes {
				s.writeAtRandom(random)
			}
		}
		for range 20 {
			write()
		}
		late.declare(indexOfK, indexOfG)
		if len(late.Composites()) > 0 {
			t.Fatal("an index is offered before it is built")
		}
		for step := 0; late.buildOneStep(); step++ {
			late.wantSoundIndexes(t)
			write()
			if step%3 == 0 {
				late.restart()
			}
		}
		if len(late.Composites()) != 2 || !maps.Equal(rowsOf(late.engine, kv.CompositeIndex), rowsOf(early.engine, kv.CompositeIndex)) {
			t.Fatalf("seed %d: %d indexes are offered, or their rows differ", seed, len(late.Composites()))
		}
		late.wantExactUsage(t)

		write()
		late.declare(indexOfG)
		if offered := late.Composites(); len(offered) != 1 || offered[0].ID != indexOfG.ID || len(must(late.Builds())) != 1 {
			t.Errorf("seed %d: after a drop, the indexes are %v", seed, offered)
		}
		late.wantExactUsage(t)
	}
}

func TestExplodedIndexServesNoQueryUntilItsEntityIsErased(t *testing.T) {
	s, values := newStore(), make([]any, 150)
	for i := range values {
		values[i] = i
	}
	s.declare(indexOfK)
	s.finishBuilds()
	s.put(qt.Key("q", "K", 1), qt.Props{"a": 1, "b": 2})
	s.put(keyIn("g", 1), qt.Props{"a": values, "b": values})
	s.restart()
	if b := must(s.Builds())[0]; b.Exploded != `p[G: "g", K: 1]` || len(s.Composites()) > 0 {
		t.Errorf("the build is %+v, and %d indexes are offered", b, len(s.Composites()))
	}
	s.erase("p")
	s.finishBuilds()
	if len(s.Composites()) != 1 || len(rowsOf(s.engine, kv.CompositeIndex)) != 1 {
		t.Error("the index was not built again")
	}
	s.wantExactUsage(t)
}

func TestUsageIsCountedByProjectAndKind(t *testing.T) {
	s := newStore()
	for _, key := range someKeys {
		s.put(key, qt.Props{"a": 1})
	}
	check(s.FoldUsage())
	s.commit(deleteOf(keyIn("g", 1)))
	s.restart()
	s.commit(deleteOf(keyIn("g", 256)))
	got := s.usageByKind(entity.ProjectPrefix("p"))
	if len(got) != 2 || got["p/G"].Entities != 2 || got["p/K"].Entities != 4 {
		t.Errorf("got %+v", got)
	}
	if left := rowsOf(s.engine, kv.UsageLog); len(left) > 0 {
		t.Errorf("%d rows of the log are left", len(left))
	}
	s.wantExactUsage(t)
}
