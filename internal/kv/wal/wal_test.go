package wal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(fs vfs.FS) (l *Log, segments []string, err error) {
	l, err = Open(fs, "/", func(data []byte) error {
		segments = append(segments, string(data))
		return nil
	})
	return l, segments, err
}

// written returns a log of two segments, each with frames of ten bytes, and the names of its files.
func written(t *testing.T) (*vfs.MemFS, []string) {
	fs := vfs.NewMem()
	l, _, err := open(fs)
	must(t, err)
	for i := range 6 {
		must(t, l.Append(bytes.Repeat(fmt.Append(nil, i), 10), i == 2))
	}
	must(t, l.Close())
	return fs, []string{l.segments[0].name(), l.segments[1].name()}
}

func TestDamageIsToldFromATornEnd(t *testing.T) {
	const frame = headerSize + 10
	for file := range 2 {
		for offset := range int64(3 * frame) {
			fs, names := written(t)
			f, err := fs.OpenReadWrite("/"+names[file], vfs.WriteCategoryUnspecified)
			must(t, err)
			var b [1]byte
			_, err = f.ReadAt(b[:], offset)
			must(t, err)
			_, err = f.WriteAt([]byte{b[0] ^ 0x80}, offset)
			must(t, errors.Join(err, f.Close()))

			_, got, err := open(fs)
			if last := file == 1 && offset >= 2*frame; !last && !errors.Is(err, ErrDamaged) {
				t.Errorf("file %d, byte %d: got %q, %v", file, offset, got, err)
			} else if last && (err != nil || got[1] != "33333333334444444444") {
				t.Errorf("byte %d, in the last frame: got %q, %v", offset, got, err)
			}
		}
	}
}

func TestAMissingSegmentIsDamage(t *testing.T) {
	fs, names := written(t)
	l, _, err := open(fs)
	must(t, err)
	must(t, errors.Join(l.Append([]byte("more"), false), l.Close(), fs.Remove("/"+names[1])))
	if _, got, err := open(fs); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAReusedFileShowsNoOldFrames(t *testing.T) {
	fs, _ := written(t)
	l, _, err := open(fs)
	must(t, err)
	must(t, errors.Join(l.Retire(), l.Retire(), l.Append([]byte("new frame."), false), l.Close()))
	if names, _ := fs.List("/"); len(names) != 1 || l.Size() < 3*(headerSize+10) {
		t.Fatalf("no file was reused: %v, of %d bytes", names, l.Size())
	}
	if _, got, err := open(fs); err != nil || !slices.Equal(got, []string{"new frame."}) {
		t.Errorf("got %q, %v", got, err)
	}
}
