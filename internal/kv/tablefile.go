package kv

import (
	"bufio"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tableWriteSize is how much of a table is written at once. Pebble alone makes a system call for each 4 KiB block.
const tableWriteSize = 256 << 10

// tableFile gathers the writes to a table, which is written once, in order, and read only after it is closed.
type tableFile struct {
	vfs.File
	gathered *bufio.Writer
}

func newTableFile(f vfs.File) tableFile { return tableFile{f, bufio.NewWriterSize(f, tableWriteSize)} }

func (f tableFile) Write(b []byte) (int, error) { return f.gathered.Write(b) }
func (f tableFile) Sync() error                 { return f.afterFlush(f.File.Sync) }
func (f tableFile) SyncData() error             { return f.afterFlush(f.File.SyncData) }
func (f tableFile) Close() error                { return errors.Join(f.gathered.Flush(), f.File.Close()) }

func (f tableFile) SyncTo(length int64) (fullSync bool, err error) {
	if err := f.gathered.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}

func (f tableFile) afterFlush(sync func() error) error {
	if err := f.gathered.Flush(); err != nil {
		return err
	}
	return sync()
}
