package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/entity"
	"github.com/kindred-db/kindred/internal/export"
	"github.com/kindred-db/kindred/internal/local"
	"github.com/kindred-db/kindred/placement"
)

// localFlags are the flags of dev and emulator, which run a cluster in one process.
type localFlags struct {
	nodeFlags
	project, seed string
}

func (f *localFlags) add(flags *pflag.FlagSet, defaults placement.Settings) {
	f.nodeFlags.add(flags, defaults)
	flags.StringVar(&f.seed, "seed", "", "import the managed export or JSON Lines file at this `path` before serving")
	flags.StringVar(&f.project, "project", "", "the `project` that --seed is moved into; clients may use any")
}

func (f *localFlags) config() (local.Config, error) {
	if err := checkProject(f.project); err != nil {
		return local.Config{}, err
	}
	if err := checkSeed(f.seed); err != nil {
		return local.Config{}, fmt.Errorf("--seed: %w", err)
	}
	template, err := f.nodeFlags.config()
	return local.Config{Server: template, LinkDelay: f.linkDelay, Seed: f.seed, SeedProject: f.project}, err
}

// checkSeed finds a wrong path before a cluster is made for it.
func checkSeed(path string) error {
	if path == "" {
		return nil
	}
	source, err := export.Open(path)
	if err != nil {
		return err
	}
	return source.Close()
}

func checkProject(project string) error {
	if _, err := entity.NewPartition(project, "", nil); err != nil && project != "" {
		return usagef("--project: %w", err)
	}
	return nil
}

// runLocal runs a cluster until ctx ends. announce is called once it is ready.
func runLocal(ctx context.Context, config local.Config, announce func(*local.Cluster)) error {
	cluster, err := local.Start(ctx, config)
	if err != nil {
		return err
	}
	announce(cluster)
	select {
	case <-ctx.Done():
	case err = <-cluster.Failed():
	}
	return errors.Join(err, cluster.Close())
}

func printExport(out io.Writer, addr string) {
	fmt.Fprintf(out, "\n  export DATASTORE_EMULATOR_HOST=%s\n\n", addr)
}
