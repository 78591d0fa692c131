package certs

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
)

// reloading is a value parsed from files, which follows them as they change.
// Reading a few small files costs far less than the handshake that asks for them.
type reloading[T any] struct {
	paths []string
	parse func(files [][]byte) (T, error)
	log   *slog.Logger

	mu    sync.Mutex
	files [][]byte
	value T
	// complaint is the last error logged, so that each is logged once.
	complaint string
}

func follow[T any](log *slog.Logger, parse func([][]byte) (T, error), paths ...string) (*reloading[T], error) {
	r := &reloading[T]{paths: paths, parse: parse, log: log}
	_, err := r.reload()
	return r, err
}

// readWith reads and parses a file once.
func readWith[T any](parse func([][]byte) (T, error), path string) (T, error) {
	r, err := follow(nil, parse, path)
	return r.value, err
}

// current keeps the last good value while the files are unfit, as they are halfway through a renewal.
func (r *reloading[T]) current() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, err := r.reload()
	switch {
	case changed:
		r.complaint = ""
		r.log.Info("reloaded credentials", "file", r.paths[0])
	case err != nil && err.Error() != r.complaint:
		r.complaint = err.Error()
		r.log.Warn("cannot reload credentials, so the previous ones stay in use", "cause", err)
	}
	return r.value
}

func (r *reloading[T]) reload() (changed bool, err error) {
	files, err := readFiles(r.paths...)
	if err != nil || slices.EqualFunc(files, r.files, bytes.Equal) {
		return false, err
	}
	value, err := r.parse(files)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(r.paths, " and "), err)
	}
	r.files, r.value = files, value
	return true, nil
}

// readFiles reads text files, without the byte order mark that some editors add.
func readFiles(paths ...string) ([][]byte, error) {
	files := make([][]byte, len(paths))
	for i, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[i] = bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	return files, nil
}
