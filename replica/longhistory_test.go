package replica

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/timespan"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestDifferencesAtRandom(t *testing.T) {
	for seed := range uint64(10) {
		s, moments := randomHistory(seed)
		random := rand.New(rand.NewPCG(seed, 1))
		check(s.FileChanges())
		for range 50 {
			a, b := random.IntN(len(moments)), random.IntN(len(moments))
			then, now := moments[min(a, b)], moments[max(a, b)]
			want := map[entity.Key][2]int64{}
			for _, row := range slices.Concat(then.entityKeys(), now.entityKeys()) {
				if before, after := then.version(row), now.version(row); !feed.Alike(before, after) {
					want[entity.Key(row[1:])] = [2]int64{versionOf(before), versionOf(after)}
				}
			}
			view, got := s.View(now.at), map[entity.Key][2]int64{}
			read := FeedRead{Mine: func(entity.Key) bool { return true }, After: feed.EndOf(then.at), Limit: 1 << 20}
			for _, c := range must(view.FetchDifferences(read, must(view.ListChanges(read)))).Changes {
				if _, again := got[c.Key]; again {
					t.Fatalf("seed %d: %s came twice", seed, c.Key)
				}
				got[c.Key] = [2]int64{versionOf(c.Old), versionOf(c.New)}
			}
			view.Close()
			if !maps.Equal(got, want) {
				t.Fatalf("seed %d: from %d to %d the differences are %v, want %v", seed, then.at, now.at, got, want)
			}
		}
	}
}

func (m moment) version(row string) *entity.Stored {
	value, exists := m.rows[row]
	if !exists {
		return nil
	}
	return must(decodeEntity(entity.Key(row[1:]), []byte(value)))
}

// Every period of 35 days has history. No read may cost the periods times the entities.
func TestWhatReadsCostWithTheLongestHistory(t *testing.T) {
	const periods, entities = int(35 * 24 * time.Hour / Period), 200
	s, read := new(store), new(rowCount)
	s.open(countingEngine{kv.NewMemory(), read})
	for id := range entities {
		s.put(qt.Key("p", "K", id+1), qt.Props{"n": -1})
	}
	first := s.now()
	for n := range periods {
		s.stamp = s.stamp.Add(Period)
		s.put(qt.Key("p", "K", 1+n%(entities/2)), qt.Props{"n": n})
	}
	recent := s.stamp
	for id := entities / 2; id < entities; id++ {
		s.put(qt.Key("p", "K", id+1), qt.Props{"n": 0})
	}
	check(s.FileChanges())
	last := entity.EncodeKey(qt.Key("p", "K", entities))
	costs := func(what string, most int, view *View, do func(*View)) {
		*read = rowCount{}
		do(view)
		view.Close()
		if read.rows > most {
			t.Errorf("%s took %d steps, want at most %d", what, read.rows, most)
		}
	}
	lookUp := func(view *View) {
		group := must(view.Group(last))
		if must(group.Get(last)) == nil {
			t.Errorf("at %d the entity is missing", view.At)
		}
	}
	query := func(view *View) { must(view.Rows(t.Context(), Scope{Prefix: last.Partition().Prefix(), Kind: "K"})) }
	costs("a fresh lookup", 0, s.View(0), lookUp)
	costs("a fresh query", 0, s.View(0), query)
	costs("a query of a moment ago", 4*entities, s.View(recent), query)
	costs("the oldest lookup", 4, s.View(first.at), lookUp)
	costs("the oldest query", 4*periods, s.View(first.at), query)
	costs("the oldest scan", 4*periods, s.View(first.at), func(view *View) {
		var rows []string
		check(view.Entities("\x01", "\xff", nil, func(key entity.Key, stored entity.Stored) bool {
			rows = append(rows, string(kv.Entities.Key(string(key))))
			return stored.Version <= int64(first.at)
		}))
		if !slices.Equal(rows, first.entityKeys()) {
			t.Errorf("the oldest scan has %d entities as they were, want %d", len(rows), entities)
		}
	})
	costs("copying every group", 8*periods, s.View(0), func(view *View) {
		rows, versions := &kv.Seeker{Reader: view.rows}, 0
		for _, row := range first.entityKeys() {
			check(s.Export(rows, raftgroup.ID(row[1:]), nil, func(key, _ []byte) bool {
				if kv.Space(key[0]) == kv.History {
					versions++
				}
				return true
			}))
		}
		if check(rows.Close()); versions != periods+entities/2 {
			t.Errorf("the copies have %d replaced versions, want %d", versions, periods+entities/2)
		}
	})
}

// BenchmarkLongHistory reads and writes a store on disk in which every period has rewritten 20 of 10,000 entities.
func BenchmarkLongHistory(b *testing.B) {
	const entities, perPeriod = 10_000, 20
	for _, kept := range []time.Duration{time.Hour, 35 * timespan.Day} {
		s, engine, random := new(store), must(kv.OpenPebble(b.TempDir(), kv.PebbleOptions{})), rand.New(rand.NewPCG(1, 0))
		s.open(engine)
		anyKey := func() *pb.Key { return qt.Key("p", "K", 1+random.IntN(entities)) }
		write := func() { s.put(anyKey(), qt.Props{"n": random.Int()}) }
		for id := range entities {
			s.put(qt.Key("p", "K", id+1), nil)
		}
		first := s.stamp
		for range kept / Period {
			s.stamp = s.stamp.Add(Period)
			for range perPeriod {
				write()
			}
			check(s.FileChanges())
		}
		lookUp := func(view *View) {
			key := entity.EncodeKey(anyKey())
			group := must(view.Group(key))
			must(group.Get(key))
		}
		scope := Scope{Prefix: entity.Partition{Project: "p"}.Prefix(), Kind: "K"}
		run := func(name string, at hlc.Timestamp, do func(*View)) {
			b.Run(timespan.Format(kept)+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					view := s.View(at)
					do(view)
					view.Close()
				}
			})
		}
		run("oldest-lookup", first, lookUp)
		run("oldest-scan", first, func(view *View) {
			check(view.Entities("\x01", "\xff", nil, func(entity.Key, entity.Stored) bool { return true }))
		})
		run("oldest-query", first, func(view *View) {
			s.undoings.drop(func(*undoing) bool { return true })
			must(view.Rows(b.Context(), scope))
		})
		run("fresh-lookup", 0, lookUp)
		run("fresh-write", 0, func(*View) { write() })
		check(engine.Close())
	}
}
