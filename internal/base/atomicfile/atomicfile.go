// Package atomicfile writes files so that no reader, and no crash, finds a part of one.
package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// Create makes a file that is private to its owner, and that appears at path
// only once it is whole and durable. It replaces nothing.
func Create(path string, write func(io.Writer) error) error {
	vacant := func() error {
		if _, err := os.Lstat(path); err == nil {
			return dberr.New(dberr.Exists, "%s already exists; give a new name", path)
		}
		return nil
	}
	if err := vacant(); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, filepath.Base(path)+".*.unfinished")
	if err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	if err = cmp.Or(write(f), f.Sync(), f.Close(), vacant()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return SyncDir(dir)
}

// SyncDir makes the names in a directory durable. Unlike os.File's Sync, it also works on Windows.
func SyncDir(path string) error {
	dir, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

// Replace puts content at path in one step, in place of any file that is there.
func Replace(path string, content []byte, mode fs.FileMode) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
