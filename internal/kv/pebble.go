package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kindred-db/kindred/internal/kv/wal"
)

const (
	// memTableSize is small, since only Scrub writes to one.
	memTableSize = 4 << 20
	rowCacheSize = 48 << 20
	// DefaultCacheSize is the block cache of a store that names none.
	DefaultCacheSize = 256 << 20
)

// ErrLocked means that another process has the directory open.
var ErrLocked = errors.New("in use by another process")

// PebbleOptions are the settings of a store on disk. The zero value is fit for use.
type PebbleOptions struct {
	// FS replaces the real file system, so that tests can cut the power.
	FS        vfs.FS
	CacheSize int64
	Logger    *slog.Logger
	// BatchMemory is the size past which a batch moves to disk. Tests shrink it.
	BatchMemory int
	// BufferSize bounds a write buffer. Tests shrink it.
	BufferSize int
	// tune lets a test get many levels from little data.
	tune func(*pebble.Options)
}

// Pebble is an Engine on disk: write buffers and their log, in front of a Pebble store.
type Pebble struct {
	// commitMu orders the commits, and viewMu the changes of view.
	commitMu, viewMu sync.Mutex
	view             atomic.Pointer[view]
	log              logWriter
	drainer          drainer

	latest pebbleReader
	rows   *rowCache
	db     *pebble.DB
	lock   *pebble.Lock
	fs     *carefulFS
	dir    string

	options     *pebble.Options
	batchMemory int
	bufferSize  int
	spills      spills

	records recordFilter

	// open ends when Close begins. scrubbing is held by the Scrub that is running.
	open       context.Context
	beginClose context.CancelCauseFunc
	scrubbing  chan struct{}
	scrubSlice uint64
	deadBounds deadBounds
}

// HasPebble reports whether dir holds a store.
func HasPebble(dir string) bool {
	store, err := pebble.Peek(dir, vfs.Default)
	return err == nil && store.Exists
}

// OpenPebble opens the store in dir, making it if need be.
func OpenPebble(dir string, o PebbleOptions) (*Pebble, error) {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.CacheSize == 0 {
		o.CacheSize = DefaultCacheSize
	}
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	if err := makeDurableDir(o.FS, dir); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(dir, o.FS)
	if err != nil {
		if _, cannotOpen := errors.AsType[*os.PathError](err); cannotOpen {
			return nil, err
		}
		return nil, fmt.Errorf("%w (%w)", ErrLocked, err)
	}
	fs := &carefulFS{FS: o.FS, log: o.Logger}
	options := &pebble.Options{
		FS:                         fs,
		Lock:                       lock,
		Logger:                     pebbleLogger{o.Logger},
		FormatMajorVersion:         pebble.FormatValueSeparation,
		CacheSize:                  o.CacheSize,
		MemTableSize:               memTableSize,
		L0CompactionThreshold:      8,
		L0StopWritesThreshold:      48,
		LBaseMaxBytes:              256 << 20,
		CompactionConcurrencyRange: func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)/2) },
		// The number of changes alone then decides when a new manifest starts, which Scrub relies on.
		MaxManifestFileSize: 1,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// A table in the first level is soon rewritten, so compressing it is wasted work.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	options.Levels[1].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	// Stopping at the first bad checksum keeps damage from any client or peer.
	options.EventListener = &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
		options.Logger.Fatalf("%v", errDamaged(dir, info.Details))
	}}
	if o.tune != nil {
		o.tune(options)
	}
	options.EnsureDefaults()
	if err := fs.RemoveAll(fs.PathJoin(dir, spillDir)); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	db, err := pebble.Open(dir, options)
	if pebble.IsCorruptionError(err) {
		err = errDamaged(dir, err)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	open, beginClose := context.WithCancelCause(context.Background())
	p := &Pebble{
		latest: pebbleReader{db}, rows: newRowCache(rowCacheSize), db: db, lock: lock, fs: fs, dir: dir,
		options: options, batchMemory: cmp.Or(o.BatchMemory, defaultBatchMemory), bufferSize: cmp.Or(o.BufferSize, maxBufferSize),
		open: open, beginClose: beginClose, scrubbing: make(chan struct{}, 1), scrubSlice: scrubSlice,
		drainer: drainer{woken: make(chan struct{}, 1)},
	}
	frozen, err := p.openLog()
	if errors.Is(err, wal.ErrDamaged) {
		err = errDamaged(dir, err)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close(), lock.Close())
	}
	p.view.Store(&view{top: newLayer(0, 0), frozen: frozen})
	p.renewTables()
	p.drainer.running.Go(p.keepDraining)
	return p, nil
}

func errDamaged(dir string, cause error) error {
	return fmt.Errorf("the data in %s is damaged: %w; move that directory aside and start the node again, "+
		"to be refilled from the other replicas, or restore a backup if there are none", dir, cause)
}

// Files returns where the store is.
func (p *Pebble) Files() (_ vfs.FS, dir string) { return p.fs.FS, p.dir }

// Usage returns the bytes that the store takes on disk, and those still free there.
func (p *Pebble) Usage() (used, free uint64, err error) {
	disk, err := p.fs.GetDiskUsage(p.dir)
	return p.db.Metrics().DiskSpaceUsage() + uint64(p.log.Size()), disk.AvailBytes, err
}

// SizeOf estimates the bytes that some spaces take in tables. Rows that are still in memory do not count.
func (p *Pebble) SizeOf(spaces ...Space) (total uint64, err error) {
	for _, space := range spaces {
		size, err := p.db.EstimateDiskUsage(space.Key(""), space.Key("\xff"))
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// makeDurableDir makes dir, private to its owner, so that it survives a power cut.
func makeDurableDir(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	if _, err := fs.Stat(dir); err == nil || parent == dir {
		return nil
	}
	if err := makeDurableDir(fs, parent); err != nil {
		return err
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(fs, parent)
}

func syncDir(fs vfs.FS, dir string) error {
	d, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

func (p *Pebble) loadLatest(key []byte) (row, error) {
	record := spaceOf(key) == Records
	if record && p.records.lacks(key) {
		return nil, nil
	}
	r, err := p.latest.load(key)
	if record && r == nil {
		p.missedRecord()
	}
	return r, err
}

// Close implements Engine. It leaves the buffers in the log, so that it needs little room on the disk.
func (p *Pebble) Close() error {
	p.beginClose(errClosing)
	p.scrubbing <- struct{}{}
	defer func() { <-p.scrubbing }()
	p.records.building.Wait()
	p.drainer.running.Wait()
	err := p.Sync()
	p.view.Load().tables.release()
	return errors.Join(err, p.spills.close(), p.db.Close(), p.closeLog(), p.lock.Close())
}

type pebbleReader struct{ from pebble.Reader }

// load returns nil for a row that is absent. It does not use Pebble's Get, which
// ignores the last level's filters: every new group begins with a miss.
func (r pebbleReader) load(key []byte) (found row, err error) {
	it, err := r.from.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return nil, err
	}
	if it.SeekPrefixGE(key) {
		found = newRow(key, it.Value())
	}
	return found, it.Close()
}

func (r pebbleReader) Iter(lower, upper []byte) Iterator {
	it, err := r.from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		// Only options that we never set, or a closed store, cause this.
		panic(fmt.Sprintf("kv: opening an iterator: %v", err))
	}
	return pebbleIterator{it}
}

// pebbleIterator keeps an error for Close. Pebble's own forgets it at the next seek.
type pebbleIterator struct{ *pebble.Iterator }

func (it pebbleIterator) First() bool            { return it.Error() == nil && it.Iterator.First() }
func (it pebbleIterator) Last() bool             { return it.Error() == nil && it.Iterator.Last() }
func (it pebbleIterator) SeekGE(key []byte) bool { return it.Error() == nil && it.Iterator.SeekGE(key) }
func (it pebbleIterator) SeekLT(key []byte) bool { return it.Error() == nil && it.Iterator.SeekLT(key) }

type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("storage: " + fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Error("storage: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would then report a failed write as a success.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.log.Error("stopping, since storage failed: " + fmt.Sprintf(format, args...))
	os.Exit(1)
}
