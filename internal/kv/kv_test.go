package kv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kindred-db/kindred/internal/testkit/crashdisk"
)

func mustOpen(t *testing.T, dir string, fs vfs.FS) *Pebble {
	t.Helper()
	p, err := OpenPebble(dir, PebbleOptions{FS: fs})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func randomKey(r *rand.Rand) []byte { return []byte{byte(r.IntN(8)), byte(r.IntN(8))} }

func randomSpan(r *rand.Rand) (lower, upper []byte) {
	lower = randomKey(r)
	return lower, []byte{lower[0] + 1 + byte(r.IntN(3)), byte(r.IntN(8))}
}

// transcript runs seeded operations and returns everything that they read.
func transcript(t *testing.T, e Engine, seed uint64) []string {
	r := rand.New(rand.NewPCG(seed, 0))
	var seen []string
	batch := e.NewBatch()
	for step := range 200 {
		before := e.Snapshot()
		for range 4 {
			batch.Set(randomKey(r), []byte{byte(step)})
		}
		batch.Delete(randomKey(r))
		if r.IntN(10) == 0 {
			batch.DeleteRange(randomSpan(r))
		}
		if err := batch.Commit(); err != nil {
			t.Fatal(err)
		}
		for _, reader := range []Reader{before, e} {
			seen = append(seen, explore(reader, r)...)
		}
		before.Close()
	}
	return seen
}

// explore makes seeded reads and returns their results.
func explore(reader Reader, r *rand.Rand) (seen []string) {
	key := func() []byte { return randomKey(r) }
	value, found, err := reader.Get(key())
	seen = append(seen, fmt.Sprintf("%v %v %v", value, found, err))
	it := reader.Iter(randomSpan(r))
	moves := []func() bool{it.First, it.Last, func() bool { return it.SeekGE(key()) }, func() bool { return it.SeekLT(key()) }, it.Next, it.Prev, it.Next, it.Prev}
	for i := range 20 {
		choices := len(moves)
		if i == 0 {
			choices = 4
		}
		if moves[r.IntN(choices)]() {
			seen = append(seen, fmt.Sprintf("%v %v", it.Key(), it.Value()))
		} else {
			seen = append(seen, "none")
		}
	}
	return append(seen, fmt.Sprint(it.Close()))
}

func TestOverlayAgreesWithRealChanges(t *testing.T) {
	for seed := range uint64(300) {
		r, base := rand.New(rand.NewPCG(seed, 0)), NewMemory()
		change := func(writers ...Writer) {
			for i := range 30 {
				key, remove := randomKey(r), r.IntN(3) == 0
				for _, w := range writers {
					if remove {
						w.Delete(key)
					} else {
						w.Set(key, []byte{byte(i)})
					}
				}
			}
		}
		batch := base.NewBatch()
		change(batch)
		_ = batch.Commit()
		overlay, below := NewOverlay(), base.Clone()
		change(batch, overlay)
		if seed%2 == 0 {
			store := NewMemory()
			neighbours := store.NewBatch()
			change(neighbours)
			if err := errors.Join(neighbours.Commit(), overlay.MoveTo(store, []byte("overlay"))); err != nil {
				t.Fatal(err)
			}
			change(batch, overlay)
		}
		if err := errors.Join(batch.Commit(), overlay.Commit()); err != nil {
			t.Fatal(err)
		}
		want, got := explore(base, rand.New(rand.NewPCG(seed, 1))), explore(overlay.Over(below), rand.New(rand.NewPCG(seed, 1)))
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestMemoryAgreesWithPebble(t *testing.T) {
	for seed := range uint64(5) {
		want, got := transcript(t, mustOpen(t, "d", vfs.NewMem()), seed), transcript(t, NewMemory(), seed)
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("seed %d, read %d: memory gives %s, Pebble %s", seed, i, got[i], want[i])
			}
		}
	}
}

// Each commit sets every row to one number. A snapshot must never mix two, whatever the row cache holds.
func TestSnapshotsAreWholeUnderWrites(t *testing.T) {
	t.Run("Pebble", func(t *testing.T) { readUnderWrites(t, mustOpen(t, "d", vfs.NewMem())) })
	t.Run("small buffers", func(t *testing.T) {
		p := openWithBuffers(t, vfs.NewMem(), 16<<10)
		readUnderWrites(t, p)
		must(t, p.Close())
	})
	t.Run("memory", func(t *testing.T) { readUnderWrites(t, NewMemory()) })
}

func readUnderWrites(t *testing.T, p Engine) {
	const rows, commits = 8, 3000
	var written atomic.Int64
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for floor := int64(0); floor < commits; runtime.Gosched() {
				floor = written.Load()
				view := p.Snapshot()
				first, _, _ := view.Get(Entities.Key("0"))
				for i := range rows {
					if value, _, _ := view.Get(Entities.Key(fmt.Sprint(i))); string(value) != string(first) {
						t.Errorf("one snapshot has both %s and %s", first, value)
					}
				}
				if n, _ := strconv.ParseInt(string(first), 10, 64); n < floor {
					t.Errorf("a snapshot taken after commit %d has %d", floor, n)
				}
				view.Close()
			}
		})
	}
	batch := p.NewBatch()
	for n := int64(1); n <= commits; n++ {
		for i := range rows {
			batch.Set(Entities.Key(fmt.Sprint(i)), fmt.Append(nil, n))
		}
		if err := batch.Commit(); err != nil {
			t.Error(err)
		}
		written.Store(n)
		runtime.Gosched()
	}
	readers.Wait()
}

func TestIteratorOutlivesItsSnapshotAndLaterCommits(t *testing.T) {
	for _, e := range []Engine{mustOpen(t, "d", vfs.NewMem()), NewMemory()} {
		batch := e.NewBatch()
		set := func(value string) {
			batch.Set([]byte("k"), []byte(value))
			if err := batch.Commit(); err != nil {
				t.Fatal(err)
			}
		}
		set("first")
		view := e.Snapshot()
		it := view.Iter([]byte("a"), []byte("z"))
		view.Close()
		set("second")
		set("third")
		if !it.First() || string(it.Value()) != "first" || it.Close() != nil {
			t.Errorf("%T: an iterator saw a later commit", e)
		}
	}
}

func TestRecordFilterHidesNoRecord(t *testing.T) {
	p := mustOpen(t, "d", vfs.NewMem())
	batch, written := p.NewBatch(), 0
	// Records are written before the filter is built, while it is, and after.
	for after := 0; after < 1000; written++ {
		key := Records.Key(fmt.Sprint(written))
		if _, found, err := p.Get(key); found || err != nil {
			t.Fatalf("record %d before it is written: %v, %v", written, found, err)
		}
		batch.Set(key, nil)
		if err := batch.Commit(); err != nil {
			t.Fatal(err)
		}
		if p.records.serving.Load() != nil {
			after++
		}
	}
	for i := range written {
		if _, found, err := p.Get(Records.Key(fmt.Sprint(i))); !found {
			t.Fatalf("record %d of %d is hidden: %v", i, written, err)
		}
	}
}

// A few new groups after a restart must not cost a scan of all the old ones.
func TestRecordFilterWaitsUntilItIsWorthItsScan(t *testing.T) {
	const worth = 3 * missesPerLook
	p := mustOpen(t, "d", vfs.NewMem())
	batch, value, random := p.NewBatch(), make([]byte, missBytes), rand.NewChaCha8([32]byte{})
	for i := range worth - missesPerLook/2 {
		_, _ = random.Read(value)
		batch.Set(Records.Key(fmt.Sprint(i)), value)
	}
	if err := errors.Join(batch.Commit(), Flush(p)); err != nil {
		t.Fatal(err)
	}
	misses := 0
	for ; !p.records.scanning.Load() && p.records.serving.Load() == nil && misses <= worth; misses++ {
		if _, found, err := p.Get(Records.Key("absent")); found || err != nil {
			t.Fatal(found, err)
		}
	}
	if misses != worth {
		t.Errorf("the scan waited for %d misses, want %d", misses, worth)
	}
}

func TestRecordFilterForgetsDeletedRecords(t *testing.T) {
	const records = 1000
	key := func(i int) []byte { return Records.Key(fmt.Sprintf("%04d", i)) }
	deleteEach := func(b Batch) {
		for i := range records / 2 {
			b.Delete(key(i))
		}
	}
	for name, c := range map[string]struct {
		remove   func(Batch)
		memory   int
		rebuilds bool
	}{
		"one":     {remove: func(b Batch) { b.Delete(key(0)) }},
		"half":    {remove: deleteEach, rebuilds: true},
		"spilled": {remove: deleteEach, memory: 1000, rebuilds: true},
		"a range": {remove: func(b Batch) { b.DeleteRange(key(0), key(records/2)) }, rebuilds: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := openWithBatchMemory(t, "d", vfs.NewMem(), c.memory)
			miss := func(key []byte) {
				for range missesPerLook {
					if _, found, err := p.Get(key); found || err != nil {
						t.Fatal(found, err)
					}
				}
			}
			commit(t, p, func(b Batch) {
				for i := range records {
					b.Set(key(i), nil)
				}
			})
			must(t, Flush(p))
			miss(key(records))
			p.records.building.Wait()
			commit(t, p, c.remove)
			must(t, Flush(p))
			miss(key(0))
			// Some of these are written during the scan.
			for i := records; i < 2*records; i++ {
				commit(t, p, func(b Batch) { b.Set(key(i), nil) })
				if (i+1)%(records/10) == 0 {
					must(t, Flush(p))
				}
			}
			p.records.building.Wait()
			if forgot := p.records.lacks(key(0)); forgot != c.rebuilds {
				t.Errorf("the filter forgot a deleted record: %v, want %v", forgot, c.rebuilds)
			}
			for i := records / 2; i < 2*records; i++ {
				if p.records.lacks(key(i)) {
					t.Fatalf("record %d is hidden", i)
				}
			}
		})
	}
}

func TestSyncCoversEarlierBatches(t *testing.T) {
	fs := crashdisk.New()
	p := mustOpen(t, "/new/dir", fs)
	batch := p.NewBatch()
	batch.Set([]byte("k"), []byte("v"))
	if err := errors.Join(batch.Commit(), p.Sync()); err != nil {
		t.Fatal(err)
	}
	after := mustOpen(t, "/new/dir", fs.Cut())
	if _, found, err := after.Get([]byte("k")); !found {
		t.Fatalf("the row did not survive a power cut: %v", err)
	}
}

func TestDirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	mustOpen(t, dir, nil)
	if _, err := OpenPebble(dir, PebbleOptions{}); !errors.Is(err, ErrLocked) {
		t.Fatalf("got %v, want ErrLocked", err)
	}
}
