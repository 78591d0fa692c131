package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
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

func (f *localFlags) config() (devcluster.Config, error) {
	if err := checkProject(f.project); err != nil {
		return devcluster.Config{}, err
	}
	if err := checkSeed(f.seed); err != nil {
		return devcluster.Config{}, fmt.Errorf("--seed: %w", err)
	}
	template, err := f.nodeFlags.config()
	return devcluster.Config{
		Server: template, KeepConcurrency: f.settings.concurrency == nil, LinkDelay: f.linkDelay, Seed: f.seed, SeedProject: f.project,
	}, err
}

// checkSeed finds a wrong path before a cluster is made for it.
func checkSeed(path string) error {
	if path == "" {
		return nil
	}
	source, err := exportfile.Open(path)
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
func runLocal(ctx context.Context, config devcluster.Config, announce func(*devcluster.Cluster)) error {
	if config.Dir == "" {
		paceHeap()
	}
	cluster, err := devcluster.Start(ctx, config)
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
