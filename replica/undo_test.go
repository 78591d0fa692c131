package replica

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

var kindK = Scope{Prefix: entity.Partition{Project: "p"}.Prefix(), Kind: "K"}

func (s *store) now() moment { return moment{s.stamp, rowsOf(s.engine, entitiesAndIndexes...)} }

// putMany writes the entities of a group from one ID up to another, in one commit.
func (s *store) putMany(key func(id int) *pb.Key, from, to, value int) {
	var upserts []*pb.Mutation
	for id := from; id < to; id++ {
		upserts = append(upserts, upsertOf(qt.Entity(key(id), qt.Props{"a": value, "b": id})))
	}
	s.commit(upserts...)
}

func inG(id int) *pb.Key { return keyIn("g", id) }

// wantRows compares what a view offers of a scope with the rows of a moment.
func wantRows(t *testing.T, view *View, scope Scope, m moment) {
	t.Helper()
	rows := must(view.Rows(t.Context(), scope))
	if rows.EntitiesOnly || len(rows.Composites) != len(view.composites) {
		t.Fatalf("time %d: the view lacks indexes", m.at)
	}
	outside := func(row, _ string) bool {
		if kv.Space(row[0]) == kv.Entities {
			return !scope.has(entity.Key(row[1:]))
		}
		return !scope.has(index.Owner([]byte(row), view.composites))
	}
	got, want := rowsOf(rows, entitiesAndIndexes...), maps.Clone(m.rows)
	maps.DeleteFunc(got, outside)
	maps.DeleteFunc(want, outside)
	if !maps.Equal(got, want) {
		t.Fatalf("time %d, scope %q: a query reads %d rows, which are not the %d that there were", m.at, scope.Prefix+scope.Kind, len(got), len(want))
	}
}

func (s *store) wantRows(t *testing.T, scope Scope, m moment) {
	t.Helper()
	view := s.View(m.at)
	defer view.Close()
	wantRows(t, view, scope, m)
}

// Overlays are kept, moved to the store, brought up to date and dropped, among all else that can happen to the log.
func TestPastRowsAtRandom(t *testing.T) {
	scopes := []Scope{{}, kindK, {Prefix: kindK.Prefix, Kind: "G"}, {Prefix: entity.ProjectPrefix("q")}, {Prefix: string(rootOf("g")), Kind: "K"}}
	for seed := range uint64(40) {
		s, random := newStore(), rand.New(rand.NewPCG(seed, 0))
		limits := undoLimits{memoryEach: random.IntN(4000), stored: 1 << 30, kept: 2 + random.IntN(20), memoryKept: 20_000}
		s.undoings.limits = limits
		s.declare(indexOfK)
		s.finishBuilds()
		s.stamp = 1
		moments := []moment{s.now()}
		for range 300 {
			m, scope := moments[random.IntN(len(moments))], scopes[random.IntN(len(scopes))]
			switch n := random.IntN(100); {
			case n < 35:
				s.writeAtRandom(random)
			case n < 39:
				moments = append(moments, s.now())
			case n < 49:
				check(errors.Join(s.FileChanges(), s.DropOverlays()))
			case n < 50:
				s.restart()
				s.undoings.limits = limits
			case n < 52:
				check(s.Collect(Horizon{All: m.at}))
				moments = slices.DeleteFunc(moments, func(old moment) bool { return old.at < m.at })
			case n < 60: // A view is overtaken by a later one of the same time.
				slow := s.View(m.at)
				s.writeAtRandom(random)
				s.writeAtRandom(random)
				s.wantRows(t, scope, m)
				wantRows(t, slow, scope, m)
				slow.Close()
			default:
				s.wantRows(t, scope, m)
			}
		}
	}
}

// countingEngine counts the rows that its snapshots read, and their bytes.
type countingEngine struct {
	kv.Engine
	read *rowCount
}

type rowCount struct{ rows, bytes int }

func (e countingEngine) Snapshot() kv.Snapshot { return countingSnapshot{e.Engine.Snapshot(), e.read} }

type countingSnapshot struct {
	kv.Snapshot
	read *rowCount
}

func (s countingSnapshot) Iter(lower, upper []byte) kv.Iterator {
	return countingIterator{s.Snapshot.Iter(lower, upper), s.read}
}

type countingIterator struct {
	kv.Iterator
	read *rowCount
}

func (it countingIterator) count(ok bool) bool {
	it.read.rows++
	if ok {
		it.read.bytes += len(it.Value())
	}
	return ok
}

func (it countingIterator) First() bool            { return it.count(it.Iterator.First()) }
func (it countingIterator) Next() bool             { return it.count(it.Iterator.Next()) }
func (it countingIterator) SeekGE(key []byte) bool { return it.count(it.Iterator.SeekGE(key)) }

// countingStore returns a store, and a function that says what it reads to offer the rows of kindK at a time.
func countingStore(t *testing.T) (*store, func(hlc.Timestamp) rowCount) {
	s, read := new(store), new(rowCount)
	s.open(countingEngine{kv.NewMemory(), read})
	return s, func(at hlc.Timestamp) rowCount {
		*read = rowCount{}
		view := s.View(at)
		defer view.Close()
		if must(view.Rows(t.Context(), kindK)).EntitiesOnly {
			t.Fatal("the view lacks indexes")
		}
		return *read
	}
}

func TestWritesToOtherKindsAndNamespacesAddNothingToAQuery(t *testing.T) {
	otherKind := func(id int) *pb.Key { return qt.Key("p", "G", "g", "L", id) }
	otherNamespace := func(id int) *pb.Key {
		key := inG(id)
		key.PartitionId.NamespaceId = "other"
		return key
	}
	s, cost := countingStore(t)
	s.putMany(inG, 1, 100, 0)
	then, next := s.stamp, 1
	disturb := func(commits int) {
		for range commits {
			s.putMany(otherKind, next, next+100, 0)
			s.putMany(otherNamespace, next, next+100, 0)
			next += 100
		}
	}
	disturb(1)
	if got := cost(then); got != (rowCount{}) {
		t.Errorf("with no change to its kind, a query read %+v", got)
	}

	s.putMany(inG, 1, 6, 1)
	check(s.FileChanges())
	quiet := cost(then)
	disturb(50)
	if got := cost(then); got != quiet {
		t.Errorf("with other changes waiting to be filed, a query read %+v, and without %+v", got, quiet)
	}
	check(s.FileChanges())
	s.restart()
	if got := cost(then); got != quiet {
		t.Errorf("with other changes filed, a query read %+v, and without %+v", got, quiet)
	}

	// Where its own changes lie among the others, the first query has them filed.
	s.putMany(inG, 1, 6, 2)
	disturb(50)
	cost(then)
	if got := cost(then); got.rows > 2*quiet.rows || got.bytes > 2*quiet.bytes {
		t.Errorf("with twice the changes, a second query read %+v, against %+v", got, quiet)
	}
}

func TestAQueryOfASmallGroupDoesNotReadAllTheChangesToItsKind(t *testing.T) {
	s, _ := countingStore(t)
	read, scope := s.engine.(countingEngine).read, Scope{Prefix: string(rootOf("g")), Kind: "K"}
	s.putMany(inG, 1, 20, 0)
	then := s.now()
	var costs []rowCount
	for round := range 3 {
		for range 1 + 9*round {
			s.putMany(func(id int) *pb.Key { return keyIn("h", id) }, 1, 2000, int(s.stamp))
			check(s.FileChanges())
		}
		s.putMany(inG, 15, 25, round+1)
		s.commit(deleteOf(inG(1 + round)))
		s.restart()
		*read = rowCount{}
		view := s.View(then.at)
		must(view.Rows(t.Context(), scope))
		costs = append(costs, *read)
		wantRows(t, view, scope, then)
		view.Close()
	}
	if 2*costs[2].bytes > 3*costs[1].bytes {
		t.Errorf("as other groups changed, a query read %+v", costs)
	}
}

func TestEachBatchOfALongQueryUndoesOnlyWhatIsNew(t *testing.T) {
	for _, memory := range []int{defaultUndoLimits.memoryEach, 10_000} {
		s, cost := countingStore(t)
		s.undoings.limits.memoryEach = memory
		s.putMany(inG, 1, 5001, 0)
		then := s.now()
		s.putMany(inG, 1, 5001, 1)
		first := cost(then.at)
		check(s.FileChanges())
		for batch := range 10 {
			s.putMany(inG, 1+10*batch, 11+10*batch, 2)
			if got := cost(then.at); got.rows*100 > first.rows {
				t.Fatalf("after 10 more changes a batch read %d rows, and the first %d for 5,000", got.rows, first.rows)
			}
		}
		s.wantRows(t, kindK, then)
		if stored := len(rowsOf(s.engine, kv.Overlays)) > 0; stored != (memory < defaultUndoLimits.memoryEach) {
			t.Errorf("with %d bytes of memory, the overlay is in the store: %t", memory, stored)
		}
	}
}

// withStoredOverlay returns a store that keeps an overlay of a moment, which has outgrown memory.
func withStoredOverlay(t *testing.T) (*store, moment) {
	s := newStore()
	s.undoings.limits.memoryEach = 1000
	s.putMany(inG, 1, 100, 0)
	then := s.now()
	s.putMany(inG, 1, 100, 1)
	s.wantRows(t, kindK, then)
	if len(rowsOf(s.engine, kv.Overlays)) == 0 {
		t.Fatal("no overlay is stored")
	}
	return s, then
}

type laterTime struct{ stoppedTime }

func (laterTime) Now() time.Duration { return undoingLife + 1 }

func TestStoredOverlaysAreRemoved(t *testing.T) {
	for name, end := range map[string]func(*store){
		"when unused":  func(s *store) { s.undoings.sched = laterTime{} },
		"by a restart": (*store).restart,
		"by erasing":   func(s *store) { s.erase("p") },
	} {
		s, _ := withStoredOverlay(t)
		end(s)
		check(s.DropOverlays())
		if left := len(rowsOf(s.engine, kv.Overlays)); left > 0 || s.undoings.stored != 0 {
			t.Errorf("%s: %d rows are left, and %d bytes are counted", name, left, s.undoings.stored)
		}
	}
}

func TestAnOverlayInUseDoesNotBringBackWhatIsErased(t *testing.T) {
	s, then := withStoredOverlay(t)
	slow := s.View(then.at)
	must(slow.Rows(t.Context(), kindK))
	s.erase("p")
	slow.Close()
	s.put(inG(500), nil)
	s.wantRows(t, kindK, moment{at: then.at})
}

func TestAnOverlayIsMadeAgainForANewIndex(t *testing.T) {
	s, then := withStoredOverlay(t)
	s.declare(indexOfK)
	s.finishBuilds()
	same := newStore()
	same.declare(indexOfK)
	same.putMany(inG, 1, 100, 0)
	s.wantRows(t, kindK, moment{then.at, same.now().rows})
}

func TestAVersionThatDoesNotFitALaterIndexRulesItOut(t *testing.T) {
	s, values := newStore(), make([]any, 150)
	for i := range values {
		values[i] = i
	}
	s.put(inG(1), qt.Props{"a": values, "b": values})
	then := s.stamp
	s.put(inG(1), nil)
	s.declare(indexOfK)
	s.finishBuilds()
	view := s.View(then)
	defer view.Close()
	if rows := must(view.Rows(t.Context(), kindK)); len(s.Composites()) != 1 || len(rows.Composites) > 0 || rows.EntitiesOnly {
		t.Errorf("of %d composite indexes %d are offered, and the built-in ones: %t", len(s.Composites()), len(rows.Composites), !rows.EntitiesOnly)
	}
}

// A copy can bring history after the versions that replaced it.
func TestAnOverlayIsMadeAgainIfItsPastChanges(t *testing.T) {
	from, then := withStoredOverlay(t)
	s := newStore()
	s.stamp = from.stamp
	copyRows := func(space kv.Space, put func(w kv.Writer, key, value []byte)) {
		s.batch(func(w kv.Writer) {
			check(kv.Scan(from.engine, space.Key(""), func(key, value []byte) error {
				put(w, key, value)
				return nil
			}))
		})
	}
	copyRows(kv.Entities, func(w kv.Writer, key, value []byte) {
		must(s.putEntity(w, entity.Key(key[1:]), nil, must(decodeEntity("", value))))
	})
	s.wantRows(t, kindK, moment{at: then.at})
	copyRows(kv.History, func(w kv.Writer, key, value []byte) {
		w.Set(key, value)
		s.noteChange(w, entity.Key(key[periodPrefixSize:len(key)-historySuffixSize]), timeEnding(key))
	})
	s.wantRows(t, kindK, then)
}

// A resolve writes at a time before that of changes which are already logged.
func TestAnOverlayFollowsAWriteBeforeItsTime(t *testing.T) {
	s := newStore()
	s.undoings.limits.worthKeeping = 0
	s.put(keyIn("h", 1), qt.Props{"a": 1})
	lock := s.lock(keyIn("h", 1))
	s.put(inG(1), qt.Props{"a": 1})
	at := s.stamp
	s.put(inG(2), qt.Props{"a": 1})
	early := s.View(at)
	must(early.Rows(t.Context(), kindK))
	early.Close()

	s.apply(lock.Group, Command{Op: OpResolve, Owner: lock.Owner, At: lock.Stamp})
	s.commit(deleteOf(inG(2)))
	then := moment{at, s.now().rows}
	s.put(keyIn("h", 1), qt.Props{"a": 2})
	s.wantRows(t, kindK, then)
}

func TestAQueryWithNoRoomForItsOverlayReadsEntities(t *testing.T) {
	for name, deny := range map[string]func(*undoCache){
		"past the limit":  func(c *undoCache) { c.limits.stored = 30_000 },
		"on a short disk": func(c *undoCache) { c.diskShort = func() bool { return true } },
	} {
		s := newStore()
		s.undoings.limits.memoryEach = 20_000
		deny(&s.undoings)
		s.putMany(inG, 1, 200, 0)
		then := s.now()
		s.putMany(inG, 1, 200, 1)
		checkView(t, s, then, false)
		check(s.DropOverlays())
		if left := len(rowsOf(s.engine, kv.Overlays)); left > 0 {
			t.Errorf("%s: %d rows of overlays are left", name, left)
		}
	}
}

func TestTheCostliestUndoingsAreKept(t *testing.T) {
	c := undoCache{sched: stoppedTime{}, limits: undoLimits{kept: 3, memoryKept: 2500, worthKeeping: 2}}
	for _, each := range []struct{ work, bytes int }{{1, 0}, {9, 1000}, {7, 1000}, {8, 1000}, {2, 0}, {3, 0}} {
		u := &undoing{work: each.work, overlay: kv.NewOverlay()}
		u.overlay.Set(nil, make([]byte, each.bytes))
		c.keep(u)
	}
	var kept []int
	for _, u := range c.idle {
		kept = append(kept, u.work)
	}
	if !slices.Equal(kept, []int{9, 8, 3}) {
		t.Errorf("kept %v", kept)
	}
}

func TestUndoingStopsWithItsQuery(t *testing.T) {
	s, then := withStoredOverlay(t)
	s.putMany(inG, 1, 100, 2)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	view := s.View(then.at)
	if _, err := view.Rows(ctx, kindK); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	view.Close()
	s.wantRows(t, kindK, then)
}

func TestTimesBeforeAStoreHadALogAreReadWithoutIt(t *testing.T) {
	s, moments := randomHistory(1)
	s.batch(func(w kv.Writer) {
		w.DeleteRange(kv.NewChanges.Key(""), kv.Overlays.Key(""))
		w.Delete(changesFromKey)
	})
	s.restart()
	upgraded := s.now()
	s.put(inG(1), qt.Props{"a": 7})
	s.restart()
	for _, m := range moments {
		checkView(t, s, m, m.at >= upgraded.at)
	}
}

func TestABatchLogsItsChangesInOneRow(t *testing.T) {
	s := newStore()
	s.putMany(func(id int) *pb.Key { return qt.Key("p", "G", "g", strings.Repeat("K", 1+id%10), id) }, 1, 501, 0)
	if got := len(rowsOf(s.engine, kv.NewChanges, kv.Changes)); got != 1 {
		t.Errorf("500 writes to 10 kinds made %d rows", got)
	}
	check(s.FileChanges())
	if left, filed := len(rowsOf(s.engine, kv.NewChanges)), len(rowsOf(s.engine, kv.Changes)); left != 0 || filed != 10 {
		t.Errorf("filing made %d rows, and left %d", filed, left)
	}
	check(s.Collect(Horizon{All: s.stamp.Add(Period)}))
	if left := len(rowsOf(s.engine, kv.Changes)); left != 0 {
		t.Errorf("collection left %d rows", left)
	}
}

func TestALargeBatchIsLoggedAndFiledInParts(t *testing.T) {
	s, long := newStore(), strings.Repeat("x", 1000)
	s.putMany(func(id int) *pb.Key { return keyIn(long, id) }, 1, 1501, 0)
	logged := len(rowsOf(s.engine, kv.NewChanges))
	check(s.FileChanges())
	if filed := len(rowsOf(s.engine, kv.Changes)); logged < 2 || filed < 2 {
		t.Errorf("it was logged in %d rows, and filed in %d", logged, filed)
	}
	s.wantRows(t, kindK, moment{at: 1})
}
