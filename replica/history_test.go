package replica

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// someKeys has entities with descendants, and keys that end in a zero byte.
var someKeys = []*pb.Key{
	qt.Key("p", "G", "g"), keyIn("g", 1), qt.Key("p", "G", "g", "K", 1, "K", "x"), keyIn("g", 256), keyIn("g", 257),
	qt.Key("p", "G", "gg"), keyIn("h", 1), qt.Key("p", "K", 256), qt.Key("q", "K", 1),
}

// writeAtRandom puts or deletes one of someKeys, a minute or two later, so that a history has many periods.
func (s *store) writeAtRandom(random *rand.Rand) {
	s.stamp += seconds(random.IntN(200))
	key := someKeys[random.IntN(len(someKeys))]
	if random.IntN(3) == 0 {
		s.commit(deleteOf(key))
	} else {
		s.put(key, qt.Props{"a": random.IntN(3), "b": []any{random.IntN(3), "x"}})
	}
}

// moment is the entity and index rows as they were at a time.
type moment struct {
	at   hlc.Timestamp
	rows map[string]string
}

func (m moment) entityKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.rows)), func(key string) bool { return kv.Space(key[0]) != kv.Entities })
}

func randomHistory(seed uint64) (*store, []moment) {
	s, random := newStore(), rand.New(rand.NewPCG(seed, 0))
	s.declare(indexOfK)
	s.finishBuilds()
	var moments []moment
	for range 40 {
		before := rowsOf(s.engine, entitiesAndIndexes...)
		s.writeAtRandom(random)
		moments = append(moments, moment{s.stamp - 1, before}, moment{s.stamp, rowsOf(s.engine, entitiesAndIndexes...)})
	}
	return s, moments
}

func TestPastIteratorAgainstAMap(t *testing.T) {
	bounds := []string{string(kv.Entities.Key("")), string(kv.PrefixEnd(kv.Entities.Key("")))}
	for _, key := range someKeys {
		row := string(kv.Entities.Key(string(entity.EncodeKey(key))))
		bounds = append(bounds, row, row+"\x00", row[:len(row)-1])
	}
	for seed := range uint64(10) {
		s, moments := randomHistory(seed)
		random := rand.New(rand.NewPCG(seed, 1))
		pick := func() string { return bounds[random.IntN(len(bounds))] }
		for _, m := range slices.Repeat(moments, 5) {
			a, b := pick(), pick()
			lower, upper := min(a, b), max(a, b)
			it := past{s.engine, m.at}.Iter([]byte(lower), []byte(upper))
			for range 3 {
				from := pick()
				want := slices.DeleteFunc(m.entityKeys(), func(key string) bool { return key < max(lower, from) || key >= upper })
				var got []string
				for ok := it.SeekGE([]byte(from)); ok; ok = it.Next() {
					got = append(got, string(it.Key()))
					if string(it.Value()) != m.rows[string(it.Key())] {
						t.Fatalf("seed %d, time %d: %q has another version", seed, m.at, it.Key())
					}
				}
				if !slices.Equal(got, want) {
					t.Fatalf("seed %d, time %d: [%q, %q) from %q has %q, want %q", seed, m.at, lower, upper, from, got, want)
				}
			}
			check(it.Close())
		}
	}
}

// checkView compares each way of reading a view with the rows of its time.
func checkView(t *testing.T, s *store, m moment, wantIndexes bool) {
	t.Helper()
	view := s.View(m.at)
	defer view.Close()
	for _, sent := range someKeys {
		key := entity.EncodeKey(sent)
		group := must(view.Group(key.Root()))
		got := ""
		if stored := must(group.Get(key)); stored != nil {
			got = string(stored.Append(nil))
			if group.Version() < stored.Version || group.Version() > int64(m.at) {
				t.Fatalf("time %d: %s has version %d, and its group %d", m.at, key, stored.Version, group.Version())
			}
		}
		row := string(kv.Entities.Key(string(key)))
		queried, _, err := must(group.Rows(t.Context(), Scope{Prefix: string(key.Root()), Kind: key.Kind()})).Get([]byte(row))
		check(err)
		if want := m.rows[row]; got != want || string(queried) != want || must(group.IDTaken(key)) != (want != "") {
			t.Fatalf("time %d: %s is %q to a lookup and %q to a query, want %q", m.at, key, got, queried, want)
		}
	}

	if rows := must(view.Rows(t.Context(), Scope{})); rows.EntitiesOnly == wantIndexes {
		t.Fatalf("time %d: the view offers indexes: %t", m.at, !wantIndexes)
	} else if wantIndexes && !maps.Equal(rowsOf(rows, entitiesAndIndexes...), m.rows) {
		t.Fatalf("time %d: a query reads other rows than there were", m.at)
	}

	var walked []string
	check(view.Entities("", "\xff", nil, func(key entity.Key, _ entity.Stored) bool {
		walked = append(walked, string(kv.Entities.Key(string(key))))
		return true
	}))
	if !slices.Equal(walked, m.entityKeys()) {
		t.Fatalf("time %d: walked %q, want %q", m.at, walked, m.entityKeys())
	}
}

func TestViewShowsThePast(t *testing.T) {
	for seed := range uint64(5) {
		s, moments := randomHistory(seed)
		for _, m := range moments {
			checkView(t, s, m, true)
		}
		check(s.FileChanges())
		s.restart()
		for _, m := range moments {
			checkView(t, s, m, true)
		}
	}
}

func TestCollectionKeepsWhatLaterReadsNeedAndRefusesEarlierOnes(t *testing.T) {
	s, moments := randomHistory(1)
	s.put(keyIn("g", 1), nil)
	check(s.FileChanges())
	before, horizon := len(rowsOf(s.engine, kv.History)), moments[len(moments)/2].at
	check(s.Collect(Horizon{All: horizon}))
	if after := len(rowsOf(s.engine, kv.History)); after >= before {
		t.Errorf("%d of %d versions are left", after, before)
	}
	s.restart()
	for _, m := range moments {
		if m.at >= horizon {
			checkView(t, s, m, true)
			continue
		}
		view := s.View(m.at)
		_, groupErr := view.Group(rootOf("g"))
		_, rowsErr := view.Rows(t.Context(), Scope{})
		for _, err := range []error{groupErr, rowsErr, view.Entities("", "\xff", nil, nil)} {
			if !errors.Is(err, ErrNoHistory) {
				t.Fatalf("a read at %d, before %d: %v", m.at, horizon, err)
			}
		}
		view.Close()
	}
}

func TestCollectionSparesAPrefix(t *testing.T) {
	s := newStore()
	for _, project := range []string{"p", "q", "r"} {
		s.put(qt.Key(project, "K", 1), nil)
	}
	then := s.stamp
	for _, project := range []string{"p", "q", "r"} {
		s.commit(deleteOf(qt.Key(project, "K", 1)))
	}
	check(s.Collect(Horizon{All: seconds(5000), Spared: map[string]hlc.Timestamp{entity.ProjectPrefix("q"): then}}))
	s.restart()
	view := s.View(then)
	defer view.Close()
	spared := entity.EncodeKey(qt.Key("q", "K", 1))
	if group := must(view.Group(spared)); must(group.Get(spared)) == nil || len(rowsOf(s.engine, kv.History)) != 1 {
		t.Error("the spared version is gone, or is not the only one left")
	}
	if _, err := view.Group(entity.EncodeKey(qt.Key("p", "K", 1))); !errors.Is(err, ErrNoHistory) {
		t.Errorf("another project: %v", err)
	}
}
