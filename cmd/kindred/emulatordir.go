package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kindred-db/kindred/internal/base/atomicfile"
)

// emulatorDir is where an emulator keeps its data, and leaves what env-init and gcloud read.
func emulatorDir(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", usagef("give --data-dir, since there is no default: %w", err)
	}
	return filepath.Join(dir, "kindred", "emulator"), nil
}

// saveInEmulatorDir replaces a file in one step, since emulators that run at once may share the directory.
func saveInEmulatorDir(dataDir, name string, text []byte) error {
	dir, err := emulatorDir(dataDir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return atomicfile.Replace(filepath.Join(dir, name), text, 0o644)
}

// loadFromEmulatorDir returns nil if there is no such file, or no directory to look in.
func loadFromEmulatorDir(dataDir, name string) ([]byte, error) {
	dir, noDir := emulatorDir(dataDir)
	if noDir != nil {
		return nil, nil
	}
	text, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}
