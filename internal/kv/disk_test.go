package kv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// A failed write ends the process, so this test runs itself as a child.
func TestAFailingDiskNeverReportsASync(t *testing.T) {
	const faultVariable = "KV_TEST_DISK_FAULT"
	faults := map[string]struct {
		op  errorfs.OpKind
		err error
	}{
		"write":        {errorfs.OpFileWriteAt, syscall.EIO},
		"sync":         {errorfs.OpFileSyncData, syscall.EIO},
		"sync-no-room": {errorfs.OpFileSyncData, syscall.ENOSPC},
	}
	if fault, child := faults[os.Getenv(faultVariable)]; child {
		var armed atomic.Bool
		store, err := OpenPebble("/data", PebbleOptions{FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			// It fails once, so a second try would seem to succeed.
			if op.Kind == fault.op && strings.HasSuffix(op.Path, ".rows") && armed.Swap(false) {
				return fault.err
			}
			return nil
		}))})
		if err != nil {
			t.Fatal(err)
		}
		for i := range 3 {
			armed.Store(i == 1)
			batch := store.NewBatch()
			batch.Set([]byte{byte(Meta), byte(i)}, nil)
			if errors.Join(batch.Commit(), store.Sync()) == nil {
				fmt.Println("synced")
			}
		}
		return
	}
	for name, fault := range faults {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), faultVariable+"="+name)
		output, err := child.CombinedOutput()
		if text := string(output); err == nil || strings.Count(text, "synced\n") != 1 || !strings.Contains(text, "storage failed") || !strings.Contains(text, fault.err.Error()) {
			t.Errorf("a failed %s gave %v:\n%s", name, err, output)
		}
	}
}
