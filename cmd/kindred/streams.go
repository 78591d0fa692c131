package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/atomicfile"
)

// standardStream stands for standard input or output, in place of a path.
const standardStream = "-"

// isPipe reports whether path names input that can be read only once.
func isPipe(path string) bool {
	info, err := os.Stat(path)
	return path == standardStream || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// readStream gives read a file or standard input, which fails as soon as the command is interrupted.
func readStream(cmd *cobra.Command, path string, read func(name string, in io.Reader) error) error {
	name, source := "standard input", cmd.InOrStdin()
	if path != standardStream {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a directory; give a file", path)
		}
		name, source = path, f
	}
	// Nothing can call off a read of standard input, so a goroutine waits in it.
	in, feed := io.Pipe()
	defer in.Close()
	go func() {
		_, err := io.Copy(feed, source)
		feed.CloseWithError(err)
	}()
	ctx := cmd.Context()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(context.Cause(ctx)) })()
	return read(name, in)
}

// writeWhole writes to standard output, or to a new file that has its name only once it is whole.
func writeWhole(path string, stdout io.Writer, write func(io.Writer) error) error {
	if path == standardStream {
		return write(stdout)
	}
	return atomicfile.Create(path, write)
}

// reportStream keeps a command's report out of the data that it writes to path.
func reportStream(cmd *cobra.Command, path string) io.Writer {
	if path == standardStream {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}
