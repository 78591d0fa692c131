package backup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// datedName sorts by time, and is a legal name on every system.
const datedName = "kindred-20060102T150405Z.backup"

// abandonedAfter is how long an unfinished file must have lain untouched. A running backup gives up long before.
const abandonedAfter = 24 * time.Hour

// DatedPath names a backup that is begun at some time, in a directory of them.
func DatedPath(dir string, now time.Time) string {
	return filepath.Join(dir, now.UTC().Format(datedName))
}

// Prune deletes the dated backups beside a whole one, until that and the newest others
// come to keep. It also deletes what killed runs have left. It touches no other file.
func Prune(whole string, keep int) (err error) {
	dir := filepath.Dir(whole)
	entries, err := os.ReadDir(dir)
	for _, entry := range slices.Backward(entries) {
		name := entry.Name()
		if _, undated := time.Parse(datedName, name[:min(len(name), len(datedName))]); undated != nil || name == filepath.Base(whole) || !entry.Type().IsRegular() {
			continue
		}
		spent := false
		if len(name) == len(datedName) {
			keep--
			spent = keep < 1
		} else if info, err := entry.Info(); err == nil {
			spent = strings.HasSuffix(name, ".unfinished") && time.Since(info.ModTime()) > abandonedAfter
		}
		if spent {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}
