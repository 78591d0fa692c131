package replica

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
)

func (s *store) erase(project string) {
	s.batch(func(w kv.Writer) { check(s.Erase(w, raftgroup.Span(entity.ProjectPrefix(project)))) })
}

func TestEraseLeavesNothingOfAProjectAndAllOfTheOthers(t *testing.T) {
	const doomed = "doomed"
	s, _ := randomHistory(1)
	spaces := slices.Concat(replicated, entitiesAndIndexes, []kv.Space{kv.History, kv.Usage, kv.NewChanges, kv.Changes})
	check(s.FileChanges())
	check(s.FoldUsage())
	before := rowsOf(s.engine, spaces...)

	key := qt.Key(doomed, "K", 1)
	for n := range 8 {
		s.put(key, qt.Props{"a": n, "b": n})
	}
	s.apply(entity.EncodeKey(key), Command{Op: OpReserve, Keys: []entity.Key{entity.EncodeKey(key)}})
	s.lock(key)
	s.erase(doomed)

	if !maps.Equal(rowsOf(s.engine, spaces...), before) {
		t.Error("the rows are not those from before the project")
	}
	if s.LockCount() > 0 {
		t.Errorf("%d locks are remembered", s.LockCount())
	}
	s.wantExactUsage(t)
}

func TestUntidyFindsTheGroupsThatTidyingEmpties(t *testing.T) {
	s := newStore()
	for _, group := range []string{"a", "b", "c"} {
		s.stamp += seconds(1000)
		for n := range 8 {
			s.put(keyIn(group, 1), qt.Props{"n": n})
		}
	}
	var found []entity.Key
	for after, calls := entity.Key(""), 0; calls == 0 || after != ""; calls++ {
		groups, next, err := s.Untidy(after, s.stamp, 0, 1)
		check(err)
		found, after = append(found, groups...), next
	}
	if !slices.Equal(found, []entity.Key{rootOf("a"), rootOf("b")}) {
		t.Errorf("found %v", found)
	}
	for _, group := range found {
		s.apply(group, Command{Op: OpTidy})
	}
	for key := range rowsOf(s.engine, kv.Outcomes) {
		if !strings.HasPrefix(key[1:], string(rootOf("c"))) {
			t.Errorf("%q is left", key)
		}
	}
}

func TestAuditNamesTheEntitiesWithFlaws(t *testing.T) {
	s := newStore()
	for id := 1; id <= 3; id++ {
		s.put(keyIn("g", id), qt.Props{"a": id})
	}
	if audit := must(s.AuditIndexes(t.Context())); audit.Entities != 3 || audit.Rows != 6 || len(audit.Flaws) > 0 {
		t.Errorf("a sound store gives %+v", audit)
	}
	s.batch(func(w kv.Writer) {
		w.Delete([]byte(slices.Min(slices.Collect(maps.Keys(rowsOf(s.engine, kv.PropertyIndex))))))
		w.Set(kv.Entities.Key(string(entity.EncodeKey(keyIn("g", 2)))), nil)
	})
	var got []string
	for _, flaw := range must(s.AuditIndexes(t.Context())).Flaws {
		got = append(got, entity.Key(flaw.Entity).String()+" "+flaw.Problem)
	}
	slices.Sort(got)
	if want := []string{
		`p[G: "g", K: 1] an index row is missing`,
		`p[G: "g", K: 2] an index row matches no stored value`,
		`p[G: "g", K: 2] the entity cannot be read`,
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestDigestsDifferInJustTheGroupThatDoes(t *testing.T) {
	digests := func(s *store) map[raftgroup.ID]Digest {
		all := map[raftgroup.ID]Digest{}
		for start := raftgroup.ID(""); len(all) == 0 || start != ""; {
			page, next, err := Digests(s.engine, start, "", 2)
			check(err)
			maps.Copy(all, page)
			start = next
		}
		return all
	}
	for _, space := range replicated {
		s := newStore()
		for _, group := range []string{"a", "b", "c"} {
			s.put(keyIn(group, 1), nil)
		}
		before := digests(s)
		s.batch(func(w kv.Writer) { w.Set(space.Key(string(entity.EncodeKey(keyIn("c", 1)))), []byte("stray")) })
		after := digests(s)
		maps.DeleteFunc(after, func(id raftgroup.ID, d Digest) bool { return before[id] == d })
		if _, differs := after[raftgroup.ID(rootOf("c"))]; len(before) != 3 || len(after) != 1 || !differs {
			t.Errorf("a row in space %#x changed %d of %d digests", space, len(after), len(before))
		}
	}
}
