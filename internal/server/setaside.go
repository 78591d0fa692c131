package server

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// An old copy is set aside in steps, so that a crash leaves no half of a store to be opened:
//
//  1. A directory with an unfinished name is made and synced. From then on, whoever opens the data directory first does the rest.
//  2. The files move into it, and both directories are synced.
//  3. It gets its final name, which is synced before a new store can be made beside it.
const (
	asidePrefix      = "old-copy-"
	unfinishedPrefix = "unfinished-"
)

// SetAside empties a closed data directory into a new directory within it, and returns that.
// The files stay on their disk, which may be mounted just there, and `kindred recover` can still read them.
func SetAside(disk vfs.FS, dir string, now time.Time) (aside string, err error) {
	name := asidePrefix + now.UTC().Format("20060102-150405.000")
	if err := disk.MkdirAll(disk.PathJoin(dir, unfinishedPrefix+name), 0o700); err != nil {
		return "", fmt.Errorf("set the old copy aside: %w", err)
	}
	return disk.PathJoin(dir, name), finishSettingAside(disk, dir)
}

// OldCopies lists the stores that have been set aside in a data directory, the latest first.
func OldCopies(disk vfs.FS, dir string) (copies []string, err error) {
	if err := finishSettingAside(disk, dir); err != nil {
		return nil, err
	}
	names, err := namesIn(disk, dir, asidePrefix)
	for _, name := range slices.Backward(names) {
		copies = append(copies, disk.PathJoin(dir, name))
	}
	return copies, err
}

// removeOldCopies deletes for good the stores that have been set aside in a data directory.
func removeOldCopies(disk vfs.FS, dir string) error {
	copies, err := OldCopies(disk, dir)
	for _, path := range copies {
		err = errors.Join(err, disk.RemoveAll(path))
	}
	return errors.Join(err, syncDir(disk, dir))
}

// namesIn lists in order the names with a prefix in a directory, which need not exist.
func namesIn(disk vfs.FS, dir, prefix string) ([]string, error) {
	names, err := disk.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), err
}

func finishSettingAside(disk vfs.FS, dir string) error {
	begun, err := namesIn(disk, dir, unfinishedPrefix+asidePrefix)
	if err != nil || len(begun) == 0 {
		return err
	}
	unfinished, final := disk.PathJoin(dir, begun[0]), disk.PathJoin(dir, strings.TrimPrefix(begun[0], unfinishedPrefix))
	for _, step := range []func() error{
		func() error { return syncDir(disk, dir) },
		func() error { return moveFiles(disk, dir, unfinished) },
		func() error { return syncDir(disk, unfinished) },
		func() error { return syncDir(disk, dir) },
		func() error { return disk.Rename(unfinished, final) },
		func() error { return syncDir(disk, dir) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("set the old copy aside: %w", err)
		}
	}
	return nil
}

// moveFiles leaves directories where they are. The store keeps nothing that it needs in one.
func moveFiles(disk vfs.FS, from, to string) error {
	names, err := disk.List(from)
	if err != nil {
		return err
	}
	for _, name := range names {
		info, err := disk.Stat(disk.PathJoin(from, name))
		if err == nil && !info.IsDir() {
			err = disk.Rename(disk.PathJoin(from, name), disk.PathJoin(to, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func syncDir(disk vfs.FS, dir string) error {
	d, err := disk.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
