package googleadmin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
)

// Files says which of its machine's files a node reads and writes for a request. The zero value is none.
type Files struct {
	// Dir confines requests to a directory. A relative path starts there, and gs://BUCKET is the folder BUCKET in it.
	Dir string
	// AnyPath, with no Dir, allows every local path. It is for an emulator on loopback.
	AnyPath bool
	// Wait answers an import or export only when it has finished, as Google's emulator does.
	Wait bool
}

// resolve returns the path that a URL names: within root, or, if that is nil, anywhere. The caller closes root.
func (f Files) resolve(field, url string) (root *os.Root, path string, err error) {
	const maxURL = 4096
	path, inBucket := strings.CutPrefix(url, "gs://")
	switch path = strings.TrimPrefix(path, "file://"); {
	case path == "" || len(url) > maxURL:
		return nil, "", dberr.Invalidf("%s must be a path of 1 to %d bytes", field, maxURL)
	case f.Dir == "" && f.AnyPath && !inBucket:
		return nil, path, nil
	case f.Dir == "":
		return nil, "", dberr.New(dberr.Precondition,
			"this node was started without --files-dir, so it has no place for %.200q; restart it with that flag, or use kindred import and kindred export", url)
	}
	dir, err := filepath.Abs(f.Dir)
	if err == nil && filepath.IsAbs(path) {
		path, err = filepath.Rel(dir, path)
	}
	if err != nil || !filepath.IsLocal(path) {
		return nil, "", dberr.New(dberr.Denied, "%s %.200q is outside --files-dir, which is %s", field, url, dir)
	}
	if root, err = os.OpenRoot(dir); err != nil {
		return nil, "", dberr.New(dberr.Precondition, "--files-dir: %v", err)
	}
	return root, filepath.Clean(path), nil
}

// explain gives a kind to an error from the file system, and names the flag that may be its cause.
func (f Files) explain(err error) error {
	if _, ours := errors.AsType[*dberr.Error](err); !ours && errors.Is(err, fs.ErrNotExist) {
		err = dberr.New(dberr.NotFound, "%v", err)
	} else if !ours {
		err = dberr.Invalidf("%v", err)
	}
	if f.Dir != "" {
		return fmt.Errorf("under --files-dir %s: %w", f.Dir, err)
	}
	return err
}

// Open returns the entities at the URL in a request's field, and a function that releases them.
func (f Files) Open(field, url string) (source *exportfile.Source, release func() error, err error) {
	root, path, err := f.resolve(field, url)
	switch {
	case err != nil:
		return nil, nil, err
	case root == nil:
		source, err = exportfile.Open(path)
		release = source.Close
	default:
		if source, err = exportfile.OpenFS(root.FS(), filepath.ToSlash(path)); err != nil {
			err = errors.Join(err, root.Close())
		}
		release = root.Close
	}
	if err != nil {
		return nil, nil, f.explain(err)
	}
	return source, release, nil
}

// Create starts an export in the folder name below the URL in a request's field.
func (f Files) Create(field, url, name string, filter exportfile.Filter) (w *exportfile.Writer, err error) {
	root, path, err := f.resolve(field, url)
	switch {
	case err != nil:
		return nil, err
	case root == nil:
		w, err = exportfile.Create(filepath.Join(path, name), filter)
	default:
		defer func() { _ = root.Close() }() // The writer has a root of its own.
		w, err = exportfile.CreateIn(root, filepath.Join(path, name), filter)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return w, nil
}
