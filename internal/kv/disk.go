package kv

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// fullDiskPause is how long a write waits after it finds the disk full.
	fullDiskPause = 200 * time.Millisecond
	tableSuffix   = ".sst"
	markerPrefix  = "marker."
)

// carefulFS makes files private to their owner, and rides out a full disk.
//
// Pebble must stop when it cannot write a log, so such a write waits for space.
// A table's write fails, since Pebble then deletes the table and tries again. A
// failed sync is never retried: the kernel may have dropped the pages.
type carefulFS struct {
	vfs.FS
	log *slog.Logger
	// waiting counts the writes that wait for space.
	waiting atomic.Int32
	// reuseNothing gives a log a new file in place of an old one, whose bytes would stay until written over.
	reuseNothing atomic.Bool
	// impatient makes a write to a full disk fail at once.
	impatient atomic.Bool
}

func (fs *carefulFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// A marker names the manifest. Pebble syncs the two names together, so a power cut could keep the marker alone.
	if strings.HasPrefix(fs.PathBase(name), markerPrefix) {
		if err := syncDir(fs.FS, fs.PathDir(name)); err != nil {
			return nil, err
		}
	}
	f := &carefulFile{fs: fs, expendable: strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, ".blob")}
	err := f.persist(func() (err error) {
		f.File, err = fs.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	if vfs.Root(fs.FS) == vfs.Default {
		if err := os.Chmod(name, 0o600); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	if f.expendable {
		return newTableFile(f), nil
	}
	return f, nil
}

func (fs *carefulFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if fs.reuseNothing.Load() {
		if err := fs.Remove(oldName); err != nil {
			return nil, err
		}
		return fs.Create(newName, category)
	}
	file, err := fs.FS.ReuseForWrite(oldName, newName, category)
	if err != nil {
		return nil, err
	}
	return &carefulFile{File: file, fs: fs}, nil
}

func (fs *carefulFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.OpenReadWrite(name, category, opts...)
	if err != nil {
		return nil, err
	}
	return &carefulFile{File: file, fs: fs}, nil
}

func (fs *carefulFS) makeDir(dir string) error {
	return (&carefulFile{fs: fs}).persist(func() error { return fs.MkdirAll(dir, 0o700) })
}

func (fs *carefulFS) Unwrap() vfs.FS { return fs.FS }

type carefulFile struct {
	vfs.File
	fs         *carefulFS
	expendable bool
}

func (f *carefulFile) Write(b []byte) (written int, err error) {
	err = f.persist(func() error {
		n, err := f.File.Write(b[written:])
		written += n
		return err
	})
	return written, err
}

func (f *carefulFile) WriteAt(b []byte, offset int64) (written int, err error) {
	err = f.persist(func() (err error) {
		written, err = f.File.WriteAt(b, offset)
		return err
	})
	return written, err
}

func (f *carefulFile) persist(write func() error) error {
	err := write()
	if !vfs.IsNoSpaceError(err) || f.fs.impatient.Load() {
		return err
	}
	if f.expendable {
		time.Sleep(fullDiskPause) // Pebble would try again at once.
		return err
	}
	f.fs.log.Error("the disk is full; writing waits until space is freed", "cause", err)
	f.fs.waiting.Add(1)
	defer f.fs.waiting.Add(-1)
	for vfs.IsNoSpaceError(err) {
		time.Sleep(fullDiskPause)
		err = write()
	}
	return err
}

// Space returns the free and the total bytes of the store's disk. While a
// write waits for space none is free, whatever the file system says.
func (p *Pebble) Space() (free, total uint64, err error) {
	usage, err := p.fs.GetDiskUsage(p.dir)
	if p.fs.waiting.Load() > 0 {
		usage.AvailBytes = 0
	}
	return usage.AvailBytes, usage.TotalBytes, err
}
