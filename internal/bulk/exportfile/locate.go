package exportfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// tree is the only way to a Source's files.
type tree struct {
	fsys fs.FS
	dir  string // Where fsys is, for messages.
}

func (t tree) show(name string) string { return filepath.Join(t.dir, filepath.FromSlash(name)) }

func (t tree) fileError(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return dberr.New(dberr.NotFound, "%s: %v", t.show(name), err)
	}
	return dberr.Invalidf("%s: %v", t.show(name), err)
}

// file checks that name is a regular file: a pipe or a device might never end.
func (t tree) file(name string) (dataFile, error) {
	info, err := fs.Stat(t.fsys, name)
	if err != nil {
		return dataFile{}, t.fileError(name, err)
	}
	if !info.Mode().IsRegular() {
		return dataFile{}, dberr.Invalidf("%s: not a regular file", t.show(name))
	}
	return dataFile{name, info.Size()}, nil
}

func (t tree) readMetadata(name string) ([]byte, error) {
	file, err := t.file(name)
	if err != nil {
		return nil, err
	}
	if file.size > maxRecordBytes {
		return nil, dberr.Invalidf("%s: metadata may have at most %d bytes", t.show(name), maxRecordBytes)
	}
	data, err := fs.ReadFile(t.fsys, name)
	if err != nil {
		return nil, t.fileError(name, err)
	}
	return data, nil
}

// locate finds the sets that name stands for.
func (s *Source) locate(name string) (err error) {
	l := locator{tree: s.tree, seen: map[string]bool{}}
	switch info, statErr := fs.Stat(s.fsys, name); {
	case statErr != nil:
		return s.fileError(name, statErr)
	case info.IsDir():
		s.sets, err = l.folder(name)
	case strings.HasSuffix(name, overallSuffix):
		s.sets, err = l.overall(name)
	case strings.HasSuffix(name, setSuffix):
		s.sets, err = l.loose([]string{name})
	default:
		var file dataFile
		file, err = s.file(name)
		s.jsonLines, s.sets = true, []set{{files: []dataFile{file}}}
	}
	return err
}

// locator follows an export's metadata to its data files.
type locator struct {
	tree
	seen map[string]bool
}

func (l locator) folder(dir string) ([]set, error) {
	var overall, loose []string
	err := fs.WalkDir(l.fsys, dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return l.fileError(name, err)
		case entry.IsDir(), strings.HasPrefix(entry.Name(), "._"): // What macOS adds to archives.
		case entry.Name() == unfinishedName:
			return dberr.Invalidf("%s: this export was never finished; export again", l.show(path.Dir(name)))
		case strings.HasSuffix(name, overallSuffix):
			overall = append(overall, name)
		case strings.HasSuffix(name, setSuffix):
			loose = append(loose, name)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(overall) > 1:
		return nil, dberr.Invalidf("%s holds %d exports; name one, such as %s", l.show(dir), len(overall), l.show(overall[0]))
	case len(overall) == 1:
		return l.overall(overall[0])
	case len(loose) == 0:
		return nil, dberr.Invalidf("%s is not an export: it holds no %s or %s file", l.show(dir), overallSuffix, setSuffix)
	}
	return l.loose(loose)
}

func (l locator) overall(name string) ([]set, error) {
	data, err := l.readMetadata(name)
	if err != nil {
		return nil, err
	}
	summaries, err := decodeOverall(l.show(name), data)
	if err != nil {
		return nil, err
	}
	var sets []set
	for _, summary := range summaries {
		s := set{summary: summary, summarized: true}
		if s.path, err = l.follow(name, summary.path); err != nil {
			return nil, err
		}
		if s.files, err = l.dataFiles(s.path); err != nil {
			return nil, err
		}
		if s.size() < s.bytes {
			return nil, l.mismatch(s, fmt.Sprintf("%d bytes", s.size()))
		}
		sets = append(sets, s)
	}
	return sets, nil
}

// loose returns sets that no overall metadata describes.
func (l locator) loose(names []string) ([]set, error) {
	var sets []set
	for _, name := range names {
		files, err := l.dataFiles(name)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set{files: files})
	}
	return sets, nil
}

func (l locator) dataFiles(metadata string) ([]dataFile, error) {
	data, err := l.readMetadata(metadata)
	if err != nil {
		return nil, err
	}
	pointers, err := decodeSetMetadata(l.show(metadata), data)
	if err != nil {
		return nil, err
	}
	var files []dataFile
	for _, pointer := range pointers {
		name, err := l.follow(metadata, pointer)
		if err != nil {
			return nil, err
		}
		file, err := l.file(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// follow resolves a pointer, which must stay in the folder of the file that holds it.
func (l locator) follow(holder, pointer string) (string, error) {
	relative := path.Clean(strings.ReplaceAll(pointer, `\`, "/")) // Exports made on Windows.
	if !fs.ValidPath(relative) {
		return "", dberr.Invalidf("%s: the path %.200q leads outside the export", l.show(holder), pointer)
	}
	name := path.Join(path.Dir(holder), relative)
	if l.seen[name] {
		return "", dberr.Invalidf("%s: the path %.200q is listed twice", l.show(holder), pointer)
	}
	l.seen[name] = true
	return name, nil
}
