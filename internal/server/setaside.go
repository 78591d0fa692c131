package server

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const asidePrefix = "old-copy-"

// SetAside empties a closed data directory into a new directory within it, and returns that.
// The files stay on their disk, which may be mounted just there, and `kindred recover` can still read them.
func SetAside(dir string, now time.Time) (aside string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if aside, err = os.MkdirTemp(dir, asidePrefix+now.UTC().Format("20060102-")); err != nil {
		return "", err
	}
	for _, e := range entries {
		if e.IsDir() { // The store has none of its own.
			continue
		}
		if err := os.Rename(filepath.Join(dir, e.Name()), filepath.Join(aside, e.Name())); err != nil {
			return "", fmt.Errorf("set the old copy aside: %w", err)
		}
	}
	return aside, nil
}
