package kv

import (
	"crypto/rand"
	"errors"
	"testing"
)

func TestSizeOfCountsOnlyItsSpaces(t *testing.T) {
	const rows, each = 200, 10_000
	p, err := OpenPebble(t.TempDir(), PebbleOptions{})
	if err != nil {
		t.Fatal(err)
	}
	batch, value := p.NewBatch(), make([]byte, each)
	for range rows {
		for _, space := range []Space{Entities, Entities, History} {
			rand.Read(value)
			batch.Set(space.Key(rand.Text()), value)
		}
	}
	err = errors.Join(batch.Commit(), Flush(p))
	size, sizeErr := p.SizeOf(History, Changes)
	if err = errors.Join(err, sizeErr, p.Close()); err != nil || size < rows*each*9/10 || size > rows*each*12/10 {
		t.Errorf("%d bytes of history were measured as %d, %v", rows*each, size, err)
	}
}
