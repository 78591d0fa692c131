package exportfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/appengine"
)

// Source is an opened export or JSON Lines file.
type Source struct {
	tree
	root      *os.Root // Set if the Source opened it.
	jsonLines bool
	sets      []set
	sieve     Sieve
	bytesRead atomic.Int64
}

// set is a group of data files.
type set struct {
	summary
	summarized bool // Whether the overall metadata gave the summary.
	files      []dataFile
}

type dataFile struct {
	path string
	size int64
}

func (s set) size() (total int64) {
	for _, f := range s.files {
		total += f.size
	}
	return total
}

// Open opens the entities at path, which is a managed export or a JSON Lines
// file. An export may be named by its folder, by a folder that holds no other
// export, or by one of its metadata files. Nothing outside the folder that is,
// or holds, path is read.
//
// All metadata is read here, so a missing or short data file is an error before
// any entity is read.
func Open(path string) (*Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, dberr.Invalidf("%s: not a regular file", path)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	if info.IsDir() {
		dir, name = path, "."
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &Source{tree: tree{root.FS(), dir}, root: root}
	if err := s.locate(name); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return s, nil
}

// OpenFS is Open for a name in fsys. With the FS of an os.Root, no link leads outside that root.
func OpenFS(fsys fs.FS, name string) (*Source, error) {
	s := &Source{tree: tree{fsys: fsys}}
	if err := s.locate(name); err != nil {
		return nil, err
	}
	return s, nil
}

// Close releases the Source.
func (s *Source) Close() error {
	if s.root == nil {
		return nil
	}
	return s.root.Close()
}

// Select narrows the Source to what filter matches, without reading sets that
// hold none of it. Call it at most once, before the other methods.
// The sieve that it returns is the one through which Entities goes.
func (s *Source) Select(filter Filter) *Sieve {
	s.sieve.filter = filter
	s.sets = slices.DeleteFunc(s.sets, s.sieve.skips)
	return &s.sieve
}

// CheckWithin refuses a filter that names what the export's own filter left out. Call it before Select.
func (s *Source) CheckWithin(filter Filter) error {
	outside := func(one Filter) bool {
		return len(s.sets) > 0 && !slices.ContainsFunc(s.sets, func(set set) bool { return set.overlaps(one) })
	}
	const format = "the export's own filter left out the %s %q"
	for _, kind := range filter.Kinds {
		if outside(Filter{Kinds: []string{kind}}) {
			return dberr.New(dberr.Precondition, format, "kind", kind)
		}
	}
	for _, namespace := range filter.Namespaces {
		if outside(Filter{Namespaces: []string{namespace}}) {
			return dberr.New(dberr.Precondition, format, "namespace", namespace)
		}
	}
	return nil
}

// Size returns how many bytes Entities will read.
func (s *Source) Size() (total int64) {
	for _, set := range s.sets {
		total += set.size()
	}
	return total
}

// BytesRead returns how far Entities has come. Any goroutine may call it.
func (s *Source) BytesRead() int64 { return s.bytesRead.Load() }

// Count returns how many entities the metadata promises, or 0 if it gives no
// count. A filter that takes part of a set yields fewer.
func (s *Source) Count() (total int64) {
	for _, set := range s.sets {
		total += set.entities
	}
	return total
}

// Entities yields each entity, which has a key and is the caller's to keep. An
// error ends the sequence, and may come after the last entity: the data is
// whole only if the sequence ends without one.
func (s *Source) Entities() iter.Seq2[*pb.Entity, error] {
	return s.sieve.Apply(sequence(func(visit visitor) error {
		s.bytesRead.Store(0)
		for _, set := range s.sets {
			if err := s.readSet(set, visit); err != nil {
				return err
			}
		}
		return nil
	}))
}

// A visitor is given each entity. Its error stops the reader, which returns it.
type visitor func(*pb.Entity) error

var errStopped = errors.New("the caller wants no more entities")

func sequence(read func(visitor) error) iter.Seq2[*pb.Entity, error] {
	return func(yield func(*pb.Entity, error) bool) {
		err := read(func(e *pb.Entity) error {
			if !yield(e, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// tally counts what a set's records have held.
type tally struct{ entities, bytes int64 }

func (s *Source) readSet(set set, visit visitor) error {
	var found tally
	for _, file := range set.files {
		if err := s.readFile(file, &found, visit); err != nil {
			return err
		}
	}
	if set.summarized && (found.entities != set.entities || found.bytes != set.bytes && set.size() != set.bytes) {
		return s.mismatch(set, fmt.Sprintf("%d entities in %d bytes", found.entities, set.size()))
	}
	return nil
}

// mismatch is the error for a set that does not hold what its summary says.
func (t tree) mismatch(set set, found string) error {
	cause := fmt.Sprintf("the set ends with %s, but the overall metadata lists %d entities in %d bytes",
		found, set.entities, set.bytes)
	if len(set.files) > 1 {
		return dberr.Invalidf("%s: %s; one of its %d data files is truncated or replaced", t.show(set.path), cause, len(set.files))
	}
	return damaged(t.show(set.files[0].path), set.files[0].size, "%s", cause)
}

func (s *Source) readFile(file dataFile, found *tally, visit visitor) error {
	name := s.show(file.path)
	f, err := s.fsys.Open(file.path)
	if err != nil {
		return s.fileError(file.path, err)
	}
	defer f.Close()
	in := countingReader{f, &s.bytesRead}
	if s.jsonLines {
		return readJSONLines(name, in, visit)
	}

	log := newLogReader(name, in)
	for {
		record, err := log.next()
		switch {
		case errors.Is(err, io.EOF) && log.offset() != file.size:
			return damaged(name, log.offset(), "the file had %d bytes when the export was opened", file.size)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		entity, err := appengine.Unmarshal(record)
		if err != nil {
			return damaged(name, log.start, "the record is not an entity: %v", err)
		}
		if entity.Key == nil {
			return damaged(name, log.start, "the entity has no key")
		}
		found.entities++
		found.bytes += int64(len(record))
		if err := visit(entity); err != nil {
			return err
		}
	}
}

type countingReader struct {
	in    io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	r.count.Add(int64(n))
	return n, err
}
