package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// places are the flags that say where data goes and where Kindred is.
type places struct{ dir, kindred string }

func (p *places) add(flags *pflag.FlagSet) {
	flags.StringVar(&p.dir, "dir", "dist", "folder to keep data under, on the disk to be measured")
	flags.StringVar(&p.kindred, "kindred", "", "kindred binary (default: build this checkout)")
}

// scratch makes a new folder, which the caller removes.
func (p places) scratch() (string, error) {
	parent, err := filepath.Abs(p.dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "bench-")
}

// binary is the kindred that was named, or else one built into dir.
func (p places) binary(ctx context.Context, dir string, tags ...string) (string, error) {
	if p.kindred != "" {
		return filepath.Abs(p.kindred)
	}
	return procs.Build(ctx, dir, tags...)
}
