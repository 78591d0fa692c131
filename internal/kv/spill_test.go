package kv

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kindred-db/kindred/internal/testkit/crashdisk"
)

func openWithBatchMemory(t *testing.T, dir string, fs vfs.FS, memory int) *Pebble {
	t.Helper()
	p, err := OpenPebble(dir, PebbleOptions{FS: fs, BatchMemory: memory, CacheSize: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func allRows(t *testing.T, r Reader) (rows []string) {
	t.Helper()
	if err := Scan(r, nil, func(key, value []byte) error {
		got, found, err := r.Get(key)
		rows = append(rows, fmt.Sprintf("%x %x %x %t", key, value, got, found))
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestSpilledBatchesAgreeWithMemory(t *testing.T) {
	for seed := range uint64(8) {
		disk, model := openWithBatchMemory(t, "d", vfs.NewMem(), 8<<(seed%4)), NewMemory()
		r, batches := rand.New(rand.NewPCG(seed, 0)), []Batch{disk.NewBatch(), model.NewBatch()}
		for step := range 12 {
			before, wasBefore := disk.Snapshot(), allRows(t, model)
			for i := range r.IntN(60) {
				lower, upper := randomSpan(r)
				choice := r.IntN(20)
				for _, b := range batches {
					switch {
					case choice == 0:
						b.DeleteRange(lower, upper)
					case choice < 6:
						b.Delete(lower)
					default:
						b.Set(lower, []byte{byte(step), byte(i)})
					}
				}
			}
			if got := allRows(t, disk); !slices.Equal(got, wasBefore) {
				t.Fatalf("seed %d, step %d: the batch shows before its commit", seed, step)
			}
			if err := errors.Join(batches[0].Commit(), batches[1].Commit()); err != nil {
				t.Fatal(err)
			}
			if got, want := allRows(t, disk), allRows(t, model); !slices.Equal(got, want) || !slices.Equal(allRows(t, before), wasBefore) {
				t.Fatalf("seed %d, step %d:\n got %v\nwant %v", seed, step, got, want)
			}
			before.Close()
		}
		if disk.spills.count == 0 {
			t.Fatal("no batch spilled")
		}
	}
}

func TestSpilledBatchSurvivesAPowerCutWholeOrNotAtAll(t *testing.T) {
	const rows = 40
	memory := crashdisk.New()
	var mu sync.Mutex
	var cuts []*crashdisk.Disk
	watching := false
	watch := func(on bool) {
		mu.Lock()
		defer mu.Unlock()
		watching = on
	}
	p := openWithBatchMemory(t, "/d", errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if watching && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpRemoveAll) {
			cuts = append(cuts, memory.Cut())
		}
		return nil
	})), 64)
	batch := p.NewBatch()
	batch.Set([]byte("earlier"), nil)
	if err := batch.Commit(); err != nil {
		t.Fatal(err)
	}
	for i := range rows {
		batch.Set(Records.Key(fmt.Sprint(i)), []byte("a value"))
	}
	watch(true)
	if err := batch.Commit(); err != nil {
		t.Fatal(err)
	}
	watch(false)

	seen := map[int]bool{}
	for _, cut := range append(cuts, memory.Cut()) {
		restarted := openWithBatchMemory(t, "/d", cut, 0)
		kept := len(allRows(t, restarted))
		seen[kept] = true
		if kept > 1 && kept != 1+rows {
			t.Errorf("a power cut left %d rows", kept)
		}
		// The replayed log is drained in the background, through scratch files of its own.
		if err := restarted.awaitFrozen(t.Context()); err != nil {
			t.Fatal(err)
		}
		if left, _ := cut.List("/d/" + spillDir); len(left) > 0 {
			t.Errorf("a start left the scratch files %v", left)
		}
	}
	if !seen[0] || !seen[1] || !seen[1+rows] {
		t.Errorf("the cuts left only these numbers of rows: %v", seen)
	}
}

func TestLargeBatchStaysOutOfMemory(t *testing.T) {
	const rows, rowBytes = 16 << 10, 4 << 10
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	p := openWithBatchMemory(t, t.TempDir(), nil, 1<<20)
	batch, suffix, before := p.NewBatch(), strings.Repeat("x", rowBytes), heap()
	for i := range rows {
		batch.Set(PropertyIndex.Key(fmt.Sprint(i, suffix)), nil)
	}
	if grown := heap() - before; grown > rows*rowBytes/2 {
		t.Errorf("a batch of %d bytes holds %d in memory", batch.Size(), grown)
	}
	if err := batch.Commit(); err != nil {
		t.Fatal(err)
	}
	found := 0
	if err := Scan(p, nil, func(_, _ []byte) error { found++; return nil }); err != nil || found != rows {
		t.Errorf("found %d rows of %d: %v", found, rows, err)
	}
}
