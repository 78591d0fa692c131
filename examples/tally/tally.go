package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
)

// tally is the counts as of a position. Stored apart, a crash between the two would skip a line or count it twice.
type tally struct {
	Position string
	Counts   map[string]int

	path, printed string
}

func load(path string) (*tally, error) {
	t := &tally{Counts: map[string]int{}, path: path}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err != nil {
		return nil, err
	}
	return t, json.Unmarshal(text, t)
}

func (t *tally) apply(l line) {
	for _, change := range l.Changes {
		kind := change.Key.Path[len(change.Key.Path)-1].Kind
		if change.Old != nil {
			t.Counts[kind]--
		}
		if change.New != nil {
			t.Counts[kind]++
		}
	}
	t.Position = l.Position
}

// save replaces the file in one step. If a power cut undoes that, the older file is just as exact.
func (t *tally) save() error {
	f, err := os.Create(t.path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(t), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), t.path)
}
