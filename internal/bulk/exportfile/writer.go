package exportfile

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/atomicfile"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/appengine"
)

const (
	dataFileName = "output-0"
	// Exports are private to their owner.
	fileMode, folderMode = 0o600, 0o700
)

// Name returns the name of an export that starts at t. It is Google's but for the colons, which Windows forbids.
func Name(t time.Time) string {
	return fmt.Sprintf("%s_%05d", t.UTC().Format("2006-01-02T15-04-05"), t.Nanosecond()/10_000)
}

// Writer writes a managed export. Until Finish succeeds, Open refuses the folder.
type Writer struct {
	root   *os.Root
	name   string
	start  time.Time
	filter Filter

	sets    []*setWriter
	byScope map[scope]*setWriter
	// err is the first failure. An export that has lost an entity cannot be finished.
	err            error
	record, framed []byte
}

type setWriter struct {
	summary
	file *os.File
	out  *bufio.Writer
}

// Create starts an export in dir, which it makes if need be and which must be
// empty. Like Google's, the export has a set for each kind and namespace that
// filter names. The caller must call Close.
func Create(dir string, filter Filter) (*Writer, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return begin(root, filepath.Base(dir), filter)
}

// CreateIn is Create for a folder that must lie inside parent.
func CreateIn(parent *os.Root, dir string, filter Filter) (*Writer, error) {
	if err := parent.MkdirAll(dir, folderMode); err != nil {
		return nil, err
	}
	root, err := parent.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return begin(root, filepath.Base(filepath.Join(parent.Name(), dir)), filter)
}

func begin(root *os.Root, name string, filter Filter) (*Writer, error) {
	w := &Writer{root: root, name: name, start: time.Now(), filter: filter, byScope: map[scope]*setWriter{}}
	entries, err := fs.ReadDir(root.FS(), ".")
	if len(entries) > 0 {
		err = dberr.New(dberr.Exists, "%s is not empty; export to a new folder", root.Name())
	}
	if err == nil {
		err = cmp.Or(w.writeFile(unfinishedName, os.O_EXCL, nil), w.syncFolder("."))
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return w, nil
}

// Write adds an entity, unless the filter leaves it out.
func (w *Writer) Write(entity *pb.Entity) error {
	if w.err == nil && w.filter.Matches(entity.GetKey()) {
		w.err = w.write(entity)
	}
	return w.err
}

func (w *Writer) write(entity *pb.Entity) (err error) {
	key := entity.GetKey()
	if len(key.GetPath()) == 0 {
		return dberr.Invalidf("an entity with no key cannot be exported")
	}
	if w.record, err = appengine.Append(w.record[:0], entity); err != nil {
		return unwritable(key, err)
	}
	if len(w.record) > maxRecordBytes {
		return unwritable(key, errTooLong)
	}
	set, err := w.setFor(kindOf(key), key.GetPartitionId().GetNamespaceId())
	if err != nil {
		return err
	}
	w.framed = appendRecord(w.framed[:0], set.bytes, w.record)
	set.entities++
	set.bytes += int64(len(w.framed))
	_, err = set.out.Write(w.framed)
	return err
}

func (w *Writer) setFor(kind, namespace string) (*setWriter, error) {
	var s scope
	if len(w.filter.Kinds) > 0 {
		s.byKind, s.kind = true, kind
	}
	if len(w.filter.Namespaces) > 0 {
		s.byNamespace, s.namespace = true, namespace
	}
	if set, ok := w.byScope[s]; ok {
		return set, nil
	}
	namespace, kind = s.folders()
	dir := path.Join(namespace, kind)
	if err := w.root.MkdirAll(dir, folderMode); err != nil {
		return nil, err
	}
	file, err := w.root.OpenFile(path.Join(dir, dataFileName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, err
	}
	set := &setWriter{
		summary: summary{scope: s, path: path.Join(dir, namespace+"_"+kind+setSuffix)},
		file:    file,
		out:     bufio.NewWriterSize(file, 2*blockSize),
	}
	w.byScope[s], w.sets = set, append(w.sets, set)
	return set, nil
}

func (s scope) folders() (namespace, kind string) {
	namespace, kind = "all_namespaces", "all_kinds"
	if s.namespace != "" {
		namespace = "namespace_" + fileSafe(s.namespace)
	} else if s.byNamespace {
		namespace = "default_namespace"
	}
	if s.byKind {
		kind = "kind_" + fileSafe(s.kind)
	}
	return namespace, kind
}

// fileSafe makes a name fit into a file's. Readers follow the metadata, so it need not be reversible.
func fileSafe(name string) string {
	const maxLength = 100
	escaped := url.QueryEscape(name)
	if len(escaped) <= maxLength {
		return escaped
	}
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", escaped[:maxLength-17], hash[:8])
}

// Finish makes the export durable, and then whole. It returns the name of the
// overall metadata file in the export's folder.
func (w *Writer) Finish() (string, error) {
	if w.err != nil {
		return "", w.err
	}
	overall := w.name + overallSuffix
	if w.err = w.finish(overall); w.err != nil {
		return "", w.err
	}
	w.err = errors.New("the export is already finished")
	return overall, nil
}

// addEmptySets completes the sets that the filter names, since they are the export's only record of it.
func (w *Writer) addEmptySets() error {
	if w.filter.Empty() {
		return nil
	}
	orAny := func(names []string) []string {
		if len(names) == 0 {
			return []string{""}
		}
		return names
	}
	for _, namespace := range orAny(w.filter.Namespaces) {
		for _, kind := range orAny(w.filter.Kinds) {
			if _, err := w.setFor(kind, namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) finish(overall string) error {
	if err := w.addEmptySets(); err != nil {
		return err
	}
	var summaries []summary
	end := time.Now()
	for _, set := range w.sets {
		if err := cmp.Or(set.out.Flush(), set.file.Sync()); err != nil {
			return err
		}
		metadata := encodeSetMetadata(w.name, w.start, end, set.kind, dataFileName)
		dir := path.Dir(set.path)
		if err := cmp.Or(w.writeFile(set.path, os.O_EXCL, metadata), w.syncFolder(dir), w.syncFolder(path.Dir(dir))); err != nil {
			return err
		}
		summaries = append(summaries, set.summary)
	}
	// The mark of an unfinished export becomes the overall metadata, so that one
	// rename does both and a crash leaves exactly one of them.
	if err := cmp.Or(w.writeFile(unfinishedName, os.O_TRUNC, encodeOverall(summaries)), w.syncFolder(".")); err != nil {
		return err
	}
	return cmp.Or(w.root.Rename(unfinishedName, overall), w.syncFolder("."))
}

// Close releases the Writer. Without Finish, it leaves an unfinished export behind.
func (w *Writer) Close() error {
	err := w.root.Close()
	for _, set := range w.sets {
		err = errors.Join(err, set.file.Close())
	}
	return err
}

// Discard is Close for an export that has failed. It removes what was written, and leaves the folder.
func (w *Writer) Discard() (err error) {
	for _, set := range w.sets {
		err = errors.Join(err, set.file.Close())
	}
	for _, set := range w.sets {
		namespace, _ := set.folders()
		err = errors.Join(err, w.root.RemoveAll(namespace))
	}
	if err == nil { // Or what is left must still be known for unfinished.
		err = w.root.Remove(unfinishedName)
	}
	return errors.Join(err, w.root.Close())
}

func (w *Writer) writeFile(name string, flag int, content []byte) error {
	f, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, fileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return cmp.Or(err, f.Sync(), f.Close())
}

func (w *Writer) syncFolder(name string) error {
	return atomicfile.SyncDir(filepath.Join(w.root.Name(), filepath.FromSlash(name)))
}
