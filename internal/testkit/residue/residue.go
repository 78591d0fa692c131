// Package residue searches a directory's files for text that should be gone from them.
package residue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// patience is how long a running store may take to finish a table.
const patience = 20 * time.Second

// Find returns the files under dir that hold marker, compressed or not. A store there may
// be running. A table that cannot be decoded is an error, since it could hide anything.
func Find(dir, marker string) (paths []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		found := false
		if err == nil && entry.Type().IsRegular() {
			found, err = fileHolds(path, []byte(marker))
		}
		if found {
			paths = append(paths, path)
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil
		}
		return err
	})
	return paths, err
}

func fileHolds(path string, marker []byte) (bool, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		data, err := os.ReadFile(path)
		switch {
		case err != nil:
			return false, err
		case bytes.Contains(data, marker):
			return true, nil
		case !strings.HasSuffix(path, ".sst") && !strings.HasSuffix(path, ".out"):
			return straddlesBlocks(data, marker), nil
		}
		found, err := tableHolds(data, marker)
		if err == nil {
			return found, nil
		}
		if time.Now().After(deadline) {
			return false, fmt.Errorf("decode %s: %w", path, err)
		}
	}
}

// straddlesBlocks finds a marker that the header of a log's block cuts in two.
func straddlesBlocks(data, marker []byte) bool {
	const blockSize = 32 << 10
	for edge := blockSize; edge < len(data); edge += blockSize {
		for _, header := range []int{7, 11, 19} {
			before, after := data[:edge], data[min(edge+header, len(data)):]
			for cut := range marker {
				if bytes.HasSuffix(before, marker[:cut]) && bytes.HasPrefix(after, marker[cut:]) {
					return true
				}
			}
		}
	}
	return false
}

func tableHolds(data, marker []byte) (bool, error) {
	readable, err := sstable.NewSimpleReadable(vfs.NewMemFile(data))
	if err != nil {
		return false, err
	}
	var options pebble.Options
	options.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return false, err
	}
	defer table.Close()
	if found, err := blocksHold(table, data, marker); found || err != nil {
		return found, err
	}
	return keysHold(table, marker)
}

// blocksHold decompresses each block that can hold a key or a value.
func blocksHold(table *sstable.Reader, data, marker []byte) (bool, error) {
	layout, err := table.Layout()
	if err != nil {
		return false, err
	}
	handles := append([]block.Handle{layout.TopIndex, layout.RangeDel, layout.RangeKey, layout.Properties}, layout.Index...)
	handles = append(handles, layout.ValueBlock...)
	for _, h := range layout.Data {
		handles = append(handles, h.Handle)
	}
	for _, h := range handles {
		stored, compression := data[h.Offset:h.Offset+h.Length], block.CompressionIndicator(data[h.Offset+h.Length])
		if h.Length == 0 || compression == block.NoCompressionIndicator {
			continue
		}
		size, err := block.DecompressedLen(compression, stored)
		if err != nil {
			return false, err
		}
		plain := make([]byte, size)
		if err := block.DecompressInto(compression, stored, plain); err != nil {
			return false, err
		}
		if bytes.Contains(plain, marker) {
			return true, nil
		}
	}
	return false, nil
}

// keysHold reads every key, tombstones too. A block keeps a key in pieces, which it shares with its neighbours.
func keysHold(table *sstable.Reader, marker []byte) (bool, error) {
	it, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return false, err
	}
	row := it.First()
	for row != nil && !bytes.Contains(row.K.UserKey, marker) {
		row = it.Next()
	}
	return row != nil, errors.Join(it.Error(), it.Close())
}
