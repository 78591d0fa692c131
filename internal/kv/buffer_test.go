package kv

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kindred-db/kindred/internal/testkit/crashdisk"
)

func openWithBuffers(t *testing.T, fs vfs.FS, size int) *Pebble {
	t.Helper()
	p, err := OpenPebble("/d", PebbleOptions{FS: fs, BufferSize: size, BatchMemory: 1500, CacheSize: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return p
}

// model makes seeded batches as the owners of the spaces may.
type model struct {
	*rand.Rand
	journal [8]bool
}

func (m *model) stage(writers ...Writer) {
	changes := 1 + m.IntN(8)
	if m.IntN(30) == 0 {
		changes = 100 // It spills.
	}
	for range changes {
		key, value, choice := randomKey(m.Rand), fmt.Append(nil, m.Uint32()), m.IntN(40)
		lower, upper := randomSpan(m.Rand)
		deletes := choice < 12
		if spaceOf(key) == Journal {
			deletes, choice = m.journal[key[1]], 1
			m.journal[key[1]] = !deletes
		}
		for _, w := range writers {
			switch {
			case choice == 0:
				w.DeleteRange(lower, upper)
			case deletes:
				w.Delete(key)
			default:
				w.Set(key, value)
			}
		}
	}
}

// Snapshots stay open while their buffers freeze and drain, and the store is reopened now and then.
func TestBuffersAgreeWithMemory(t *testing.T) {
	for seed := range uint64(12) {
		m, fs, size := model{Rand: rand.New(rand.NewPCG(seed, 0))}, vfs.NewMem(), 500<<(seed%6)
		p, memory := openWithBuffers(t, fs, size), NewMemory()
		var pairs [][2]Snapshot
		for step := range 300 {
			got, want := p.NewBatch(), memory.NewBatch()
			m.stage(got, want)
			must(t, got.Commit())
			must(t, want.Commit())
			pairs = append(pairs, [2]Snapshot{p.Snapshot(), memory.Snapshot()})
			old := pairs[m.IntN(len(pairs))]
			for _, pair := range [][2]Reader{{p, memory}, {old[0], old[1]}} {
				read := func(r Reader) []string {
					return append(explore(r, rand.New(rand.NewPCG(seed, uint64(step)))), allRows(t, r)...)
				}
				if got, want := read(pair[0]), read(pair[1]); !slices.Equal(got, want) {
					t.Fatalf("seed %d, step %d:\n got %q\nwant %q", seed, step, got, want)
				}
			}
			if step%100 == 99 {
				for _, pair := range pairs {
					pair[0].Close()
				}
				must(t, p.Close())
				p, pairs = openWithBuffers(t, fs, size), nil
			}
		}
		must(t, p.Close())
	}
}

// The power is cut before each thing that is done to the disk, keeping none, some or all of what was not synced.
func TestEveryPowerCutKeepsAPrefix(t *testing.T) {
	type cut struct {
		disk   *crashdisk.Disk
		synced int
	}
	var (
		mu     sync.Mutex
		cuts   []cut
		synced atomic.Int64
		armed  atomic.Bool
	)
	disk, m := crashdisk.New(), model{Rand: rand.New(rand.NewPCG(1, 0))}
	torn := rand.New(rand.NewPCG(2, 0))
	fs := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		// A spill's scratch store does much, and none of it outlives a crash.
		if armed.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && !strings.Contains(op.Path, spillDir) {
			mu.Lock()
			defer mu.Unlock()
			atLeast := int(synced.Load())
			cuts = append(cuts, cut{disk.Tear(50*torn.IntN(3), torn), atLeast})
		}
		return nil
	}))
	p, memory := openWithBuffers(t, fs, 700), NewMemory()
	armed.Store(true)
	states := [][]string{nil}
	for step := 1; step <= 80; step++ {
		got, want := p.NewBatch(), memory.NewBatch()
		m.stage(got, want)
		must(t, got.Commit())
		must(t, want.Commit())
		states = append(states, allRows(t, memory))
		if m.IntN(2) == 0 {
			must(t, p.Sync())
			synced.Store(int64(step))
		}
		if step%30 == 0 {
			must(t, p.Close())
			p = openWithBuffers(t, fs, 700)
		}
	}
	must(t, p.Close())
	for i, c := range cuts {
		after := openWithBuffers(t, c.disk, 700)
		rows := allRows(t, after)
		if !slices.ContainsFunc(states[c.synced:], func(s []string) bool { return slices.Equal(s, rows) }) {
			t.Fatalf("cut %d of %d left %q, which is no state from batch %d on", i, len(cuts), rows, c.synced)
		}
		must(t, Flush(after))
		if drained := allRows(t, after); !slices.Equal(drained, rows) {
			t.Fatalf("cut %d: draining turned %q into %q", i, rows, drained)
		}
		must(t, after.Close())
	}
}

// Format 1 wrote through Pebble's own log, where a crash leaves its last rows.
func TestRowsInPebblesOwnLogAreOlderThanTheBuffers(t *testing.T) {
	disk, want := crashdisk.New(), NewMemory()
	must(t, makeDurableDir(disk, "/d"))
	old, err := pebble.Open("/d", &pebble.Options{FS: disk, FormatMajorVersion: pebble.FormatValueSeparation, Logger: pebbleLogger{slog.New(slog.DiscardHandler)}})
	must(t, err)
	for _, name := range []string{"kept", "replaced", "deleted"} {
		must(t, old.Set(Entities.Key(name), []byte("old"), pebble.Sync))
	}
	disk = disk.Cut()
	must(t, old.Close())

	p := openWithBuffers(t, disk, 1000)
	batches := []Batch{want.NewBatch(), p.NewBatch()}
	batches[0].Set(Entities.Key("kept"), []byte("old"))
	for _, b := range batches {
		b.Set(Entities.Key("replaced"), []byte("new"))
		b.Delete(Entities.Key("deleted"))
		must(t, b.Commit())
	}
	for _, step := range []func(Engine) error{Engine.Sync, Flush} {
		must(t, step(p))
		after := openWithBuffers(t, disk.Cut(), 1000)
		if got, want := allRows(t, after), allRows(t, want); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		must(t, after.Close())
	}
	must(t, p.Close())
}

// Each batch gives all the rows its number, while buffers freeze, drain and give way to batches that spill.
func TestReadersBesideAWriterSeeWholeBatchesInOrder(t *testing.T) {
	const batches = 600
	p := openWithBuffers(t, vfs.NewMem(), 2000)
	keys := [][]byte{Records.Key("a"), Locks.Key("b"), Entities.Key("c"), Entities.Key("d")}
	number := func(n int64) []byte { return fmt.Appendf(nil, "%04d", n) }
	var committed atomic.Int64
	write := func(n int64) {
		b := p.NewBatch()
		if n%7 == 0 {
			b.DeleteRange(Records.Key(""), KindIndex.Key(""))
		}
		if n%100 == 0 {
			b.Set(KindIndex.Key("spills"), make([]byte, 2000))
		}
		for _, key := range keys {
			b.Set(key, number(n))
		}
		must(t, b.Commit())
		committed.Store(n)
	}
	write(1)
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for n := int64(0); n < batches && !t.Failed(); runtime.Gosched() {
				n = committed.Load()
				s := p.Snapshot()
				first, _, _ := s.Get(keys[0])
				it := s.Iter(nil, nil)
				for i, ok := 0, it.First(); i < len(keys); i, ok = i+1, it.Next() {
					then, _, err := s.Get(keys[i])
					now, _, errNow := p.Get(keys[i])
					if err != nil || errNow != nil || !ok || !bytes.Equal(it.Value(), first) || !bytes.Equal(then, first) ||
						bytes.Compare(first, number(n)) < 0 || bytes.Compare(now, first) < 0 {
						t.Errorf("after batch %d, row %d of snapshot %s is %s, and then %s: %v, %v", n, i, first, then, now, err, errNow)
					}
				}
				if err := it.Close(); err != nil {
					t.Error(err)
				}
				s.Close()
			}
		})
	}
	for n := int64(2); n <= batches; n++ {
		write(n)
	}
	readers.Wait()
	must(t, p.Close())
}

func TestOnlyTheJournalsDeletionsCancel(t *testing.T) {
	var c changes
	for _, space := range []Space{Journal, Locks} {
		c = c.add(space.Key("brief"), markSet, nil).add(space.Key("brief"), markDeleted, nil).add(space.Key("older"), markDeleted, nil)
	}
	l := newLayer(len(c), 6).with(c)
	for space, want := range map[Space][]string{Journal: {"older"}, Locks: {"brief", "older"}} {
		var got []string
		for key := range l.sorted().rows(space) {
			got = append(got, string(key[1:]))
		}
		if !slices.Equal(got, want) {
			t.Errorf("space %#x drains %q, want %q", space, got, want)
		}
	}
}

// The keys share long prefixes, are prefixes of each other and end in zeros, and come in bursts of every size.
func TestKeysAreSortedAsTheyCome(t *testing.T) {
	r, l := rand.New(rand.NewPCG(1, 0)), newLayer(1<<20, 20_000)
	var want [][]byte
	for l.count < 15_000 {
		var c changes
		for range 1 << r.IntN(12) {
			key := Entities.Key(strings.Repeat("prefix", r.IntN(4)))
			for range r.IntN(14) {
				key = append(key, []byte{0, 1, 0xff}[r.IntN(3)])
			}
			c, want = c.add(key, markSet, nil), append(want, key)
		}
		l = l.with(c)
		slices.SortFunc(want, bytes.Compare)
		want = slices.CompactFunc(want, bytes.Equal)
		var got [][]byte
		it := l.over(NewMemory().Iter(nil, nil), Entities.Key(""), KindIndex.Key(""))
		for ok := it.First(); ok; ok = it.Next() {
			got = append(got, it.Key())
		}
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("after %d changes, %d keys are not the %d wanted, in order", l.count, len(got), len(want))
		}
	}
}

func TestScansOverDeletedRowsDrainTheirBuffer(t *testing.T) {
	const rows = 5000
	p := mustOpen(t, "/d", vfs.NewMem())
	commit(t, p, func(b Batch) {
		for i := range rows {
			b.Delete(KindIndex.Key(fmt.Sprint(i)))
		}
	})
	buffered := p.view.Load().top
	for range maxScanWaste/rows + 1 {
		if p.view.Load().top.count != rows {
			t.Fatal("the buffer was frozen early")
		}
		must(t, Scan(p, KindIndex.Key(""), func(key, _ []byte) error { return fmt.Errorf("found %q", key) }))
	}
	<-buffered.drained
}
