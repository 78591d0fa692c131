package export

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/kindred-db/kindred/internal/fault"
)

// WriteNewFile makes a file that is private to its owner, and that appears at path
// only once it is whole and durable. It replaces nothing.
func WriteNewFile(path string, write func(io.Writer) error) error {
	vacant := func() error {
		if _, err := os.Lstat(path); err == nil {
			return fault.New(fault.Exists, "%s already exists; give a new name", path)
		}
		return nil
	}
	if err := vacant(); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := os.CreateTemp(dir.Name(), filepath.Base(path)+".*.unfinished")
	if err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	if err = cmp.Or(write(f), f.Sync(), f.Close(), vacant()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return dir.Sync()
}
