// Package wal is a write-ahead log that is written and synced in its caller's goroutine.
// Pebble's own hands each sync to another goroutine, which a lone write waits for twice.
//
// The log is a series of segments, each a file of frames. A frame is written only once the frame before it is
// durable, so a crash can tear only the last. A bad frame with a good one anywhere behind it is therefore damage.
package wal

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrDamaged means that data which was once durable cannot be read.
var ErrDamaged = errors.New("the log is damaged")

const (
	// spareName is a retired segment's file. Writing over one makes for quicker syncs than growing a new one.
	spareName = "spare" + suffix
	// A small frame that grows its file is followed by this many zeros, so that the next syncs change no size.
	zerosAhead = 256 << 10
	// smallFrame is the most that is worth copying, to be written with its header in one call.
	smallFrame = 64 << 10
)

// Log is safe for one goroutine that appends, beside one that retires.
type Log struct {
	fs  vfs.FS
	dir string

	// last is the number of the newest segment. file is that segment's, unless it is sealed.
	last         uint64
	file         vfs.File
	salt         salt
	offset, size int64
	scratch      []byte

	mu       sync.Mutex
	segments []segment
	hasSpare bool
	// reuseNothing makes Retire remove a file.
	reuseNothing bool
}

func (l *Log) path(name string) string { return l.fs.PathJoin(l.dir, name) }

// Append returns once data is durable. If it seals its segment, the next call starts another.
// After an error the log must not be used again: a failed sync may have dropped pages.
func (l *Log) Append(data []byte, seals bool) error {
	if l.file == nil {
		if err := l.startSegment(); err != nil {
			return err
		}
	}
	if err := l.write(data, seals); err != nil {
		return err
	}
	if err := l.file.SyncData(); err != nil || !seals {
		return err
	}
	return l.Close()
}

// Seal ends the newest segment, unless it is sealed. It counts as appending.
func (l *Log) Seal() error {
	if l.file == nil {
		return nil
	}
	return l.Append(nil, true)
}

func (l *Log) write(data []byte, seals bool) error {
	start := l.offset
	l.offset += int64(headerSize + len(data))
	l.scratch = l.salt.appendHeader(l.scratch[:0], start, data, seals)
	if len(data) > smallFrame {
		_, err := l.file.WriteAt(l.scratch, start)
		if err == nil {
			_, err = l.file.WriteAt(data, start+headerSize)
		}
		return err
	}
	l.scratch = append(l.scratch, data...)
	if l.offset > l.size && !seals {
		l.scratch, l.size = append(l.scratch, make([]byte, zerosAhead)...), l.offset+zerosAhead
	}
	_, err := l.file.WriteAt(l.scratch, start)
	return err
}

func (l *Log) startSegment() (err error) {
	s := newSegment(l.last + 1)
	l.mu.Lock()
	// A full disk may have no room for the new name.
	reuses := l.hasSpare && l.fs.Rename(l.path(spareName), l.path(s.name())) == nil
	l.hasSpare, l.segments = l.hasSpare && !reuses, append(l.segments, s)
	l.mu.Unlock()
	if reuses {
		l.file, err = l.fs.OpenReadWrite(l.path(s.name()), vfs.WriteCategoryUnspecified)
	} else {
		l.file, err = l.fs.Create(l.path(s.name()), vfs.WriteCategoryUnspecified)
	}
	if err != nil {
		return err
	}
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	l.last, l.salt, l.offset, l.size = s.number, s.salt, 0, info.Size()
	return l.syncDir()
}

func (l *Log) syncDir() error {
	dir, err := l.fs.OpenDir(l.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Retire sees that the oldest segment, which must be sealed, is never read again.
func (l *Log) Retire() (err error) {
	l.mu.Lock()
	oldest, reuses := l.segments[0], !l.hasSpare && !l.reuseNothing
	l.segments = l.segments[1:]
	l.mu.Unlock()
	reuses = reuses && l.fs.Rename(l.path(oldest.name()), l.path(spareName)) == nil
	if !reuses {
		err = l.fs.Remove(l.path(oldest.name()))
	}
	if err = errors.Join(err, l.syncDir()); err != nil {
		return fmt.Errorf("retire %s: %w", oldest.name(), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hasSpare = l.hasSpare || reuses
	return l.dropUnwantedSpare()
}

// ReuseFiles turns the reuse of files on, as it starts, or off. A reused file keeps its old bytes until they are written over.
func (l *Log) ReuseFiles(reuse bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reuseNothing = !reuse
	return l.dropUnwantedSpare()
}

func (l *Log) dropUnwantedSpare() error {
	if !l.hasSpare || !l.reuseNothing {
		return nil
	}
	err := l.fs.Remove(l.path(spareName))
	l.hasSpare = err != nil && !errors.Is(err, os.ErrNotExist)
	return err
}

// Size returns the bytes of the log's files.
func (l *Log) Size() (total int64) {
	l.mu.Lock()
	names := []string{spareName}
	for _, s := range l.segments {
		names = append(names, s.name())
	}
	l.mu.Unlock()
	for _, name := range names {
		if info, err := l.fs.Stat(l.path(name)); err == nil { // Any may be gone by now.
			total += info.Size()
		}
	}
	return total
}

// Close counts as appending. A segment that it leaves unsealed is for Open to seal.
func (l *Log) Close() error {
	file := l.file
	if l.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
