package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kindred-db/kindred/internal/testkit/residue"
)

const marker = "erased@example.com"

func commit(t *testing.T, p *Pebble, stage func(Batch)) {
	t.Helper()
	b := p.NewBatch()
	stage(b)
	if err := b.Commit(); err != nil {
		t.Error(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holders(t *testing.T, p *Pebble) []string {
	t.Helper()
	found, err := residue.Find(p.dir, marker)
	must(t, err)
	return found
}

// scrubClean checks that there was something to scrub, and that nothing is left. It calls release in between.
func scrubClean(t *testing.T, p *Pebble, release func()) {
	t.Helper()
	must(t, p.Sync())
	if len(holders(t, p)) == 0 {
		t.Fatal("no file holds the marker before the scrub")
	}
	release()
	must(t, p.Scrub(t.Context()))
	if left := holders(t, p); len(left) > 0 {
		t.Errorf("the marker is still in %v", left)
	}
}

func TestScrubReachesEveryHidingPlace(t *testing.T) {
	key, value := Entities.Key(marker), bytes.Repeat([]byte(marker), 100)
	set := func(b Batch) { b.Set(key, value) }
	remove := func(b Batch) { b.Delete(key) }
	sink := func(t *testing.T, p *Pebble) { must(t, p.db.Compact(t.Context(), firstKey, lastKey, false)) }
	for name, hide := range map[string]func(*testing.T, *Pebble){
		"the log": func(t *testing.T, p *Pebble) {
			commit(t, p, set)
			commit(t, p, remove)
		},
		"the tail of a reused log": func(t *testing.T, p *Pebble) {
			commit(t, p, func(b Batch) { b.Set(Journal.Key("1"), append(make([]byte, 40<<10), marker...)) })
			commit(t, p, func(b Batch) { b.Delete(Journal.Key("1")) })
			for range 5 {
				must(t, Flush(p))
			}
		},
		"an overwritten value": func(t *testing.T, p *Pebble) {
			commit(t, p, func(b Batch) { b.Set(Entities.Key("k"), value) })
			sink(t, p)
			commit(t, p, func(b Batch) { b.Set(Entities.Key("k"), []byte("new")) })
		},
		"a tombstone moved to the last level": func(t *testing.T, p *Pebble) {
			commit(t, p, remove)
			sink(t, p)
		},
		"a version that a snapshot kept in the last level": func(t *testing.T, p *Pebble) {
			commit(t, p, func(b Batch) {
				for i := range 100 {
					b.Set(numbered(i), nil)
				}
			})
			commit(t, p, set)
			defer p.Snapshot().Close()
			commit(t, p, remove)
			sink(t, p)
		},
		"the bounds of a range": func(t *testing.T, p *Pebble) {
			commit(t, p, set)
			sink(t, p)
			commit(t, p, func(b Batch) { b.DeleteRange(key, PrefixEnd(key)) })
		},
		"a spilled batch": func(t *testing.T, p *Pebble) {
			p.batchMemory = 100
			commit(t, p, set)
			commit(t, p, remove)
		},
		"the shared snapshot": func(t *testing.T, p *Pebble) {
			commit(t, p, set)
			commit(t, p, remove)
			p.Snapshot().Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := mustOpen(t, t.TempDir(), vfs.Default)
			hide(t, p)
			before := allRows(t, p)
			scrubClean(t, p, func() {})
			if after := allRows(t, p); !slices.Equal(before, after) {
				t.Errorf("the rows changed from %v to %v", before, after)
			}
		})
	}
}

// The store has several levels of small tables, many of which begin or end with a dead key.
func TestScrubAmongReadersAndWriters(t *testing.T) {
	const rows = 4000
	dir := t.TempDir()
	p, err := OpenPebble(dir, PebbleOptions{tune: smallLevels})
	must(t, err)
	p.scrubSlice = 100 << 10
	dead := func(i int) []byte { return Entities.Key(fmt.Sprintf("%04d/%s", i, marker)) }
	kept := func(i int) []byte { return Entities.Key(fmt.Sprintf("%04d", i)) }
	random := rand.NewChaCha8([32]byte{})
	for part := range slices.Chunk(rand.New(random).Perm(rows), rows/10) {
		commit(t, p, func(b Batch) {
			for _, i := range part {
				noise := make([]byte, 100)
				_, _ = random.Read(noise)
				b.Set(dead(i), append(noise, marker...))
				b.Set(kept(i), []byte("0"))
			}
		})
		must(t, Flush(p))
	}
	commit(t, p, func(b Batch) {
		for i := range rows {
			if i%50 == 0 {
				b.DeleteRange(dead(i), kept(i+1))
			} else {
				b.Delete(dead(i))
			}
		}
	})

	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	rounds := 0
	others.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			before := p.Snapshot()
			commit(t, p, func(b Batch) { b.Set(kept(rounds*37%rows), fmt.Append(nil, rounds)) })
			rounds++
			if got := len(allRows(t, before)); got != rows {
				t.Errorf("a reader saw %d rows, want %d", got, rows)
			}
			before.Close()
		}
	})
	scrubClean(t, p, func() {})
	stop()
	others.Wait()

	want := allRows(t, p)
	must(t, p.Close())
	if got := allRows(t, mustOpen(t, dir, vfs.Default)); len(got) != rows || !slices.Equal(got, want) {
		t.Errorf("%d rows after a restart differ from the %d before", len(got), len(want))
	}
}

func TestScrubWaitsForWhatHoldsOldRows(t *testing.T) {
	for obstacle, hold := range map[string]func(*testing.T, *Pebble) (release func()){
		"snapshot": func(_ *testing.T, p *Pebble) func() { return p.Snapshot().Close },
		"iterator": func(t *testing.T, p *Pebble) func() {
			it := p.Iter(nil, nil)
			return func() { must(t, it.Close()) }
		},
		"batch": func(t *testing.T, p *Pebble) func() {
			p.batchMemory = 1
			b := p.NewBatch()
			b.Delete(Entities.Key(marker))
			return func() { must(t, b.Commit()) }
		},
	} {
		t.Run(obstacle, func(t *testing.T) {
			t.Parallel()
			p := mustOpen(t, t.TempDir(), vfs.Default)
			commit(t, p, func(b Batch) { b.Set(Entities.Key(marker), nil) })
			must(t, Flush(p))
			release := hold(t, p)
			commit(t, p, func(b Batch) { b.Delete(Entities.Key(marker)) })
			// The time allowed grows until the scrub gets as far as the obstacle.
			for limit := 50 * time.Millisecond; ; limit *= 2 {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				err := p.Scrub(ctx)
				cancel()
				if !errors.Is(err, context.DeadlineExceeded) || limit > time.Minute {
					t.Fatalf("got %v, want a timeout that names the %s", err, obstacle)
				}
				if strings.Contains(err.Error(), obstacle) {
					break
				}
			}
			scrubClean(t, p, release)
		})
	}
}

func TestCloseEndsAScrub(t *testing.T) {
	p, err := OpenPebble("d", PebbleOptions{FS: vfs.NewMem(), BatchMemory: 1})
	must(t, err)
	p.NewBatch().Set(numbered(1), nil)
	ended := make(chan error)
	go func() { ended <- p.Scrub(t.Context()) }()
	must(t, await(t.Context(), "no scrub began", func() (bool, error) { return len(p.scrubbing) > 0, nil }))
	must(t, p.Close())
	if err := <-ended; !errors.Is(err, errClosing) {
		t.Errorf("got %v, want %v", err, errClosing)
	}
}

func smallLevels(o *pebble.Options) {
	o.LBaseMaxBytes, o.L0CompactionThreshold = 32<<10, 1
	for i := range o.TargetFileSizes {
		o.TargetFileSizes[i] = 16 << 10
	}
}

// Pebble cuts a range where tables end, so one that is deleted during a scrub can come to be bounded by a dead key.
func TestScrubWhileRangesAreDeletedOverDeadKeys(t *testing.T) {
	p, err := OpenPebble(t.TempDir(), PebbleOptions{tune: smallLevels})
	must(t, err)
	defer p.Close()
	p.scrubSlice = 50 << 10
	dead := func(i int) []byte { return History.Key(fmt.Sprintf("%04d/%s", i, marker)) }
	random := rand.NewChaCha8([32]byte{})
	for part := range slices.Chunk(rand.New(random).Perm(3000), 500) {
		commit(t, p, func(b Batch) {
			for _, i := range part {
				noise := make([]byte, 200)
				_, _ = random.Read(noise)
				b.Set(dead(i), noise)
			}
		})
		must(t, Flush(p))
	}
	commit(t, p, func(b Batch) {
		for i := range 3000 {
			b.Delete(dead(i))
		}
	})
	ctx, stop := context.WithCancel(t.Context())
	var other sync.WaitGroup
	other.Go(func() {
		for ctx.Err() == nil {
			before := p.Snapshot()
			for range 10 {
				commit(t, p, func(b Batch) { b.DeleteRange(History.Key(""), History.Key("9")) })
				must(t, Flush(p))
			}
			before.Close()
		}
	})
	defer other.Wait()
	defer stop()
	scrubClean(t, p, func() {})
}

// Most scrubs change enough tables to get new manifests anyway, so this step is tried alone.
func TestManifestsAreReplacedInAQuietStoreOfManyTables(t *testing.T) {
	p, err := OpenPebble(t.TempDir(), PebbleOptions{tune: smallLevels})
	must(t, err)
	defer p.Close()
	commit(t, p, func(b Batch) {
		for i := range 500 {
			b.Set(numbered(i), make([]byte, 1000))
		}
	})
	must(t, Flush(p))
	old, err := filepath.Glob(filepath.Join(p.dir, "MANIFEST-*"))
	must(t, errors.Join(err, p.replaceManifests(t.Context())))
	now, err := filepath.Glob(filepath.Join(p.dir, "MANIFEST-*"))
	if err != nil || len(old) == 0 || slices.ContainsFunc(old, func(name string) bool { return slices.Contains(now, name) }) {
		t.Errorf("there were %v, and are %v, %v", old, now, err)
	}
}
