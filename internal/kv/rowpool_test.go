package kv

import (
	"fmt"
	"testing"
)

func stored(t *testing.T, m *Memory, value []byte) []byte {
	t.Helper()
	b := m.NewBatch()
	b.Set(Entities.Key("k"), value)
	if err := b.Commit(); err != nil {
		t.Fatal(err)
	}
	kept, _, _ := m.Get(Entities.Key("k"))
	return kept
}

func TestReplicasShareOnlyRowsThatAreEqual(t *testing.T) {
	pool := NewRowPool(2)
	a, b := pool.NewMemory(), pool.NewMemory()
	if first, second := stored(t, a, []byte("same")), stored(t, b, []byte("same")); &first[0] != &second[0] {
		t.Error("each has a copy of its own")
	}
	if len(pool.waiting) > 0 || pool.bytes != 0 {
		t.Errorf("the pool keeps %d bytes that all have taken", pool.bytes)
	}
	if first, second := stored(t, a, []byte("old")), stored(t, b, []byte("new")); string(first) != "old" || string(second) != "new" {
		t.Errorf("they hold %q and %q", first, second)
	}
}

func TestAPoolLetsGoOfWhatNobodyTakes(t *testing.T) {
	pool, megabyte := NewRowPool(2), make([]byte, 1<<20)
	for i := range 50 {
		pool.row(Entities.Key(fmt.Sprint(i)), megabyte)
	}
	if len(pool.waiting) > 33 {
		t.Errorf("it keeps %d MiB", len(pool.waiting))
	}
}
