package kv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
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

// transcript runs seeded operations and returns everything that they read.
func transcript(t *testing.T, e Engine, seed uint64) []string {
	r := rand.New(rand.NewPCG(seed, 0))
	key := func() []byte { return []byte{byte(r.IntN(8)), byte(r.IntN(8))} }
	span := func() (lower, upper []byte) {
		lower = key()
		return lower, []byte{lower[0] + 1 + byte(r.IntN(3)), byte(r.IntN(8))}
	}
	var seen []string
	batch := e.NewBatch()
	for step := range 200 {
		before := e.Snapshot()
		for range 4 {
			batch.Set(key(), []byte{byte(step)})
		}
		batch.Delete(key())
		if r.IntN(10) == 0 {
			batch.DeleteRange(span())
		}
		if err := batch.Commit(); err != nil {
			t.Fatal(err)
		}
		for _, reader := range []Reader{before, e} {
			value, found, err := reader.Get(key())
			seen = append(seen, fmt.Sprint(value, found, err))
			it := reader.Iter(span())
			moves := []func() bool{it.First, it.Last, func() bool { return it.SeekGE(key()) }, func() bool { return it.SeekLT(key()) }, it.Next, it.Prev, it.Next, it.Prev}
			for i := range 20 {
				choices := len(moves)
				if i == 0 {
					choices = 4
				}
				if moves[r.IntN(choices)]() {
					seen = append(seen, fmt.Sprint(it.Key(), it.Value()))
				} else {
					seen = append(seen, "none")
				}
			}
			seen = append(seen, fmt.Sprint(it.Close()))
		}
		before.Close()
	}
	return seen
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

func TestSyncCoversEarlierBatches(t *testing.T) {
	fs := vfs.NewCrashableMem()
	p := mustOpen(t, "/new/dir", fs)
	batch := p.NewBatch()
	batch.Set([]byte("k"), []byte("v"))
	if err := errors.Join(batch.Commit(), p.Sync()); err != nil {
		t.Fatal(err)
	}
	after := mustOpen(t, "/new/dir", fs.CrashClone(vfs.CrashCloneCfg{}))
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
