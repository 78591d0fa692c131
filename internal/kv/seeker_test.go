package kv_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/kv"
)

func TestSeekerWalksAsFreshIteratorsDo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	key := func(space byte) []byte { return []byte{space, byte(rng.IntN(12)), byte(rng.IntN(3))}[:2+rng.IntN(2)] }
	store := kv.NewMemory()
	batch := store.NewBatch()
	for range 30 {
		batch.Set(key(byte(1+rng.IntN(2))), nil)
	}
	if err := batch.Commit(); err != nil {
		t.Fatal(err)
	}
	seeker := &kv.Seeker{Reader: store}
	for range 5000 {
		space := byte(1 + rng.IntN(3))
		lower, upper, start, limit := key(space), key(space), key(space), rng.IntN(5)
		if slices.Compare(lower, upper) > 0 {
			lower, upper = upper, lower
		}
		walk := func(r kv.Reader) (keys []string) {
			it := r.Iter(lower, upper)
			for ok := it.SeekGE(start); ok && len(keys) < limit; ok = it.Next() {
				keys = append(keys, string(it.Key()))
			}
			if err := it.Close(); err != nil {
				t.Fatal(err)
			}
			return keys
		}
		if got, want := walk(seeker), walk(store); !slices.Equal(got, want) {
			t.Fatalf("from %x in [%x, %x): got %x, want %x", start, lower, upper, got, want)
		}
	}
	if err := seeker.Close(); err != nil {
		t.Fatal(err)
	}
}
