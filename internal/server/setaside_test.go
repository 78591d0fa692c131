package server_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/server"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/crashdisk"
)

var (
	keptKey  = kv.Meta.Key("kept")
	unlogged = slog.New(slog.DiscardHandler)
)

func makeStore(t *testing.T, disk vfs.FS, dir string) {
	store, err := kv.OpenPebble(dir, kv.PebbleOptions{FS: disk, Logger: unlogged})
	ct.Check(t, err)
	batch := store.NewBatch()
	batch.Set(keptKey, []byte("yes"))
	ct.Check(t, errors.Join(batch.Commit(), store.Sync(), store.Close()))
}

// hasRow reports whether a store that has just been opened is the one that makeStore made, and closes it.
func hasRow(store *kv.Pebble, err error) bool {
	if err != nil {
		return false
	}
	_, found, err := store.Get(keptKey)
	return errors.Join(err, store.Close()) == nil && found
}

// dyingAt fails every operation from the nth on.
func dyingAt(disk vfs.FS, n int) vfs.FS {
	return errorfs.Wrap(disk, errorfs.InjectorFunc(func(errorfs.Op) error {
		n--
		if n < 0 {
			return errorfs.ErrInjected
		}
		return nil
	}))
}

func TestSettingAsideSurvivesACrashAtAnyStep(t *testing.T) {
	const dir = "/data"
	for step, finished := 0, false; !finished; step++ {
		killed := crashdisk.New()
		makeStore(t, killed, dir)
		_, err := server.SetAside(dyingAt(killed, step), dir, time.Now())
		finished = err == nil
		for crash, disk := range map[string]vfs.FS{"a kill": killed, "a power cut": killed.Cut()} {
			copies, err := server.OldCopies(disk, dir)
			ct.Check(t, err)
			whole := func(dir string) bool { return hasRow(kv.OpenPebble(dir, kv.PebbleOptions{FS: disk, Logger: unlogged})) }
			inPlace, aside := whole(dir), len(copies) == 1 && whole(copies[0])
			if inPlace == aside || finished && !aside || inPlace && len(copies) > 0 {
				t.Fatalf("after %s at step %d, the store is in place: %v; and aside in %q: %v", crash, step, inPlace, copies, aside)
			}
		}
	}
}

func TestOpeningADirectoryFinishesSettingItAside(t *testing.T) {
	dir := t.TempDir()
	makeStore(t, vfs.Default, dir)
	unfinished := filepath.Join(dir, "unfinished-old-copy-1")
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	ct.Check(t, errors.Join(err, os.Mkdir(unfinished, 0o700), os.Rename(logs[0], filepath.Join(unfinished, filepath.Base(logs[0])))))

	store, err := server.OpenDir(dir, unlogged)
	ct.Check(t, err)
	if hasRow(store, nil) || !hasRow(server.OpenDir(filepath.Join(dir, "old-copy-1"), unlogged)) {
		t.Error("the store has not been set aside whole")
	}
}
