package kv

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kindred-db/kindred/internal/kv/wal"
)

// failing returns a disk on which one kind of call fails, for files with a suffix, while it is armed.
func failing(kind errorfs.OpKind, suffix string, err error) (_ vfs.FS, armed *atomic.Bool) {
	armed = new(atomic.Bool)
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if armed.Load() && op.Kind == kind && strings.HasSuffix(op.Path, suffix) {
			return err
		}
		return nil
	})), armed
}

func commitRow(t *testing.T, e Engine, name string) {
	t.Helper()
	batch := e.NewBatch()
	batch.Set(Locks.Key(name), nil)
	must(t, batch.Commit())
}

// The buffer's rows keep a walk going after the tables have failed, so its caller has no cause to stop.
func TestASeekDoesNotForgetAFailedRead(t *testing.T) {
	for name, seek := range map[string]func(Iterator) bool{
		"First": Iterator.First, "SeekGE": func(it Iterator) bool { return it.SeekGE(Locks.Key("b")) },
		"Last": Iterator.Last, "SeekLT": func(it Iterator) bool { return it.SeekLT(Locks.Key("z")) },
	} {
		fs, armed := failing(errorfs.OpFileReadAt, tableSuffix, syscall.EIO)
		p := openWithBuffers(t, fs, 1000)
		commitRow(t, p, "a, in a table")
		must(t, Flush(p))
		commitRow(t, p, "b, in the buffer")
		it := p.Iter(nil, nil)
		armed.Store(true)
		it.First()
		armed.Store(false)
		seek(it)
		if err := it.Close(); !errors.Is(err, syscall.EIO) {
			t.Errorf("after %s, a walk that missed a row ended with %v", name, err)
		}
		must(t, p.Close())
	}
}

func TestTheLastSyncBeforeACloseIsNotTakenForTorn(t *testing.T) {
	fs := vfs.NewMem()
	p := openWithBuffers(t, fs, 1000)
	commitRow(t, p, "the last row")
	must(t, p.Close())

	names, err := fs.List("/d")
	must(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, ".rows") {
			f, err := fs.OpenReadWrite("/d/"+name, vfs.WriteCategoryUnspecified)
			must(t, err)
			data, err := io.ReadAll(f)
			must(t, err)
			_, err = f.WriteAt([]byte("lost"), int64(bytes.Index(data, []byte("last"))))
			must(t, errors.Join(err, f.Close()))
		}
	}
	if _, err := OpenPebble("/d", PebbleOptions{FS: fs}); !errors.Is(err, wal.ErrDamaged) {
		t.Errorf("opening gave %v", err)
	}
}

func TestCloseDoesNotWaitForRoomToSeal(t *testing.T) {
	fs, armed := failing(errorfs.OpFileWriteAt, "", syscall.ENOSPC)
	p := openWithBuffers(t, fs, 1000)
	commitRow(t, p, "kept")
	must(t, p.Sync())
	armed.Store(true)
	must(t, p.Close())
	armed.Store(false)
	p = openWithBuffers(t, fs, 1000)
	if rows := allRows(t, p); len(rows) != 1 {
		t.Errorf("got %q", rows)
	}
	must(t, p.Close())
}

func TestALateSyncLeavesAClosedStoreAlone(t *testing.T) {
	fs := vfs.NewMem()
	p := openWithBuffers(t, fs, 1000)
	commitRow(t, p, "kept")
	must(t, p.Close())
	commitRow(t, p, "late")
	if p.Sync() == nil {
		t.Error("a closed store synced")
	}
	p = openWithBuffers(t, fs, 1000)
	if rows := allRows(t, p); len(rows) != 1 {
		t.Errorf("got %q", rows)
	}
	must(t, p.Close())
}

func TestAScrubTriesAgainToRemoveTheSpare(t *testing.T) {
	fs, armed := failing(errorfs.OpRemove, "spare.rows", syscall.EIO)
	p := openWithBuffers(t, fs, 1000)
	commitRow(t, p, "in the spare")
	must(t, Flush(p))
	armed.Store(true)
	for try := range 2 {
		if err := p.Scrub(t.Context()); !errors.Is(err, syscall.EIO) {
			t.Errorf("try %d gave %v", try, err)
		}
	}
	armed.Store(false)
	must(t, p.Scrub(t.Context()))
	if _, err := fs.Stat("/d/spare.rows"); err == nil {
		t.Error("the spare is still there")
	}
	must(t, p.Close())
}
