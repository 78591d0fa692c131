package wal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Open reads the log in dir, and calls replay with the data of each segment that is not retired, oldest first.
// All of that is then durable, and sealed.
func Open(fs vfs.FS, dir string, replay func(data []byte) error) (*Log, error) {
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{fs: fs, dir: dir, hasSpare: slices.Contains(names, spareName)}
	for _, name := range names {
		if s, ok := parseSegment(name); ok {
			l.segments = append(l.segments, s)
		}
	}
	slices.SortFunc(l.segments, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	// A segment that was being retired in a crash may be found under both names, so the spare cannot be trusted.
	if err := errors.Join(l.ReuseFiles(false), l.ReuseFiles(true), l.syncDir()); err != nil {
		return nil, err
	}
	for i, s := range l.segments {
		if i > 0 && s.number != l.last+1 {
			return nil, fmt.Errorf("%w: the file before %s is missing", ErrDamaged, s.name())
		}
		data, err := l.recover(s, i == len(l.segments)-1)
		if err = errors.Join(err, l.Close()); err == nil {
			err = replay(data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name(), err)
		}
	}
	return l, nil
}

// recover returns a segment's data. Only the newest can lack its seal.
func (l *Log) recover(s segment, newest bool) (data []byte, err error) {
	if l.file, err = l.fs.OpenReadWrite(l.path(s.name()), vfs.WriteCategoryUnspecified); err != nil {
		return nil, err
	}
	info, err := l.file.Stat()
	if err != nil {
		return nil, err
	}
	file := make([]byte, info.Size())
	if _, err := io.ReadFull(l.file, file); err != nil {
		return nil, err
	}
	// If only the process died, what was just read may not be on the disk yet.
	if err := l.file.SyncData(); err != nil {
		return nil, err
	}
	l.last, l.salt = s.number, s.salt
	data, end := file[:0], 0
	for {
		frame, seals, ok := s.salt.readFrame(file, end)
		if !ok {
			break
		}
		if data, end = append(data, frame...), end+headerSize+len(frame); seals {
			return data, nil
		}
	}
	if !newest || s.salt.hasFrameAfter(file, end) {
		return nil, fmt.Errorf("%w at byte %d, before data that was synced", ErrDamaged, end)
	}
	l.offset = int64(end)
	return data, l.Seal()
}
