// Package crashdisk is a disk in memory whose power a test can cut at any moment.
package crashdisk

import (
	"io"
	"math/rand/v2"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Disk is Pebble's MemFS, less a deadlock: three of its calls take a read lock twice, and a clone may ask for it in between.
type Disk struct {
	*vfs.MemFS
	cutting sync.Mutex
}

// New returns an empty disk.
func New() *Disk { return &Disk{MemFS: vfs.NewCrashableMem()} }

// Cut returns what a power cut now would leave: only what was synced.
func (d *Disk) Cut() *Disk { return d.Tear(0, nil) }

// Tear is Cut, with some percent of the rest kept, chosen at random.
func (d *Disk) Tear(percentKept int, r *rand.Rand) *Disk {
	d.cutting.Lock()
	defer d.cutting.Unlock()
	return &Disk{MemFS: d.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percentKept, RNG: r})}
}

// Link implements vfs.FS.
func (d *Disk) Link(oldName, newName string) error {
	d.cutting.Lock()
	defer d.cutting.Unlock()
	return d.MemFS.Link(oldName, newName)
}

// ReuseForWrite implements vfs.FS.
func (d *Disk) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.cutting.Lock()
	defer d.cutting.Unlock()
	return d.MemFS.ReuseForWrite(oldName, newName, category)
}

// Lock implements vfs.FS.
func (d *Disk) Lock(name string) (io.Closer, error) {
	d.cutting.Lock()
	defer d.cutting.Unlock()
	return d.MemFS.Lock(name)
}
