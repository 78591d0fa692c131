package residue

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
)

func TestFindsWhatAPlainSearchMisses(t *testing.T) {
	const marker = "abcdefgh-abcdefgh-abcdefgh-tenant"
	for name, write := range map[string]func(*pebble.DB) error{
		"a value": func(db *pebble.DB) error { return db.Set([]byte("m"), []byte(strings.Repeat(marker, 50)), nil) },
		"a tombstone that shares a prefix": func(db *pebble.DB) error {
			return errors.Join(db.Set([]byte("m"+marker[:20]), nil, nil), db.Delete([]byte("m"+marker), nil))
		},
		"a range's bound": func(db *pebble.DB) error {
			return db.DeleteRange([]byte("m"+strings.Repeat(marker, 50)), []byte("n"), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			db, err := pebble.Open(dir, &pebble.Options{FormatMajorVersion: pebble.FormatValueSeparation})
			if err != nil {
				t.Fatal(err)
			}
			if err := errors.Join(write(db), db.Flush(), db.Close()); err != nil {
				t.Fatal(err)
			}
			tables, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
			if found, err := Find(dir, marker); err != nil || !slices.Contains(found, tables[0]) {
				t.Errorf("found %v, %v; want %v among them", found, err, tables)
			}
			if raw, _ := os.ReadFile(tables[0]); name != "a range's bound" && bytes.Contains(raw, []byte(marker)) {
				t.Error("the marker is in plain sight, so this proves nothing")
			}
			if found, err := Find(dir, "another tenant"); err != nil || found != nil {
				t.Errorf("found %v, %v for a marker that was never written", found, err)
			}
		})
	}
}

func TestFindsAMarkerThatALogCutsInTwo(t *testing.T) {
	dir := t.TempDir()
	db, err := pebble.Open(dir, &pebble.Options{FormatMajorVersion: pebble.FormatValueSeparation})
	if err != nil {
		t.Fatal(err)
	}
	marker := strings.Repeat("m", 200)
	if err := errors.Join(db.Set([]byte("k"), append(make([]byte, 32<<10-150), marker...), nil), db.Close()); err != nil {
		t.Fatal(err)
	}
	if found, err := Find(dir, marker); err != nil || len(found) != 1 {
		t.Errorf("found %v, %v; want the log", found, err)
	}
}
